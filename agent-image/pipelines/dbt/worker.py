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


@functools.cache
def install_gate():
    """Asks the parent what to run in place of each statement that dbt would send to Snowflake."""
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
    if request["gated"]:
        install_gate()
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
