"""Tables, views and dynamic tables."""

import re

from sqlglot import exp

from . import access, catalog, dialect, errors, hooks, objects, queries, text
from .objects import CREATE, NAMED, TARGET
from .results import Result, status, type_name

LIFE = r"(?:(?:local|global) )?(?P<life>transient |temp |temporary |volatile )?"
FLAGS = re.compile(r"\bcopy\s+grants\b|\bcluster\s+by\s*\(_*\)", re.I)


def new_data():
    return f"T{next(catalog.ids)}"


def refresh(session, table):
    rows = session.duck(f"describe {table.data}").rows
    table.columns = [(text.uncased(name), kind) for name, kind, *_ in rows]
    table.props["required"] = {text.uncased(name) for name, _, nullable, *_ in rows if nullable == "NO"}


def start(call, kind, match, options):
    """Reads what stands between the name and the query, and prepares the object."""
    life = (match["life"] or "").strip().upper()
    flags = list(FLAGS.finditer(text.outermost(options)))
    for flag in flags:
        options = options[: flag.start()] + text.blank(flag[0]) + options[flag.end() :]
    props = objects.settings(call, kind, options)
    if made := objects.prepare(call.session, kind, match, life not in ("", "TRANSIENT"), **props):
        made.is_transient |= life == "TRANSIENT"
        objects.check_retention(made, props)
        made.props["copy_grants"] = any(flag[0].upper().startswith("COPY") for flag in flags)
        if made.props["copy_grants"] and (old := made.parent.child(kind, made.name)):
            made.grants = dict(old.grants)
    return made


def sections(call, match):
    """The bracketed columns, the options, and the query in its own place."""
    rest = match["rest"]
    outer = text.outermost(rest)
    word = re.search(r"\bas\b", outer, re.I)
    end = word.start() if word else len(rest)
    listed = re.search(r"(?:\A|\bgrants)\s*(\(_*\))", outer[:end], re.I)
    first, last = listed.span(1) if listed else (0, 0)
    body = word and text.tail(call.text, match.start("rest") + word.end())
    return listed and text.split(rest[first + 1 : last - 1]), rest[:first] + " " + rest[last:end], body


def definition(session, source):
    """One column for DuckDB. Snowflake enforces no constraint but NOT NULL."""
    node = dialect.parse(f"create table t ({source})").find(exp.ColumnDef)
    if not node or not node.kind:
        raise errors.unexpected(session.call.text, source)
    if node.kind.this == exp.DataType.Type.USERDEFINED:
        raise errors.compilation("002040", "42601", f"Unsupported data type '{node.kind.sql().upper()}'.")
    kind, rules = queries.translate(session, node.kind.copy()), ""
    for rule in (constraint.kind for constraint in node.constraints):
        if isinstance(rule, (exp.NotNullColumnConstraint, exp.PrimaryKeyColumnConstraint)):
            rules += "" if rule.args.get("allow_null") or "not null" in rules else " not null"
        elif isinstance(rule, exp.DefaultColumnConstraint):
            rules += f" default ({queries.translate(session, rule.this.copy())})"
        elif isinstance(rule, (exp.AutoIncrementColumnConstraint, exp.GeneratedAsIdentityColumnConstraint)):
            session.duck(f"create sequence {(sequence := new_data())}")
            rules += f" default nextval('{sequence}')"
    if re.search(r"\b(masking\s+policy|tag\s*\()", text.masked(source), re.I):
        raise errors.unsupported("a policy or tag in a column's definition: use ALTER TABLE with the mock")
    return f"{text.column(node.name)} {kind}{rules}"


def columns_of(session, body, listed):
    """DuckDB's SQL for the query, and the columns that it will have."""
    sql, _ = queries.query(session, body)
    columns = queries.describe(session, sql)
    if listed:
        if len(listed) != len(columns):
            raise errors.compilation("002026", "42601", "Invalid column definition list")
        names = [text.parts(re.match(text.PART, each)[0])[0] for each in listed]
        columns = [(name, kind) for name, (_, kind) in zip(names, columns)]
    else:
        written = dialect.parse(body).selects
        if any(
            not isinstance(each.unnest(), (exp.Alias, exp.Column, exp.Star, exp.Literal, exp.Cast)) for each in written
        ):
            raise errors.compilation("002022", "42601", "Missing column specification")
    names = [name for name, _ in columns]
    for name in names:
        if names.count(name) > 1:
            raise errors.compilation("002025", "42S21", f"duplicate column name '{name}'")
    return sql, columns


def stored(kind):
    return "BIGINT" if kind in ("TINYINT", "SMALLINT", "INTEGER") else {'"NULL"': "VARCHAR"}.get(kind, kind)


def fill(session, table, body, listed):
    sql, columns = columns_of(session, body, listed)
    session.call.use_warehouse()
    is_typed = listed and not re.fullmatch(text.PART, listed[0])
    plain = [f"{text.column(name)} {stored(kind)}" for name, kind in columns]
    data = new_data()
    session.duck(
        f"create table {data} ({', '.join([definition(session, each) for each in listed] if is_typed else plain)})"
    )
    session.duck(f"insert into {data} select * from ({sql})", is_slow=True)
    table.data = data
    refresh(session, table)


@hooks.statement(rf"{CREATE}{LIFE}table {NAMED} (?P<how>clone|like) (?P<source>{{name}})(?P<rest>.*)")
def clone(call, match):
    session, is_clone, rest = call.session, match["how"].upper() == "CLONE", match["rest"]
    source = access.find(session, "OBJECT", match["source"])
    if not access.has(session, source, "SELECT"):
        raise errors.missing("OBJECT", source.full_name)
    if source.kind not in ("TABLE", "DYNAMIC TABLE"):
        raise errors.compilation(
            "002203", "42601", f"Object found is of type '{source.kind}', not specified type 'TABLE'."
        )
    if is_clone and source.props.get("format"):
        raise errors.unsupported(f"CREATE TABLE ... CLONE of a table of the kind {source.props['format']}")
    point = is_clone and re.match(r"\s*(at|before)\s*\(_*\)", text.outermost(rest), re.I)
    if not (made := start(call, "TABLE", match, rest[point.end() :] if point else rest)):
        return objects.exists(match)
    if is_clone and (source.is_transient or source.is_temporary) and not (made.is_transient or made.is_temporary):
        raise errors.compilation("002120", "0A000", "Transient object cannot be cloned to a permanent object.")
    data = source.data
    if point:
        when = dialect.parse(f"select 1 from t {rest[: point.end()]}").find(exp.HistoricalData)
        data = queries.READERS["AT"](session, source, when)
    made.data = copy_of(session.duck, data, with_rows=is_clone)
    refresh(session, made)
    if made.props["copy_grants"] and not made.parent.child("TABLE", made.name):
        made.grants = dict(source.grants)
    # What is set on the table or its columns comes along; what it inherited from its containers does not.
    made.tags, made.masks, made.row_policy = dict(source.tags), dict(source.masks), source.row_policy
    if is_clone and "DATA_RETENTION_TIME_IN_DAYS" in source.props:
        made.props.setdefault("DATA_RETENTION_TIME_IN_DAYS", source.props["DATA_RETENTION_TIME_IN_DAYS"])
        # The reference does not say whether a transient clone refuses a longer one, so the stricter reading applies.
        objects.check_retention(made, made.props)
    return objects.publish(session, made)


def copy_of(duck, data, with_rows=True):
    copy = new_data()
    ddl = duck(f"select sql from duckdb_tables() where table_name = '{data}'").rows[0][0]
    duck(ddl.replace(data, copy, 1))
    if with_rows:
        duck(f"insert into {copy} select * from {data}")
    return copy


@hooks.statement(rf"{CREATE}{LIFE}(?P<format>iceberg |hybrid )?(?P<kind>(?:dynamic )?table) {NAMED}(?P<rest>.*)")
def create_table(call, match):
    session, kind = call.session, catalog.kind_of(match["kind"])
    listed, options, body = sections(call, match)
    if not (made := start(call, kind, match, options)):
        return objects.exists(match)
    made.props["format"] = match["format"] and match["format"].strip().upper()
    listed = listed and [
        each for each in listed if not re.match(r"(constraint\s|(primary|foreign)\s+key|unique\s*\()", each, re.I)
    ]
    if kind == "DYNAMIC TABLE":
        for option in ("TARGET_LAG", "WAREHOUSE"):
            if option not in made.props:
                raise errors.compilation("002029", "42601", f"Missing option(s): [{option}]")
        access.find(session, "WAREHOUSE", made.props["WAREHOUSE"])
        made.ddl, made.query = call.sql, body
    if body:
        fill(session, made, body, listed)
    elif listed:
        made.data = new_data()
        session.duck(f"create table {made.data} ({', '.join(definition(session, each) for each in listed)})")
        refresh(session, made)
    else:
        raise errors.syntax(call.text, len(call.text))
    hooks.emit("consumed", call)
    return objects.publish(session, made)


@hooks.statement(r"alter dynamic table (?P<name>{name}) (?P<verb>refresh|suspend|resume)")
def operate(call, match):
    table = access.find(call.session, "DYNAMIC TABLE", match["name"])
    access.require(call.session, table, "OPERATE")
    if match["verb"].upper() == "REFRESH":
        owner = call.session.acting_as(table.owner, table.parent)
        fill(owner, table, table.query, [text.quote(name) for name, _ in table.columns])
    else:
        table.props["is_suspended"] = match["verb"].upper() == "SUSPEND"
    return status()


@hooks.statement(rf"{CREATE}(?P<secure>secure )?{LIFE}(?P<kind>(?:materialized )?view) {NAMED}(?P<rest>.*)")
def create_view(call, match):
    listed, options, body = sections(call, match)
    if not body:
        raise errors.syntax(call.text, len(call.text))
    if match["kind"].upper() == "VIEW" and re.search(r"\bcluster\s+by\b", options, re.I):
        raise errors.unexpected(call.text, "cluster")
    if not (made := start(call, catalog.kind_of(match["kind"]), match, options)):
        return objects.exists(match)
    # A view's names are resolved in its own schema, not the session's.
    author = call.session.acting_as(call.session.role, made.parent)
    if made.is_temporary:
        author.temporary = call.session.temporary
    _, made.columns = columns_of(author, body, listed)
    made.ddl, made.query, made.props["is_secure"] = call.sql, body, bool(match["secure"])
    return objects.publish(call.session, made)


@hooks.statement(rf"alter {TARGET} (?P<verb>add|drop|rename|alter|modify|cluster) (?P<rest>.*)")
def alter_columns(call, match):
    session, verb = call.session, match["verb"].upper()
    if re.search(r"\b(policy|policies|(un)?set\s+tag)\b", text.masked(match["rest"]), re.I):
        return None
    if not (table := objects.owned(session, match)) or verb == "CLUSTER":
        return status()
    for each in text.split(match["rest"]):
        found = re.fullmatch(rf"(?:column\s+)?(if\s+(?:not\s+)?exists\s+)?({text.PART})\s*(.*)", each, re.I | re.S)
        guard, name, rest = found[1] or "", text.parts(found[2])[0], found[3]
        column = text.column(name)
        if name in ("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN") or re.match(r"comment\b", rest, re.I):
            continue
        if verb == "ADD":
            change = f"add column {guard} {definition(session, f'{found[2]} {rest}')}"
        elif verb == "DROP":
            change = f"drop column {guard} {column}"
        elif verb == "RENAME":
            change = f"rename column {column} to {text.column(text.parts(rest)[-1])}"
        elif re.fullmatch(r"(set|drop)\s+not\s+null|drop\s+default", rest, re.I):
            change = f"alter column {column} {rest}"
        else:
            kind = re.sub(r"(?i)^(set\s+data\s+)?type\s+", "", rest)
            kind = definition(session, f"c {kind}").split(" ", 1)[1]
            old = type_name(dict(table.columns).get(name, kind))
            new = type_name(session.duck(f"select null::{kind}").columns[0][1])
            if re.sub(r"\(\d+", "", old) != re.sub(r"\(\d+", "", new):
                raise errors.compilation("002108", "22000", f"cannot change column {name} from type {old} to {new}")
            change = f"alter column {column} type {kind}"
        session.duck(f"alter table {table.data} {change}")
        refresh(session, table)
    return status()


@hooks.statement(r"standin resize (?P<name>{name}) (?P<bytes>\d+)")
def resize(call, match):
    """For tests: the size that the listings give."""
    access.find(call.session, "TABLE", match["name"]).props["bytes"] = int(match["bytes"])
    return status()


@hooks.statement(r"show columns in (?:table |view )?(?P<name>{name})")
def show_columns(call, match):
    table = access.find(call.session, "TABLE", match["name"])
    return Result([("table_name", "VARCHAR"), ("column_name", "VARCHAR")], [[table.name, name] for name, _ in table.columns])


@hooks.statement(r"desc(?:ribe)? (?:table|view|dynamic table) (?P<name>{name})")
def describe(call, match):
    table = access.find(call.session, "TABLE", match["name"])
    header = "name, type, kind, null?, default, primary key, unique key, check, expression, comment, policy name"
    rows = [
        [name, type_name(kind), "COLUMN", "N" if name in table.props.get("required", ()) else "Y", None, "N", "N"]
        + [None, None, None, table.masks[name][0].full_name if name in table.masks else None]
        for name, kind in table.columns
    ]
    return Result([(name, "VARCHAR") for name in header.split(", ")], rows)
