"""
Runs dbt's commands in one process, a JSON request and answer to a line. dbt generates much of its own code on
first use, so even a fork for each command would spend most of a small build on that.
"""

import functools
import gc
import json
import os
import queue
import sys
import tempfile
import threading
import types
import weakref

# dbt makes many objects and little garbage, so Python's frequent collections are mostly wasted.
gc.set_threshold(200_000)

from dbt.cli.main import dbtRunner


def install_lockdown():
    """A dbt-duckdb plugin, since a profile cannot allow one folder and then lock the configuration."""
    import duckdb
    from dbt.adapters.duckdb.plugins import BasePlugin

    class Plugin(BasePlugin):
        def initialize(self, config):
            self.statements = config

        def configure_connection(self, conn):
            for statement in self.statements["optional"]:
                try:
                    conn.execute(statement)
                except duckdb.Error:
                    pass
            for statement in self.statements["required"]:
                conn.execute(statement)

    module = sys.modules["midwatch.lockdown"] = types.ModuleType("midwatch.lockdown")
    module.Plugin = Plugin


GATE_IN, GATE_OUT, GATE_TURN = open(3, "rb", closefd=False), open(3, "wb", closefd=False), threading.Lock()


def admitted(sql, error_type, is_first=False, rows_of=None):
    """What the parent wants run in place of a statement. It may first ask for the rows of a query."""
    message = {"sql": sql, "is_first": is_first}
    with GATE_TURN:
        while True:
            GATE_OUT.write(json.dumps(message).encode() + b"\n")
            GATE_OUT.flush()
            answer = json.loads(GATE_IN.readline())
            if "ask" not in answer:
                break
            try:
                message = {"rows": rows_of(answer["ask"])}
            except Exception as error:
                message = {"error": str(error)}
    if "error" in answer:
        raise error_type(answer["error"])
    return answer["statements"]


@functools.cache
def gate_snowflake():
    from snowflake.connector.cursor import SnowflakeCursor
    from snowflake.connector.errors import ProgrammingError

    known, execute = weakref.WeakSet(), SnowflakeCursor.execute
    error_type = functools.partial(ProgrammingError, send_telemetry=False)

    def gated(cursor, sql, *args, **options):
        *first, statement = admitted(sql, error_type, cursor.connection not in known)
        for setting in first:
            execute(cursor, setting)
        known.add(cursor.connection)
        return execute(cursor, statement, *args, **options)

    SnowflakeCursor.execute = gated


@functools.cache
def gate_duckdb():
    from dbt.adapters.duckdb.environments.local import DuckDBCursorWrapper
    from dbt_common.exceptions import DbtRuntimeError

    def prepared(wrapper, sql):
        cursor = wrapper._cursor
        if not isinstance(sql, str):
            return sql
        *first, statement = admitted(sql, DbtRuntimeError, rows_of=lambda query: cursor.execute(query).fetchall())
        for script in first:
            cursor.execute(script)
        return statement

    execute = DuckDBCursorWrapper.execute
    DuckDBCursorWrapper.execute = lambda wrapper, sql, bindings=None: execute(wrapper, prepared(wrapper, sql), bindings)
    # A Python model's `ref` and `source` come this way. Its own `sql` is left alone: DuckDB looks for data frames
    # among the variables of whoever calls that.
    DuckDBCursorWrapper.query = lambda wrapper, sql, **options: wrapper._cursor.query(prepared(wrapper, sql), **options)
    guard_python_models()


def guard_python_models():
    """A model that exports a file would overwrite production's. It stops accidents: native code gets past it."""
    from dbt.adapters.duckdb.environments import Environment
    from dbt_common.exceptions import DbtRuntimeError

    thread, run = threading.local(), Environment.run_python_job.__func__
    own_folders = (os.path.join(os.path.realpath(tempfile.gettempdir()), ""), "/dev/")

    def refuse_writes(event, args):
        if event == "open":
            paths = args[:1] if args[2] & (os.O_WRONLY | os.O_RDWR) else ()
        elif event in ("os.remove", "os.rmdir", "os.mkdir", "os.rename", "shutil.rmtree"):
            paths = args[: 2 if event == "os.rename" else 1]
        else:
            return
        for path in paths if getattr(thread, "is_in_model", False) else ():
            if not isinstance(path, int) and not (os.path.realpath(os.fsdecode(path)) + "/").startswith(own_folders):
                raise PermissionError(f"the sandbox does not write to {os.fsdecode(path)}")

    # The hook slows all of Python, so a project without such models gets none.
    watch_writes = functools.cache(lambda: sys.addaudithook(refuse_writes))

    def guarded(cls, *args, **options):
        watch_writes()
        thread.is_in_model = True
        try:
            return run(cls, *args, **options)
        except DbtRuntimeError as error:
            # Older adapters leave out the kind of error, which tells a missing file from a fault.
            cause = error.__context__
            if isinstance(cause, OSError) and f"{type(cause).__name__}: " not in str(error):
                raise DbtRuntimeError(f"Python model failed:\n{type(cause).__name__}: {cause}") from None
            raise
        finally:
            thread.is_in_model = False

    Environment.run_python_job = classmethod(guarded)


GATES = {"snowflake": gate_snowflake, "duckdb": gate_duckdb}


def release_duckdb():
    """The adapter would keep the sandbox's file open, and locked, for the next command."""
    connections = sys.modules.get("dbt.adapters.duckdb.connections")
    manager = connections and connections.DuckDBConnectionManager
    if manager and manager._ENV:
        manager._ENV.close()
        manager.close_all_connections()


def invoke(request):
    """The answer: an exit code, and why dbt stopped if it did not get to the end."""
    with open(request["log"], "wb") as log:
        os.dup2(log.fileno(), 1)
    os.environ.update(request["env"])
    os.chdir(request["cwd"])
    if "gate" in request:
        GATES[request["gate"]]()
    result = dbtRunner().invoke(request["args"])
    release_duckdb()
    sys.stdout.flush()
    if result.exception:
        return {"code": 2, "error": str(result.exception).strip()}
    return {"code": 0 if result.success else 1}


def listen(lines, requests):
    """The lines end when the parent is gone, even by SIGKILL, which it cannot pass on."""
    for line in lines:
        requests.put(json.loads(line))
    os._exit(0)


try:
    install_lockdown()
except ImportError:
    pass  # Another adapter. A profile that asks for the plugin then fails to load.

# These load while the parent still copies the warehouse.
import dbt.task.build
import dbt.task.compile

gc.freeze()
lines, answers, requests = open(os.dup(0)), open(os.dup(1), "w"), queue.SimpleQueue()
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=listen, args=[lines, requests], daemon=True).start()
while True:
    print(json.dumps(invoke(requests.get())), file=answers, flush=True)
