"""Keeps dbt-duckdb inside the sandbox. pipelines/dbt/worker.py loads it."""

import functools
import os
import sys
import tempfile
import threading
import types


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


@functools.cache
def install_interceptor(rewrite):
    from dbt.adapters.duckdb.environments.local import DuckDBCursorWrapper
    from dbt_common.exceptions import DbtRuntimeError

    def intercept(wrapper, sql):
        cursor = wrapper._cursor
        if not isinstance(sql, str):
            return sql
        *first, statement = rewrite(sql, DbtRuntimeError, run_query=lambda query: cursor.execute(query).fetchall())
        for script in first:
            cursor.execute(script)
        return statement

    execute = DuckDBCursorWrapper.execute
    DuckDBCursorWrapper.execute = lambda wrapper, sql, bindings=None: execute(wrapper, intercept(wrapper, sql), bindings)
    # A Python model's `ref` and `source` call `query`. Its `sql` is not wrapped: DuckDB looks for data frames
    # among the caller's variables.
    DuckDBCursorWrapper.query = lambda wrapper, sql, **options: wrapper._cursor.query(intercept(wrapper, sql), **options)
    guard_python_models()


def guard_python_models():
    """A model that exports a file would overwrite production's. This only stops accidents: native code bypasses it."""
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
            # Older adapters omit the exception type, which distinguishes a missing file from a bug.
            cause = error.__context__
            if isinstance(cause, OSError) and f"{type(cause).__name__}: " not in str(error):
                raise DbtRuntimeError(f"Python model failed:\n{type(cause).__name__}: {cause}") from None
            raise
        finally:
            thread.is_in_model = False

    Environment.run_python_job = classmethod(guarded)


def release():
    """The adapter would keep the sandbox's file open, and locked, for the next command."""
    connections = sys.modules.get("dbt.adapters.duckdb.connections")
    manager = connections and connections.DuckDBConnectionManager
    if manager and manager._ENV:
        manager._ENV.close()
        manager.close_all_connections()


try:
    install_lockdown()
except ImportError:
    pass  # dbt-duckdb is not installed. A profile that asks for the plugin then fails to load.
