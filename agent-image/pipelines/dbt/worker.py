"""Imports dbt once, then forks for each command. Reads a JSON request a line; answers with an exit code."""

import functools
import gc
import json
import os
import sys
import threading
import traceback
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


@functools.cache
def install_gate():
    """Asks the parent what to run in place of each statement that dbt would send to Snowflake."""
    import dbt.adapters.snowflake  # Here, so that no fork has to.
    from snowflake.connector.cursor import SnowflakeCursor
    from snowflake.connector.errors import ProgrammingError

    requests, answers = open(3, "wb", closefd=False), open(3, "rb", closefd=False)
    turn, known, execute = threading.Lock(), weakref.WeakSet(), SnowflakeCursor.execute

    def gated(cursor, sql, *args, **options):
        with turn:
            requests.write(json.dumps({"sql": sql, "is_first": cursor.connection not in known}).encode() + b"\n")
            requests.flush()
            answer = json.loads(answers.readline())
        if "error" in answer:
            raise ProgrammingError(answer["error"], send_telemetry=False)
        *first, statement = answer["statements"]
        for setting in first:
            execute(cursor, setting)
        known.add(cursor.connection)
        return execute(cursor, statement, *args, **options)

    SnowflakeCursor.execute = gated


def die_with_parent(lifeline):
    """The read returns once the parent is gone, even by SIGKILL, which it cannot pass on."""
    os.read(lifeline, 1)
    os._exit(2)


def invoke(request):
    log = os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    code = 2
    try:
        os.environ.update(request["env"])
        os.chdir(request["cwd"])
        result = dbtRunner().invoke(request["args"])
        code = 0 if result.success else 2 if result.exception else 1
        if result.exception:
            with open(request["error"], "w", encoding="utf-8") as file:
                file.write(str(result.exception))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


try:
    install_lockdown()
except ImportError:
    pass  # Another adapter. A profile that asks for the plugin then fails to load.

# What the command line would import in every fork.
import dbt.task.build
import dbt.task.compile

lifeline, held = os.pipe()
gc.freeze()
for line in sys.stdin:
    request = json.loads(line)
    if request["gated"]:
        install_gate()
    child = os.fork()
    if child == 0:
        os.close(held)
        threading.Thread(target=die_with_parent, args=[lifeline], daemon=True).start()
        invoke(request)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
