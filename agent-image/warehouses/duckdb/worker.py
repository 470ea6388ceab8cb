"""Runs the DuckDB that is installed with dbt, for engines.ts. It does what session.ts does in Node."""

import json
import os
import queue
import sys
import threading

import duckdb

CONFIG = {"autoinstall_known_extensions": False, "allow_persistent_secrets": False, "python_enable_replacements": False}
# An interrupt that arrives between two steps of a query is lost, so it is repeated.
INTERRUPT_EVERY_SECONDS = 0.05

connections = {}


def select(connection, sql, rows):
    if [statement.type for statement in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise ValueError("Give exactly one SELECT.")
    relation = connection.sql(sql)
    columns = [{"name": name, "type": str(type)} for name, type in zip(relation.columns, relation.types)]
    texts = ", ".join(f"cast(#{at + 1} as varchar)" for at in range(len(columns)))
    values = relation.project(texts).limit(rows + 1).fetchall()
    return {"columns": columns, "rows": values[:rows], "isTruncated": len(values) > rows}


def query(connection, request):
    seconds, is_done, is_late = request.get("seconds"), threading.Event(), threading.Event()

    def watch():
        pause = seconds
        while not is_done.wait(pause):
            is_late.set()
            connection.interrupt()
            pause = INTERRUPT_EVERY_SECONDS

    # A SELECT can still advance a sequence or call a function that writes.
    connection.execute("begin transaction read only")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        return select(connection, request["sql"], request["rows"])
    except Exception:
        if is_late.is_set():
            raise TimeoutError(f"The query ran for over {seconds} seconds.")
        raise
    finally:
        is_done.set()
        watcher.join()
        connection.execute("rollback")


def handle(request):
    if request["do"] == "query":
        return query(connections[request["id"]], request)
    if request["do"] == "run":
        connection = connections[request["id"]].execute(request["sql"])
        # A last SELECT runs only as far as it is read.
        while connection and connection.description and connection.fetchmany(10_000):
            pass
    elif request["do"] == "open":
        connection = connections[request["id"]] = duckdb.connect(request["file"], config=CONFIG)
        connection.execute("set enable_progress_bar = false")
    else:
        connections.pop(request["id"]).close()


def listen(requests):
    """Exits when stdin closes, which happens even if the parent is killed by SIGKILL."""
    for line in sys.stdin:
        requests.put(json.loads(line))
    os._exit(0)


answers, requests = open(os.dup(1), "w"), queue.SimpleQueue()
os.dup2(2, 1)
threading.Thread(target=listen, args=[requests], daemon=True).start()
print(json.dumps({"version": duckdb.__version__}), file=answers, flush=True)
while True:
    try:
        answer = {"result": handle(requests.get())}
    except Exception as error:
        answer = {"error": str(error)}
    print(json.dumps(answer), file=answers, flush=True)
