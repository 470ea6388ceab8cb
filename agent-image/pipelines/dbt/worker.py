"""Imports dbt once, then forks for each command. Reads a JSON request a line; answers with an exit code."""

import gc
import json
import os
import sys
import threading
import traceback
import types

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
    child = os.fork()
    if child == 0:
        os.close(held)
        threading.Thread(target=die_with_parent, args=[lifeline], daemon=True).start()
        invoke(json.loads(line))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
