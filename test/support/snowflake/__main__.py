"""Prints its port, and serves until its input closes. The argument is the administrator's public key."""

import importlib
import os
import pkgutil
import sys
import threading

from . import hooks
from .account import Account
from .wire import serve

CORE = ["queries", "objects", "tables", "dml", "streams", "settings", "grants", "listings", "time_travel", "governance"]

found = [module.name for module in pkgutil.iter_modules([os.path.dirname(__file__)]) if module.name != "__main__"]
for name in found:
    importlib.import_module(f".{name}", __package__)
hooks.STATEMENTS.sort(key=lambda entry: entry[1].__module__.rpartition(".")[2] in CORE)

server = serve(Account(sys.argv[1]))
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
os._exit(0)
