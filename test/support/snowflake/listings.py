"""SHOW and INFORMATION_SCHEMA, which list only what the role can see."""

from . import access, catalog, errors, hooks, text
from .results import rowtype, table_of

TABLES = ("TABLE", "DYNAMIC TABLE")
VIEWS = ("VIEW", "MATERIALIZED VIEW")
START = "created_on timestamptz, name"
PLACE = f"{START}, database_name, schema_name"
SIZE = "cluster_by, rows bigint, bytes bigint, owner"
SHOWN = {
    "DATABASES": (
        ["DATABASE"],
        f"{START}, is_default, is_current, origin, owner, comment, options, retention_time, kind",
    ),
    "SCHEMAS": (["SCHEMA"], f"{START}, is_default, is_current, database_name, owner, comment, options, retention_time"),
    "TABLES": (
        TABLES,
        f"""{PLACE}, kind, comment, {SIZE}, retention_time, automatic_clustering, change_tracking,
        is_external, enable_schema_evolution, owner_role_type, is_event, is_hybrid, is_iceberg, is_dynamic, is_immutable""",
    ),
    "VIEWS": (
        VIEWS,
        f"""{START}, reserved, database_name, schema_name, owner, comment, text, is_secure,
        is_materialized, owner_role_type, change_tracking""",
    ),
    "OBJECTS": (
        TABLES + VIEWS,
        f"""{PLACE}, kind, comment, {SIZE}, retention_time, owner_role_type, is_hybrid,
        is_dynamic, is_iceberg, is_interactive""",
    ),
    "STREAMS": (
        ["STREAM"],
        f"""{PLACE}, owner, comment, table_name, source_type, base_tables, type, stale, mode,
        stale_after timestamptz, invalid_reason, owner_role_type""",
    ),
    "DYNAMIC TABLES": (
        ["DYNAMIC TABLE"],
        f"""{PLACE}, {SIZE}, target_lag, refresh_mode, refresh_mode_reason, warehouse,
        comment, text, automatic_clustering, scheduling_state, last_suspended_on timestamptz, is_clone, is_replica,
        is_iceberg, data_timestamp timestamptz, owner_role_type""",
    ),
    "WAREHOUSES": (
        ["WAREHOUSE"],
        "name, state, type, size, auto_suspend bigint, auto_resume, created_on timestamptz, owner, comment, resource_monitor",
    ),
    "USER FUNCTIONS": (["FUNCTION"], f"{START}, schema_name, is_builtin, catalog_name"),
    "ROLES": (["ROLE"], f"{START}, owner, comment"),
    "USERS": (["USER"], "name, created_on timestamptz, default_warehouse, default_role, owner, type"),
    "RESOURCE MONITORS": (
        ["RESOURCE MONITOR"],
        "name, credit_quota, frequency, created_on timestamptz, owner, comment",
    ),
}


def visible(session, scope, *kinds):
    temporary = [each for each in session.temporary.values() if each.kind in kinds and scope in each.lineage]
    return [each for each in scope.below(*kinds) if access.can_see(session, each)] + temporary


def count(session, table):
    return session.duck(f"select count(*) from {table.data}").rows[0][0] if table.kind in TABLES else None


def facts(session, each, listing):
    props, rows = each.props, count(session, each)
    life = "TEMPORARY" if each.is_temporary else "TRANSIENT" if each.is_transient else None
    kind = "VIEW" if each.kind in VIEWS else "TABLE" if each.kind in TABLES else "STANDARD"
    row = {name.lower(): value for name, value in props.items() if name.isupper()}
    row |= dict(zip(("database_name", "schema_name"), each.path[:-1]))
    row |= dict.fromkeys("is_default is_external enable_schema_evolution is_event is_hybrid is_iceberg".split(), "N")
    row |= {"is_immutable": "N", "is_interactive": "N", "automatic_clustering": "OFF", "cluster_by": "", "reserved": ""}
    row |= {"created_on": each.created, "name": each.name, "owner": each.owner, "owner_role_type": "ROLE"}
    row |= {"comment": props.get("COMMENT", ""), "retention_time": str(each.retention), "options": life or ""}
    row |= {"kind": life if life and listing == "TABLES" else kind, "rows": rows, "bytes": rows and rows * 64}
    row |= {"is_dynamic": "NY"[each.kind == "DYNAMIC TABLE"], "text": each.ddl}
    row |= {"is_current": "NY"[each.path == (session.database, session.schema)[: len(each.path)]]}
    row |= {"change_tracking": "ON" if props.get("CHANGE_TRACKING") == "TRUE" else "OFF"}
    row |= {
        "is_secure": str(bool(props.get("is_secure"))).lower(),
        "is_materialized": str(each.kind == VIEWS[1]).lower(),
    }
    if props.get("is_secure") and not access.has(session, each, "OWNERSHIP"):
        row["text"] = ""
    if each.kind == "STREAM":
        source = props["source"]
        name = (
            source.full_name if source.exists and access.can_see(session, source) else "No privilege or table dropped"
        )
        row |= {
            "table_name": name,
            "base_tables": name,
            "source_type": "Table",
            "type": "DELTA",
            "invalid_reason": "N/A",
        }
        row |= {
            "stale": str(not source.exists).lower(),
            "mode": "APPEND_ONLY" if props.get("APPEND_ONLY") == "TRUE" else "DEFAULT",
        }
    if each.kind == "DYNAMIC TABLE":
        row |= {
            "scheduling_state": "SUSPENDED" if props.get("is_suspended") else "ACTIVE",
            "data_timestamp": each.altered,
        }
    if each.kind == "FUNCTION":
        row |= {"is_builtin": "N", "catalog_name": each.path[0]}
    if each.kind == "WAREHOUSE":
        row |= {"state": "SUSPENDED", "type": "STANDARD", "size": props.get("WAREHOUSE_SIZE", "X-Small")}
    return row


@hooks.statement(
    rf"show (?P<terse>terse )?(?P<what>{catalog.pattern(SHOWN)})(?: like (?P<like>{{string}}))?"
    r"(?: in(?: (?P<kind>account|database|schema)\b)?(?: (?!starts\b|limit\b)(?P<name>{name}))?)?"
    r"(?: starts with (?P<prefix>{string}))?(?: limit (?P<limit>\d+)(?: from (?P<after>{string}))?)?"
)
def show(call, match):
    session, listing = call.session, catalog.kind_of(match["what"])
    kinds, header = SHOWN[listing]
    kind = (match["kind"] or ("SCHEMA" if match["name"] and listing != "SCHEMAS" else "DATABASE")).upper()
    scope, name = session.account, match["name"] or [session.schema if kind == "SCHEMA" else session.database]
    if kind != "ACCOUNT" and catalog.depth(kinds[0]) > 1 and name != [None]:
        try:
            scope = access.find(session, kind, name, to_grant=True)
        except errors.SnowflakeError:
            raise errors.no_such_object() from None
    like, prefix, after = (text.string(match[key] or "''") for key in ("like", "prefix", "after"))
    found = visible(session, scope, *kinds)
    if listing == "SCHEMAS":
        databases = [scope] if scope.kind == "DATABASE" else visible(session, scope, "DATABASE")
        found = sorted(
            found + [catalog.Object("SCHEMA", "INFORMATION_SCHEMA", each) for each in databases],
            key=lambda each: each.path,
        )
    found = [
        each
        for each in found
        if text.is_like(each.name, like or "%") and each.name.startswith(prefix) and each.name > after
    ]
    rows = [
        facts(session, each, None if match["terse"] else listing) for each in found[: int(match["limit"] or 10_000)]
    ]
    return table_of(f"{START}, kind, database_name, schema_name" if match["terse"] else header, rows)


@hooks.system_view("INFORMATION_SCHEMA.SCHEMATA")
def schemata(session, database):
    rows = [
        (
            *each.path,
            each.owner,
            "YES" if each.is_transient else "NO",
            each.retention,
            each.created,
            each.props.get("COMMENT"),
        )
        for each in visible(session, database, "SCHEMA")
    ]
    return table_of(
        "CATALOG_NAME, SCHEMA_NAME, SCHEMA_OWNER, IS_TRANSIENT, RETENTION_TIME bigint, CREATED timestamptz, COMMENT",
        rows,
    )


@hooks.system_view("INFORMATION_SCHEMA.TABLES")
def tables(session, database):
    def row(each):
        is_table, rows = each.kind in TABLES, count(session, each)
        kind = each.kind if not is_table else "TEMPORARY TABLE" if each.is_temporary else "BASE TABLE"
        size, form = rows and each.props.get("bytes", rows * 64), each.props.get("format")
        storage = ("YES" if each.is_transient else "NO", rows, size, each.retention) if is_table else [None] * 4
        flags = ["YES" if flag else "NO" for flag in (each.is_temporary, form == "ICEBERG", each.kind == "DYNAMIC TABLE", form == "HYBRID")]
        return (
            *each.path,
            each.owner,
            kind,
            *storage,
            each.created,
            each.altered,
            *flags,
            None,
            each.props.get("COMMENT"),
        )

    header = """TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME, TABLE_OWNER, TABLE_TYPE, IS_TRANSIENT, ROW_COUNT bigint,
        BYTES bigint, RETENTION_TIME bigint, CREATED timestamptz, LAST_ALTERED timestamptz, IS_TEMPORARY, IS_ICEBERG,
        IS_DYNAMIC, IS_HYBRID, CLUSTERING_KEY, COMMENT"""
    return table_of(header, map(row, visible(session, database, *TABLES, *VIEWS)))


@hooks.system_view("INFORMATION_SCHEMA.VIEWS")
def views(session, database):
    rows = [
        (
            *each.path,
            each.owner,
            each.ddl if access.has(session, each, "OWNERSHIP") else None,
            "YES" if each.props["is_secure"] else "NO",
        )
        for each in visible(session, database, "VIEW")
    ]
    return table_of("TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME, TABLE_OWNER, VIEW_DEFINITION, IS_SECURE", rows)


@hooks.system_view("INFORMATION_SCHEMA.COLUMNS")
def columns(session, database):
    def row(table, position, name, kind):
        info = rowtype(name, kind)
        kind = {"fixed": "NUMBER", "real": "FLOAT"}.get(info["type"], info["type"].upper())
        digits = (info["precision"], 10, info["scale"]) if kind == "NUMBER" else [None] * 3
        nullable = "NO" if name in table.props.get("required", ()) else "YES"
        return (
            *table.path,
            name,
            position,
            None,
            nullable,
            kind,
            info["length"],
            *digits,
            9 if "TIME" in kind else None,
            None,
        )

    header = """TABLE_CATALOG, TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, ORDINAL_POSITION bigint, COLUMN_DEFAULT, IS_NULLABLE,
        DATA_TYPE, CHARACTER_MAXIMUM_LENGTH bigint, NUMERIC_PRECISION bigint, NUMERIC_PRECISION_RADIX bigint,
        NUMERIC_SCALE bigint, DATETIME_PRECISION bigint, COMMENT"""
    found = visible(session, database, *TABLES, *VIEWS)
    return table_of(header, [row(table, at, *column) for table in found for at, column in enumerate(table.columns, 1)])
