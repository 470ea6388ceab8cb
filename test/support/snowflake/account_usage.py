"""ACCOUNT_USAGE's views of who reads what, and at what cost. Dependencies follow from the catalog; a test supplies the history."""

import datetime
import json

from sqlglot import exp

from . import access, dialect, errors, hooks, queries, text
from .catalog import now
from .results import status, table_of


@hooks.statement(r"set mock history = (?P<rows>{string})")
def set_history(call, match):
    """A JSON array. Each object has columns of any view, in lower case, and may have `days_ago`.

    `task` or `dynamic_table`, a dotted name, says whose run the query was.
    """
    call.session.account.props["history"] = json.loads(text.string(match["rows"]))
    return status()


@hooks.statement(r"set mock edition = (?P<edition>standard|enterprise)")
def set_edition(call, match):
    call.session.account.props["edition"] = match["edition"].upper()
    return status()


def history(session, time_column, roles=("GOVERNANCE_VIEWER",), **defaults):
    access.require_database_role(session, *roles)
    return [
        {name.upper(): value for name, value in (defaults | row).items()}
        | {time_column: now() - datetime.timedelta(days=row.get("days_ago", 1))}
        for row in session.account.props.get("history", [])
    ]


@hooks.system_view("ACCOUNT_USAGE.QUERY_HISTORY")
def query_history(session, _):
    header = """QUERY_ID, QUERY_TEXT, DATABASE_NAME, SCHEMA_NAME, QUERY_TYPE, USER_NAME, ROLE_NAME, QUERY_TAG,
        EXECUTION_STATUS, START_TIME timestamptz, QUERY_PARAMETERIZED_HASH, SESSION_ID bigint, WAREHOUSE_SIZE,
        EXECUTION_TIME bigint, BYTES_SCANNED bigint, PARTITIONS_SCANNED bigint, PARTITIONS_TOTAL bigint,
        BYTES_SPILLED_TO_LOCAL_STORAGE bigint, BYTES_SPILLED_TO_REMOTE_STORAGE bigint, ERROR_MESSAGE"""
    return table_of(header, history(session, "START_TIME", query_tag="", execution_status="SUCCESS"))


@hooks.system_view("ACCOUNT_USAGE.QUERY_ATTRIBUTION_HISTORY")
def query_attribution_history(session, _):
    header = """QUERY_ID, ROOT_QUERY_ID, QUERY_TAG, START_TIME timestamptz, CREDITS_ATTRIBUTED_COMPUTE double,
        CREDITS_USED_QUERY_ACCELERATION double"""
    rows = history(session, "START_TIME", ("USAGE_VIEWER", "GOVERNANCE_VIEWER"))
    return table_of(header, [row for row in rows if "CREDITS_ATTRIBUTED_COMPUTE" in row])


def runs_of(session, kind, time_column):
    rows = history(session, time_column, ("USAGE_VIEWER",))
    runs = [(row["QUERY_ID"], *row[kind].split("."), row[time_column], row.get("STATE"), row.get("ERROR_MESSAGE")) for row in rows if kind in row]
    return table_of(f"QUERY_ID, DATABASE_NAME, SCHEMA_NAME, NAME, {time_column} timestamptz, STATE, ERROR_MESSAGE", runs)


@hooks.system_view("ACCOUNT_USAGE.TASK_HISTORY")
def task_history(session, _):
    return runs_of(session, "TASK", "SCHEDULED_TIME")


@hooks.system_view("ACCOUNT_USAGE.DYNAMIC_TABLE_REFRESH_HISTORY")
def dynamic_table_refresh_history(session, _):
    return runs_of(session, "DYNAMIC_TABLE", "DATA_TIMESTAMP")


@hooks.system_view("ACCOUNT_USAGE.ACCESS_HISTORY")
def access_history(session, _):
    if session.account.props.get("edition") == "STANDARD":
        raise errors.missing("OBJECT", "SNOWFLAKE.ACCOUNT_USAGE.ACCESS_HISTORY")
    arrays = ("direct_objects_accessed", "base_objects_accessed", "objects_modified")
    header = "QUERY_ID, QUERY_START_TIME timestamptz, USER_NAME, " + ", ".join(f"{name.upper()} json" for name in arrays)
    rows = history(session, "QUERY_START_TIME", **dict.fromkeys(arrays, []))
    return table_of(header, [row for row in rows if row.get("EXECUTION_STATUS", "SUCCESS") == "SUCCESS"])


@hooks.system_view("ACCOUNT_USAGE.OBJECT_DEPENDENCIES")
def object_dependencies(session, _):
    access.require_database_role(session, "OBJECT_VIEWER")
    rows = []
    for view in session.account.below("VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE"):
        owner = session.acting_as(view.owner, view.parent)
        for table in dialect.parse(view.query).find_all(exp.Table):
            if isinstance(table.this, exp.Identifier) and not queries.is_cte(table):
                if found := at_path(session.account, access.path_of(owner, "TABLE", queries.path_of(table))):
                    rows.append((*found.path, found.id, found.kind, *view.path, view.id, view.kind, "BY_NAME"))
    sides = [
        f"{side}_{column}"
        for side in ("REFERENCED", "REFERENCING")
        for column in ("DATABASE", "SCHEMA", "OBJECT_NAME", "OBJECT_ID bigint", "OBJECT_DOMAIN")
    ]
    return table_of(", ".join([*sides, "DEPENDENCY_TYPE"]), rows)


def at_path(found, path):
    for kind, name in zip(("DATABASE", "SCHEMA", "TABLE"), path):
        found = found and found.child(kind, name)
    return found


@hooks.rewrite
def array_cat(node, _):
    """These ARRAY columns are kept as JSON, and DuckDB joins only lists."""
    if isinstance(node, exp.ArrayConcat) and "_OBJECTS_ACCESSED" in node.sql().upper():
        for each in list(node.iter_expressions()):
            each.replace(exp.Anonymous(this="from_json", expressions=[each.copy(), exp.Literal.string('["json"]')]))
    return node
