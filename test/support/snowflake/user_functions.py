"""User-defined functions. A call of a SQL one is replaced by its body. One in another language is only stored."""

import re

from sqlglot import exp

from . import access, dialect, errors, hooks, objects, queries, text
from .listings import visible
from .results import table_of, type_name

HEAD = re.compile(
    r"\s*(?:copy\s+grants\s+)?returns\s+(?P<returns>\w+\s*(?:\((?:[^()]|\([^()]*\))*\))?)(?P<options>.*?)"
    rf"\bas\s+(?P<body>{text.STRING})\s*",
    re.I | re.S,
)


def type_of(session, source):
    sql = queries.translate(session, dialect.parse(f"select null::{source} as x"))
    return type_name(queries.describe(session, sql)[0][1])


def signature(overload):
    return [re.sub(r"\(.*", "", kind) for _, kind in overload["args"]]


@hooks.statement(
    rf"{objects.CREATE}(?:temp |temporary )?(?P<secure>secure )?function {objects.NAMED}\s*"
    r"\((?P<args>(?:[^()]|\([^()]*\))*)\)(?P<rest>.*)"
)
def create_function(call, match):
    session = call.session
    if not (head := HEAD.fullmatch(match["rest"])):
        raise errors.unexpected(call.text, match["rest"])
    language = re.search(r"\blanguage\s+(\w+)", head["options"], re.I)
    args = [each.split(None, 1) for each in text.split(match["args"]) if each]
    overload = {
        "args": [(text.parts(name)[0], type_of(session, kind)) for name, kind in args],
        "returns": head["returns"].strip().upper(),
        "language": language[1].upper() if language else "SQL",
        "body": text.string(head["body"]),
        "is_secure": bool(match["secure"]),
    }
    path = access.path_of(session, "FUNCTION", match["name"])
    parent = access.container(session, path)
    old = parent.child("FUNCTION", path[-1])
    others = [each for each in (old.props["overloads"] if old else []) if signature(each) != signature(overload)]
    is_new = not old or len(others) == len(old.props["overloads"])
    if not (made := objects.prepare(session, "FUNCTION", Replacing(match) if is_new else match)):
        return objects.exists(match)
    made.props["overloads"] = [*others, overload]
    # The body is checked now, in the function's own schema.
    if overload["language"] == "SQL":
        body = expanded(overload, [exp.Null() for _ in args])
        queries.describe(session, queries.translate(session.acting_as(session.role, parent), as_query(overload, body)))
    return objects.publish(session, made)


class Replacing:
    """A new overload takes the place of the one object that holds them all."""

    def __init__(self, match):
        self.groupdict = lambda: {"name": match["name"], "replace": "or replace"}


def is_table(overload):
    return overload["returns"].startswith("TABLE")


def as_query(overload, body):
    return body if is_table(overload) else exp.select(exp.alias_(body, "RESULT", quoted=True))


def expanded(overload, values):
    source = overload["body"].strip().rstrip(";")
    if is_table(overload):
        names = [each.split()[0] for each in text.split(overload["returns"].partition("(")[2][:-1])]
        tree = dialect.parse(f"select * from ({source}\n) as t ({', '.join(names)})")
    else:
        tree = dialect.parse(f"select cast(({source}\n) as {overload['returns']})")
    given = {name: exp.cast(value, kind, dialect="snowflake") for (name, kind), value in zip(overload["args"], values)}
    for column in list(tree.find_all(exp.Column)):
        if not column.table and column.name in given:
            column.replace(given[column.name].copy())
    return tree if is_table(overload) else tree.selects[0]


def find(session, path):
    """A view or a function has no search path."""
    places = [path] if len(path) > 1 or session.is_in_body else [path, ("PUBLIC", *path)]
    for place in places:
        try:
            found = access.find(session, "FUNCTION", place, if_exists=True)
        except errors.SnowflakeError:
            found = None
        if found:
            return found
    if len(path) == 1:
        raise errors.compilation("002140", "42601", f"Unknown function {path[0]}")
    raise errors.compilation("002141", "42601", f"Unknown user-defined function {text.shown(*path)}")


def inline(session, node):
    """DuckDB's SQL for a call. The arguments are the caller's, and the body's names are the owner's."""
    function = node.expression if isinstance(node, exp.Dot) else node
    qualifiers = text.parts(node.this.sql("snowflake")) if function is not node else ()
    found = find(session, (*qualifiers, function.meta["user_function"]))
    values = function.expressions
    overload = next((each for each in found.props["overloads"] if len(each["args"]) == len(values)), None)
    if not overload:
        raise errors.compilation("001044", "42P13", f"Invalid argument types for function '{found.name}'")
    if overload["language"] != "SQL":
        # It stands for any result that depends on the function's code.
        return f"({len(overload['body'])})"
    marks = [exp.Var(this=f"__ARGUMENT_{found.id}_{at}__") for at in range(len(values))]
    sql = queries.translate(session.acting_as(found.owner, found.parent), expanded(overload, marks))
    for mark, value in zip(marks, values):
        sql = sql.replace(mark.name, f"({queries.translate(session, value.copy())})")
    return f"({sql})"


queries.READERS["FUNCTION"] = inline


@hooks.system_view("INFORMATION_SCHEMA.FUNCTIONS")
def functions(session, database):
    def row(found, each):
        args = ", ".join(f"{name} {kind}" for (name, _), kind in zip(each["args"], signature(each)))
        is_hidden = each["is_secure"] and not access.has(session, found, "OWNERSHIP")
        return (*found.path, f"({args})", each["returns"], each["language"], None if is_hidden else each["body"])

    header = """FUNCTION_CATALOG, FUNCTION_SCHEMA, FUNCTION_NAME, ARGUMENT_SIGNATURE, DATA_TYPE, FUNCTION_LANGUAGE,
        FUNCTION_DEFINITION"""
    found = visible(session, database, "FUNCTION")
    return table_of(header, [row(one, each) for one in found for each in one.props["overloads"]])
