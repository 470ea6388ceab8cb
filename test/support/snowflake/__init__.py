"""A mock for one Snowflake account, which the real drivers reach over the wire.

fakesnow and sqlglot translate expressions, and DuckDB computes them. Names, privileges and history live in this
package's own catalog: a table is a numbered DuckDB table, and a view is expanded each time that it is read.

To extend it, add one file to this folder. Every module is imported at start, and registers what it adds:

    from . import access, catalog, hooks, objects, text
    from .errors import SnowflakeError
    from .results import Result, status, table_of

    @hooks.statement(r"execute task (?P<name>{name})")  # a whole statement; {name} and {string} are patterns
    def execute_task(call, match):
        task = access.find(call.session, "TASK", match["name"])  # 002003 unless the role can see it
        access.require(call.session, task, "OPERATE")  # 003001
        call.session.acting_as(task.owner, task.parent).run(task.props["BODY"])  # logged like any other
        return status()

    @hooks.system_view("ACCOUNT_USAGE.QUERY_HISTORY")  # or "INFORMATION_SCHEMA.X"
    def query_history(session, database):
        access.require_database_role(session, "GOVERNANCE_VIEWER")
        return table_of("QUERY_ID, END_TIME timestamptz", [(c.query_id, c.ended) for c in session.account.log])

    @hooks.table_function("TASK_HISTORY")  # arguments arrive evaluated; named ones in lower case
    def task_history(session, database, *args, result_limit=100): ...

    @hooks.rewrite  # sees each node of a query or DML statement, and returns it or its replacement
    def my_function(node, session): ...  # add the function's name to dialect.FUNCTIONS

    @hooks.on("finished")  # after each statement
    def note(call): ...

An added module's statements are tried before the core's, and a handler that returns None passes the statement on.
Tasks and procedures can already be dropped and granted on: `objects.create` makes one, and `text.properties` reads
its settings. Handlers run one at a time, under the account's lock. `call.use_warehouse()` marks a statement that
needs compute. Test-only controls are best added as statements too, so that `admin()` can send them.
"""
