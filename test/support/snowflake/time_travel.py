"""AT and BEFORE. A table is copied before each change, and a replaced table is a new one with no past."""

import datetime

from . import errors, hooks, queries, tables
from .catalog import now
from .results import Result


@hooks.on("writing")
def keep_version(call, table):
    if table.retention == 0:
        return
    # Another connection, so that the copy holds only what was committed.
    with call.session.account.duck.cursor() as cursor:
        data = tables.copy_of(lambda sql: Result([], cursor.execute(sql).fetchall()), table.data)
    call.session.link.effects.append(lambda when: table.versions.append((when, data)))


def moment(session, when):
    value, kind = queries.evaluate(session, when.expression), when.args["kind"].upper()
    if kind == "OFFSET":
        return now() + datetime.timedelta(seconds=float(value))
    if kind == "STATEMENT":
        if not (found := next((call for call in session.account.log if call.query_id == value), None)):
            raise errors.SnowflakeError("000709", "02000", f"Statement {value} not found")
        return found.ended
    value = datetime.datetime.fromisoformat(value) if isinstance(value, str) else value
    return value if value.tzinfo else value.replace(tzinfo=datetime.UTC)


def version_at(session, table, when):
    if table.kind not in ("TABLE", "DYNAMIC TABLE"):
        raise errors.unsupported(f"Time Travel on a {table.kind.lower()} in the mock")
    point, name = moment(session, when), table.name
    if when.this.upper() == "BEFORE":
        point -= datetime.timedelta(microseconds=1)
    if point > now():
        raise errors.SnowflakeError("000708", "02000", f"Future data is not yet available for table {name}.")
    if point < max(table.created, now() - datetime.timedelta(days=table.retention)):
        why = "The requested time is either beyond the allowed time travel period or before the object creation time."
        raise errors.SnowflakeError("000707", "02000", f"Time travel data is not available for table {name}. {why}")
    return next((data for replaced, data in table.versions if replaced > point), table.data)


queries.READERS["AT"] = version_at
