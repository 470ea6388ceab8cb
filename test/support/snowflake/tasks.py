"""Tasks, and the histories of tasks and dynamic tables. Nothing runs on a schedule: a test records each run."""

import contextlib
import datetime
import json
import re
import uuid

from . import access, errors, hooks, objects, text
from .catalog import Object, ids, now
from .listings import visible
from .results import EPOCH, status, table_of
from .session import Call

TASK_COLUMNS = """QUERY_ID, NAME, DATABASE_NAME, SCHEMA_NAME, QUERY_TEXT, STATE, ERROR_CODE bigint, ERROR_MESSAGE,
    SCHEDULED_TIME timestamptz, COMPLETED_TIME timestamptz, ROOT_TASK_ID, GRAPH_ID, RUN_ID bigint, GRAPH_RUN_GROUP_ID, ATTEMPT_NUMBER bigint"""
REFRESH_COLUMNS = """NAME, SCHEMA_NAME, DATABASE_NAME, STATE, STATE_CODE, STATE_MESSAGE, QUERY_ID,
    DATA_TIMESTAMP timestamptz, REFRESH_END_TIME timestamptz, QUALIFIED_NAME"""
RUNS = {}  # (task or dynamic table, graph run, attempt) to the run


def time_of(ms):
    return None if ms is None else EPOCH + datetime.timedelta(milliseconds=ms)


def root_of(task):
    return root_of(task.props["after"]) if task.props.get("after") else task


def graph_ids(task):
    graph = root_of(task).props.get("graph")
    return (None, f"graph-{graph.id}") if graph else (f"task-{root_of(task).id}", None)


@hooks.statement(rf"{objects.CREATE}task {objects.NAMED}(?P<rest>.*)")
def create_task(call, match):
    if not (cut := re.search(r"\bas\s", text.outermost(match["rest"]), re.I)):
        raise errors.syntax(call.text, len(call.text))
    head = re.split(r"(?i)\bwhen\s", match["rest"][: cut.start()])[0]
    after = re.search(rf"\bafter\s+({text.NAME})", head, re.I)
    props = objects.settings(call, "TASK", head.replace(after[0], "") if after else head)
    props |= {"after": after and access.find(call.session, "TASK", after[1]), "state": "suspended"}
    return objects.create(call.session, "TASK", match, BODY=match["rest"][cut.end() :], **props)


def operated(session, name):
    task = access.find(session, "TASK", name)
    access.require(session, task, "OPERATE")
    return task


def require_runnable(session, task):
    for privilege in ["EXECUTE TASK"] + ["EXECUTE MANAGED TASK"] * ("WAREHOUSE" not in task.props):
        if not access.has(session.acting_as(task.owner), session.account, privilege):
            message = f"Cannot execute task, {privilege} privilege must be granted to owner role"
            raise errors.SnowflakeError("091089", "23001", message)


@hooks.statement(r"alter task (?:if exists )?(?P<name>{name}) (?P<verb>resume|suspend)")
def switch_task(call, match):
    task = operated(call.session, match["name"])
    if is_resuming := match["verb"].lower() == "resume":
        require_runnable(call.session, task)
    task.props["state"] = "started" if is_resuming else "suspended"
    return status()


@hooks.statement(r"execute task (?P<name>{name})(?P<retry> retry last)?")
def execute_task(call, match):
    """A plain one runs the task's own body at once. A retry is checked, and runs nothing."""
    task = operated(call.session, match["name"])
    if task.props.get("after"):
        raise errors.unsupported("EXECUTE TASK on a child task")
    require_runnable(call.session, task)
    if not match["retry"]:
        call.session.acting_as(task.owner, task.parent).run(task.props["BODY"])
        return status()
    runs = [run for (each, *_), run in RUNS.items() if root_of(each) is task]
    if not runs or not max(runs, key=lambda run: run["scheduled"])["state"].startswith(("FAILED", "CANCEL")):
        raise errors.unsupported("a retry of a graph run that has not failed")
    return status()


@hooks.statement(r"standin run task (?P<name>{name})")
def run_scheduled(call, match):
    """For tests: runs a task as its schedule would, in a session of its own, and records how it ended."""
    task = access.find(call.session, "TASK", match["name"])
    session = call.session.acting_as(task.owner, task.parent)
    session.id = next(ids)
    body = Call(session, task.props["BODY"])
    with contextlib.suppress(errors.SnowflakeError):
        body.run()
    started, ended = ((time - EPOCH) // datetime.timedelta(milliseconds=1) for time in (body.started, body.ended))
    outcome = {"state": "FAILED", "code": body.error.code, "message": body.error.message} if body.error else {"state": "SUCCEEDED"}
    times = {"scheduled": started, "graph_scheduled": started, "completed": ended}
    RUNS[task, body.query_id, 1] = {"query_id": body.query_id, "graph_run": body.query_id, "attempt": 1, **times, **outcome}
    return table_of("STATE", [[outcome["state"]]])


@hooks.table_function("QUERY_HISTORY")
def query_history(session, _, end_time_range_start=None, end_time_range_end=None, result_limit=100):
    """Other users' queries need MONITOR EXECUTION. The limit applies before any WHERE, and keeps the newest."""
    if end_time_range_start and end_time_range_start < now() - datetime.timedelta(days=7):
        raise errors.SnowflakeError("002003", "22023", "Cannot retrieve data from more than 7 days ago.")
    sees_all = access.has(session, session.account, "MONITOR EXECUTION")
    calls = [each for each in session.account.log if sees_all or each.user == session.user.name]
    rows = [
        (each.query_id, each.session.id, each.sql, each.error and each.error.message, each.started)
        for each in calls
        if (end_time_range_start or EPOCH) <= each.ended <= (end_time_range_end or now())
    ]
    return table_of("QUERY_ID, SESSION_ID bigint, QUERY_TEXT, ERROR_MESSAGE, START_TIME timestamptz", rows[-result_limit:])


@hooks.statement(r"show tasks(?: in (?:account|(?P<kind>database|schema) (?P<name>{name})))?(?: limit (?P<limit>\d+))?")
def show_tasks(call, match):
    session = call.session
    scope = access.find(session, match["kind"].upper(), match["name"]) if match["kind"] else session.account
    rows = [
        (task.name, f"task-{task.id}", *task.path[:2], task.owner, *map(task.props.get, ("WAREHOUSE", "SCHEDULE", "state", "BODY")))
        for task in visible(session, scope, "TASK")
    ]
    return table_of("name, id, database_name, schema_name, owner, warehouse, schedule, state, definition", rows[: int(match["limit"] or 10_000)])


@hooks.statement(r"standin record ({string})")
def record(call, match):
    """For tests: runs, as JSON. A later record of the same run replaces it. A task that is missing is made."""
    for run in json.loads(text.string(match[1])):
        path = text.parts(run["name"])
        schema = access.container(call.session, path, to_grant=True)
        found = schema.child("TABLE" if run["is_refresh"] else "TASK", path[-1])
        if not found:
            found = Object("TASK", path[-1], schema, call.session.role, BODY="select 1", state="started").attach()
            found.grants = {(p, role): now() for kind, p, role in schema.parent.future if kind == "TASK"}
        RUNS[found, run["graph_run"], run["attempt"]] = {"query_id": str(uuid.uuid4()), **run}
        states = [each["state"] for (table, *_), each in RUNS.items() if table is found]
        if run["is_refresh"] and states[-5:] == ["FAILED"] * 5:
            found.props["is_suspended"] = True
    return status()


def within(session, kind, start, end, limit):
    """The limit applies before any WHERE, and keeps the newest."""
    if start and start < now() - datetime.timedelta(days=7):
        raise errors.SnowflakeError("002003", "22023", "Cannot retrieve data from more than 7 days ago.")
    if not 1 <= limit <= 10_000:
        raise errors.compilation("001008", "22023", f"invalid value [{limit}] for parameter 'RESULT_LIMIT'")
    sees_all = kind == "TASK" and access.has(session, session.account, "MONITOR EXECUTION")
    known = {each for each, *_ in RUNS if each.kind == kind}
    seen = {each for each in known if sees_all or any(access.has(session, each, p) for p in ("MONITOR", "OPERATE"))}
    runs = [
        (each, run)
        for (each, *_), run in RUNS.items()
        if each in seen and (start or EPOCH) <= time_of(run["scheduled"]) <= (end or now())
    ]
    return sorted(runs, key=lambda entry: -entry[1]["scheduled"])[:limit]


@hooks.table_function("TASK_HISTORY")
def task_history(session, _, scheduled_time_range_start=None, scheduled_time_range_end=None, result_limit=100):
    runs = within(session, "TASK", scheduled_time_range_start, scheduled_time_range_end, result_limit)
    usable = {schema for schema in {task.parent for task, _ in runs} if all(access.has(session, each, "USAGE") for each in schema.lineage[:2])}
    rows = [
        (
            run["query_id"], task.name, *(task.path[:2] if task.parent in usable else (None, None)),
            run.get("sql") or task.props["BODY"], run["state"], run.get("code"), run.get("message"),
            time_of(run["scheduled"]), time_of(run["completed"]), *graph_ids(task),
            run["graph_scheduled"], run["graph_run"], run["attempt"],
        )
        for task, run in runs
    ]
    return table_of(TASK_COLUMNS, rows)


@hooks.table_function("DYNAMIC_TABLE_REFRESH_HISTORY")
def refresh_history(session, _, data_timestamp_start=None, data_timestamp_end=None, result_limit=100):
    start = data_timestamp_start or (data_timestamp_end or now()) - datetime.timedelta(days=1)
    rows = [
        (*reversed(table.path), run["state"], run.get("code"), run.get("message"), run["query_id"],
         time_of(run["scheduled"]), time_of(run["completed"]), table.full_name)
        for table, run in within(session, "DYNAMIC TABLE", start, data_timestamp_end, result_limit)
    ]
    return table_of(REFRESH_COLUMNS, rows)


@hooks.table_function("DYNAMIC_TABLE_GRAPH_HISTORY")
def graph_history(session, _):
    def inputs(table):
        names = re.findall(rf"(?i)\b(?:from|join)\s+({text.NAME})", table.query)
        paths = [(*table.path[: 3 - len(path)], *path) for path in map(text.parts, names)]
        return [{"name": text.shown(*path)} for path in paths] if access.has(session, table, "MONITOR") else None

    return table_of("QUALIFIED_NAME, INPUTS json", [(each.full_name, inputs(each)) for each in visible(session, session.account, "DYNAMIC TABLE")])
