"""A stream is the difference between a table and a copy of it, which DML that reads the stream renews."""

from sqlglot import exp

from . import access, errors, hooks, objects, queries, tables
from .objects import CREATE, NAMED

METADATA = [("METADATA$ACTION", "VARCHAR"), ("METADATA$ISUPDATE", "BOOLEAN"), ("METADATA$ROW_ID", "VARCHAR")]


def offset_of(session, source, is_empty=False):
    data = tables.new_data()
    session.duck(f"create table {data} as select *, rowid as _row from {source.data} where {not is_empty}")
    return data


@hooks.statement(rf"{CREATE}stream {NAMED}(?: copy grants)? on (?:dynamic )?table (?P<source>{{name}})(?P<rest>.*)")
def create_stream(call, match):
    session = call.session
    source = access.find(session, "TABLE", match["source"])
    access.require(session, source, "SELECT")
    if source.props.get("CHANGE_TRACKING") != "TRUE":
        access.require(session, source, "OWNERSHIP")
    props = objects.settings(call, "STREAM", match["rest"])
    if not (made := objects.prepare(session, "STREAM", match, source=source, **props)):
        return objects.exists(match)
    source.props["CHANGE_TRACKING"] = "TRUE"
    made.data = offset_of(session, source, is_empty=props.get("SHOW_INITIAL_ROWS") == "TRUE")
    made.columns = source.columns + METADATA
    return objects.publish(session, made)


def changes(session, stream, _=None):
    source = stream.props["source"]
    if not source.exists:
        raise errors.SnowflakeError(
            "091901", "55000", f"Base table '{source.full_name}' dropped, cannot read from stream '{stream.name}'."
        )
    if not access.has(session, source, "SELECT"):
        raise errors.missing("OBJECT", source.full_name)
    new = f"select *, rowid as _row from {source.data}"
    old = f"select * from ({new} limit 0) union all by name select * from {stream.data}"

    def side(action, rows, others):
        facts = f"""'{action}' as "METADATA$ACTION", _row in (select _row from ({others})) as "METADATA$ISUPDATE" """
        return f"""select * exclude (_row), {facts}, md5(_row::varchar) as "METADATA$ROW_ID" from (({rows}) except ({others}))"""

    if stream.props.get("APPEND_ONLY") == "TRUE":
        return f"""(select * from ({side("INSERT", new, old)}) where not "METADATA$ISUPDATE")"""
    return f"({side('INSERT', new, old)} union all {side('DELETE', old, new)})"


queries.READERS["STREAM"] = changes


@hooks.on("consumed")
def advance(call):
    link = call.session.link
    for stream in {each for each in call.read if each.kind == "STREAM"}:
        data = offset_of(call.session, stream.props["source"])
        (link.effects if link.has_written else call.effects).append(lambda _, s=stream, d=data: setattr(s, "data", d))


@hooks.rewrite
def has_data(node, session):
    if node.meta.get("called") != "SYSTEM$STREAM_HAS_DATA":
        return node
    stream = access.find(session, "STREAM", node.expressions[0].name)
    return exp.convert(bool(session.duck(f"select 1 from {changes(session, stream)} limit 1").rows))
