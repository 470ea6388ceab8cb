"""Turns a query into DuckDB's SQL, with each name resolved and each privilege checked."""

import re
import time

import duckdb
from fakesnow import transforms
from sqlglot import ErrorLevel, exp

from . import access, dialect, errors, functions, hooks, results, text

# fakesnow's translations of expressions, in its own order.
BORROWED = [
    getattr(transforms, name)
    for name in """
    semi_structured_types try_parse_json split indices_to_json_extract json_extract_cast_as_varchar
    json_extract_cased_as_varchar json_extract_precedence flatten regex_substr values_columns to_variant
    object_construct timestamp_ntz float_to_double sample array_size array_agg_within_group array_agg object_agg
    array_construct_etc dateadd_date_cast dateadd_string_literal_timestamp_cast
    datediff_string_literal_timestamp_cast haversine hex_string sha256 alias_in_join
    """.split()
]
# Set by the modules that own these: (session, object, AT clause or None) to DuckDB's SQL, and a filter on that.
READERS = {}
FILTERS = []


def path_of(table):
    if isinstance(table.this, exp.DynamicIdentifier):
        return text.parts(table.this.this.name)
    if table.catalog and not table.db:
        return (table.catalog, "PUBLIC", table.name)
    return tuple(part.name for part in table.parts)


def is_cte(table):
    if table.db:
        return False
    child, node = table, table.parent
    while node:
        if isinstance(node, exp.With):
            visible = node.expressions[: child.index + bool(child.find(exp.Union))] if child.index is not None else []
        else:
            clause = node.args.get("with_")
            visible = clause.expressions if clause and clause is not child else []
        if any(cte.alias == table.name for cte in visible):
            return True
        child, node = node, node.parent
    return False


def evaluate(session, node):
    return session.duck(translate(session, exp.select(node.copy()))).rows[0][0]


def read(session, found, when=None):
    if not access.has(session, found, "SELECT"):
        raise errors.missing("OBJECT", found.full_name)
    session.call.read.append(found)
    if found.data:
        session.call.needs_compute = True
    reader = READERS.get("AT" if when else found.kind)
    sql = reader(session, found, when) if reader else found.data
    for narrow in FILTERS:
        sql = narrow(session, found, sql)
    return sql


def read_view(session, view, _):
    failure = f"Failure during expansion of view '{view.name}'"
    if session.call.read.count(view) > 200:
        raise errors.compilation("002037", "42601", f"{failure}: the view refers to itself")
    try:
        sql = translate(session.acting_as(view.owner, view.parent), dialect.parse(view.query))
        count = len(describe(session, sql, view.query))
    except errors.SnowflakeError as error:
        if error.code == "000606":
            raise
        raise errors.compilation("002037", "42601", f"{failure}: {error.message}") from None
    if count != len(view.columns):
        counts = f"declared {len(view.columns)} column(s), but view query produces {count} column(s)."
        raise errors.compilation("002057", "42601", f"View definition for '{view.full_name}' {counts}")
    return f"(select * from ({sql}) as v({', '.join(text.column(name) for name, _ in view.columns)}))"


READERS["VIEW"] = READERS["MATERIALIZED VIEW"] = read_view


def describe(session, sql, source=None):
    try:
        return [(text.uncased(name), kind) for name, kind, *_ in session.duck(f"describe {sql}").rows]
    except duckdb.Error as error:
        raise errors.from_duckdb(error, source or session.call.text) from None


def source_of(session, table):
    path = access.path_of(session, "TABLE", path_of(table))
    if path[1] == "INFORMATION_SCHEMA" or path[0] == "SNOWFLAKE":
        database = access.container(session, path[:2])
        if not (view := hooks.SYSTEM_VIEWS.get(".".join(path[1:]))):
            raise errors.missing("OBJECT", text.shown(*path))
        session.call.needs_compute = True
        return results.as_query(view(session, database))
    found = access.find(session, "OBJECT", path, if_exists=True)
    if not found:
        raise errors.missing("OBJECT", text.shown(*(path if table.db else path[-1:])))
    return read(session, found, table.args.get("when"))


def called(session, node):
    """The result of a registered table function."""
    function = node.this.expression if isinstance(node.this, exp.Dot) else node.this
    if not (handler := hooks.TABLE_FUNCTIONS.get(function.meta.get("called"))):
        return None
    qualifiers = text.parts(node.this.this.sql("snowflake")) if function is not node.this else ()
    name = qualifiers[0] if len(qualifiers) == 2 else session.database
    if handler is not result_scan and not (name and qualifiers):
        raise errors.compilation("002141", "42601", f"Unknown user-defined table function {function.name.upper()}")
    database = name and access.container(session, (name, None))
    args = list(function.iter_expressions())
    named = {arg.this.name.lower(): evaluate(session, arg.expression) for arg in args if isinstance(arg, exp.Kwarg)}
    plain = [evaluate(session, arg) for arg in args if not isinstance(arg, exp.Kwarg)]
    session.call.needs_compute = True
    return results.as_query(handler(session, database, *plain, **named))


def name_columns(tree):
    """Snowflake names a bare expression after its text."""
    for select in list(tree.find_all(exp.Select)):
        for each in list(select.expressions):
            if not isinstance(each, (exp.Alias, exp.Column, exp.Star)) and not each.is_star:
                name = exp.to_identifier(
                    each.sql("snowflake", unsupported_level=ErrorLevel.IGNORE).upper(), quoted=True
                )
                holder = each.replace(exp.Alias(alias=name))
                holder.set("this", each)


def mark_aliases(tree):
    """Finds the columns that mean an earlier item of the same SELECT."""
    for select in tree.find_all(exp.Select):
        names = set()
        for each in [*select.expressions, *filter(None, map(select.args.get, ("where", "having", "qualify", "order")))]:
            for column in each.find_all(exp.Column):
                if not column.table and column.name in names:
                    column.meta["is_alias"] = True
            names.add(each.alias)


def translate(session, tree, target=None):
    """`target` is the DuckDB table that a DML statement writes."""
    tree = exp.Paren(this=tree)
    mark_aliases(tree)
    name_columns(tree)
    for rewrite in hooks.REWRITES:
        tree = tree.transform(rewrite, session, copy=False)
    sources = []
    for node in list(tree.find_all(exp.Anonymous, bfs=False)):
        if node.root() is tree and node.meta.get("user_function"):
            call = node.parent if isinstance(node.parent, exp.Dot) and node.arg_key == "expression" else node
            source = f"__SOURCE_{len(sources)}__"
            sources.append(READERS["FUNCTION"](session, call))
            if isinstance(call.parent, exp.TableFromRows):
                kept = {key: call.parent.args.get(key) for key in ("alias", "joins")}
                call.parent.replace(exp.Table(this=exp.Var(this=source), **kept))
            else:
                call.replace(exp.Var(this=source))

    def hold(node, sql, name):
        alias = node.args.get("alias") or exp.TableAlias(this=exp.to_identifier(name, quoted=True))
        kept = {key: node.args.get(key) for key in ("joins", "pivots", "sample", "laterals")}
        node.replace(exp.Table(this=exp.to_identifier(f"__SOURCE_{len(sources)}__"), alias=alias, **kept))
        sources.append(sql)

    for node in list(tree.find_all(exp.Table, exp.TableFromRows, bfs=False)):
        if node.root() is not tree:
            continue
        if isinstance(node, exp.TableFromRows):
            if sql := called(session, node):
                hold(node, sql, f"_{len(sources)}")
        elif isinstance(node.this, (exp.Identifier, exp.DynamicIdentifier)) and not is_cte(node):
            hold(node, target if node.meta.get("is_target") else source_of(session, node), path_of(node)[-1])
    for node in reversed(list(tree.walk(bfs=False))):
        if isinstance(node, exp.Identifier) and not node.name.startswith("__SOURCE_"):
            if not (isinstance(node.parent, exp.PropertyEQ) and node.arg_key == "this"):
                node.args.update(this=text.cased(node.name), quoted=True)
        elif isinstance(node, exp.Column):
            node.set("db", None)
            node.set("catalog", None)
            if isinstance(node.this, exp.Var):
                node.replace(node.this)
        elif isinstance(node, exp.Parameter) and node.name.isdigit():
            node.replace(exp.Var(this=f"#{node.name}"))
        elif node is not tree:
            holder = node.replace(exp.Null())
            holder.replace(functions.translate(node, session, isinstance(holder.parent, exp.Window)))
    for borrowed in BORROWED:
        tree = tree.transform(borrowed, copy=False)
    sql = tree.this.sql("duckdb", copy=False, unsupported_level=ErrorLevel.IGNORE)
    return re.sub(r"__SOURCE_(\d+)__", lambda match: sources[int(match[1])], sql)


def query(session, sql):
    tree = dialect.parse(sql)
    if not isinstance(tree, exp.Query):
        raise errors.syntax(sql, len(sql) - len(sql.lstrip()))
    return translate(session, tree), tree


@hooks.statement(r"(?:select|call) system\$wait\s*\(\s*(\d+)\s*\)")
def wait(call, match):
    for _ in range(int(match[1]) * 20):
        call.session.account.lock.release()
        time.sleep(0.05)
        call.session.account.lock.acquire()
        call.check()
    return results.table_of("SYSTEM$WAIT", [[f"waited {match[1]} seconds"]])


@hooks.statement(r"(?:select|with)\b.*|\(.*")
def select(call, _):
    sql, tree = query(call.session, call.text)
    if call.needs_compute or tree.find(exp.Generator):
        call.use_warehouse()
    return call.session.duck(sql, is_slow=True)


@hooks.table_function("RESULT_SCAN")
def result_scan(session, _, query_id):
    for each in session.account.log:
        if each.query_id == query_id and each.result and each.user == session.user.name:
            return each.result
    raise errors.SnowflakeError("000709", "02000", f"Statement {query_id} not found")
