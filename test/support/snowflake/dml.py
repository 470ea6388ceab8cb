"""Statements that change rows, and transactions."""

import time
from collections import Counter

import duckdb
from fakesnow.statement_type import statement_type_id
from sqlglot import exp

from . import access, dialect, errors, hooks, queries, text
from .results import Result, status

DONE = {"INSERT": "inserted", "UPDATE": "updated", "DELETE": "deleted"}


@hooks.statement(r"(?:begin(?: (?:work|transaction))?|start transaction)(?: name \w+)?")
def begin(call, _):
    call.session.link.is_open = True
    return status()


@hooks.statement(r"(commit|rollback)(?: work)?")
def end(call, match):
    call.session.end_transaction(match[1].lower())
    return status()


def writable(session, name, *privileges):
    table = access.find(session, "TABLE", name)
    for privilege in privileges:
        access.require(session, table, privilege)
    if table.kind != "TABLE":
        raise errors.compilation("002012", "42601", f"{session.call.verb} statement's target must be a table")
    return table


def write(call, table, *statements):
    """All or nothing. Where DuckDB refuses a second writer, Snowflake makes it wait."""
    session, link = call.session, call.session.link
    while True:
        is_first = not link.has_written
        hooks.emit("writing", call, table)
        try:
            if is_first:
                link.cursor.execute("begin")
                link.has_written = True
            result = [session.duck(sql, is_slow=True) for sql in statements][-1]
            hooks.emit("consumed", call)
            link.effects.append(lambda when: setattr(table, "altered", when))
            if not link.is_open:
                session.end_transaction()
            return result
        except Exception as error:
            # DuckDB cannot undo one statement of several, so a failure ends the transaction.
            was_open = link.is_open
            session.end_transaction("rollback")
            link.is_open = was_open
            if not (is_first and isinstance(error, duckdb.TransactionException)):
                raise
        session.account.lock.release()
        time.sleep(0.05)
        session.account.lock.acquire()


@hooks.statement(r"truncate (?:table )?(?P<if_exists>if exists )?(?P<name>{name})")
def truncate(call, match):
    if access.find(call.session, "TABLE", match["name"], if_exists=bool(match["if_exists"])):
        table = writable(call.session, match["name"], "TRUNCATE")
        write(call, table, f"delete from {table.data}")
    return status()


def action_of(when):
    then = when.args["then"]
    return then.name.upper() if isinstance(then, exp.Var) else then.key.upper()


def refuse_duplicates(session, merge, table):
    """Two source rows that would update one row are an error by default."""
    matched = [when for when in merge.args["whens"].expressions if when.args.get("matched")]
    if not any(action_of(when) == "UPDATE" for when in matched):
        return
    conditions = [when.args.get("condition") or exp.true() for when in matched]
    row = exp.column("ROWID", merge.this.alias_or_name)
    probe = exp.select("1").from_(merge.this.copy()).join(merge.args["using"].copy(), on=merge.args["on"].copy())
    probe = probe.where(exp.or_(*conditions)).group_by(row).having("count(*) > 1").limit(1)
    if session.duck(queries.translate(session, probe, table.data)).rows:
        raise errors.SnowflakeError("100090", "42P18", "Duplicate row detected during DML action\nRow Values: []")


@hooks.statement(r"(?:insert (?:overwrite )?into|update|delete from|merge into)\b.*")
def change(call, _):
    session, tree = call.session, dialect.parse(call.text)
    target = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    target.meta["is_target"] = True
    is_merge, is_overwrite = isinstance(tree, exp.Merge), tree.args.pop("overwrite", None)
    actions = [action_of(when) for when in tree.args["whens"].expressions] if is_merge else [call.verb]
    table = writable(session, queries.path_of(target), *actions, *["DELETE"] * bool(is_overwrite))
    for update in tree.find_all(exp.Update):
        for assignment in update.expressions:
            assignment.this.set("table", None)
    if is_merge and tree.args.get("on"):
        refuse_duplicates(session, tree, table)
    type_id = statement_type_id(tree)
    if isinstance(tree, exp.Insert):
        listed = [text.column(each.name) for each in tree.this.expressions] if isinstance(tree.this, exp.Schema) else []
        into = f"insert into {table.data} {'(' + ', '.join(listed) + ')' if listed else ''}"
        rows = queries.translate(session, tree.expression.pop())
        statements = [f"{into} {rows}"]
        if is_overwrite:
            # The query may read the table that it replaces.
            keep = f"create or replace temp table incoming as {rows}"
            statements = [keep, f"delete from {table.data}", f"{into} select * from incoming"]
    else:
        statements = [queries.translate(session, tree, table.data) + " returning merge_action" * is_merge]
    call.use_warehouse()
    rows = write(call, table, *statements).rows
    counts = Counter(action for (action,) in rows) if is_merge else {call.verb: rows[0][0]}
    done = {f"number of rows {word}": counts[action] for action, word in DONE.items() if action in actions}
    if call.verb == "UPDATE":
        done["number of multi-joined rows updated"] = 0
    return Result([(name, "BIGINT") for name in done], [list(done.values())], type_id)
