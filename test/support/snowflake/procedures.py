"""Procedures. A small part of Snowflake Scripting runs. A handler in another language does not."""

import numbers
import re

from . import access, errors, hooks, objects, text
from .results import table_of

HEAD = re.compile(
    r"\s*(?P<copy>copy\s+grants\s+)?returns\s+\w+\s+(?:language\s+(?P<language>\w+)\s)?(?P<settings>.*?)"
    rf"(?:execute\s+as\s+(?P<rights>owner|caller)\s+)?\bas\s+(?:(?P<quoted>{text.STRING})|(?P<bare>(?:declare|begin)\s.*))",
    re.I | re.S,
)
BLOCK = re.compile(
    r"\s*(?:declare\s(?P<variables>.*?))?\bbegin\s(?P<steps>.*?)(?:\bexception\s+when\s+other\s+then\s(?P<handler>.*))?\bend\s*;?\s*",
    re.I | re.S,
)
DECLARATION = re.compile(r"\s*(\w+)\b\s*(\w*?)(?:\s*(?:\bdefault\s|:=)\s*(.*))?\s*", re.I | re.S)
NUMBERS = ("INT", "INTEGER", "NUMBER")


def declared(source):
    """Its name, its type and its default."""
    if not (match := DECLARATION.fullmatch(source)):
        raise errors.syntax(source, 0)
    return match[1].upper(), match[2].upper(), match[3]


@hooks.statement(rf"{objects.CREATE}procedure {objects.NAMED}\s*\((?P<args>[^)]*)\)(?P<rest>.*)")
def create_procedure(call, match):
    """With OR REPLACE, one that has other argument types is an overload. Overloads share their grants here."""
    session = call.session
    if not (head := HEAD.fullmatch(match["rest"])):
        raise errors.unexpected(call.text, match["rest"])
    props = objects.settings(call, "PROCEDURE", head["settings"])
    language, body = (head["language"] or "sql").upper(), head["bare"] or text.string(head["quoted"])
    if language == "PYTHON":
        compile(body, match["name"], "exec")
        access.require(session, access.find(session, "INTEGRATION", props["EXTERNAL_ACCESS_INTEGRATIONS"]), "USAGE")
        access.require(session, access.find(session, "SECRET", props["SECRETS"].partition("=")[2]), "READ")
    elif language == "SQL" and not BLOCK.fullmatch(text.without_comments(body)):
        raise errors.syntax(body, 0)
    args = [declared(arg) for arg in text.split(match["args"]) if arg]
    own = {"args": args, "body": body, "language": language, "as_owner": (head["rights"] or "owner").lower() == "owner"}
    if not (made := objects.prepare(session, "PROCEDURE", match)):
        return objects.exists(match)
    old = made.parent.child("PROCEDURE", made.name)
    made.props["overloads"] = (old.props["overloads"] if old else {}) | {tuple(kind for _, kind, _ in args): own}
    if head["copy"] and old:
        made.grants = dict(old.grants)
    return objects.publish(session, made)


def filled(sql, variables, is_expression):
    """An expression names a variable bare. A statement needs a colon before it."""

    def fill(match):
        name = (match[2] or "").upper()
        if name not in variables or not (match[1] or is_expression):
            return match[0]
        value = variables[name]
        return "NULL" if value is None else str(value) if isinstance(value, numbers.Number) else text.literal(str(value))

    return re.sub(rf"{text.STRING}|((?<![\w:]):|)\b([A-Za-z_]\w*)", fill, sql, flags=re.S)


def value_of(session, expression, variables):
    return expression and session.run(f"select {filled(expression, variables, True)}").rows[0][0]


def pieces(source):
    cuts = [-1, *(match.start() for match in re.finditer(";", text.masked(source)))]
    return [source[start + 1 : end].strip() for start, end in zip(cuts, cuts[1:])]


def run_block(session, body, variables):
    """An error that no handler ends is wrapped, and the statement's own stays in the query history."""
    body = text.without_comments(body)
    block = BLOCK.fullmatch(body)
    for name, _, default in map(declared, pieces(block["variables"] or "")):
        variables[name] = value_of(session, default, variables)
    try:
        return run_steps(session, block["steps"], variables)
    except errors.SnowflakeError as error:
        handler = block["handler"] or "raise;"
        result = run_steps(session, re.sub(r"(?i)\braise\s*;", "", handler), variables)
        if pieces(handler)[-1].lower() != "raise":
            return result
        where = errors.place(body, block.start("steps"))
        raise errors.SnowflakeError(error.code, error.state, f"Uncaught exception of type 'STATEMENT_ERROR' on {where} : {error.message}")


def run_steps(session, steps, variables):
    is_skipping = False
    for step in pieces(steps):
        if branch := re.fullmatch(r"if\s*(\(.*?\))\s+then\s+(.*)", step, re.I | re.S):
            is_skipping, step = not value_of(session, branch[1], variables), branch[2]
        if re.fullmatch(r"end\s+if", step, re.I):
            is_skipping = False
        elif is_skipping:
            continue
        elif result := re.fullmatch(r"return\s+(.*)", step, re.I | re.S):
            return value_of(session, result[1], variables)
        elif re.match(r"(?i)let\s|\w+\s*:=", step):
            name, _, value = declared(re.sub(r"(?i)^let\s", "", step))
            variables[name] = value_of(session, value, variables)
        elif into := re.fullmatch(r"((?:call|select)\s.*?)\sinto\s+:(\w+)(.*)", step, re.I | re.S):
            variables[into[2].upper()] = session.run(filled(into[1] + into[3], variables, False)).rows[0][0]
        elif dynamic := re.fullmatch(r"execute\s+immediate\s(.*)", step, re.I | re.S):
            session.run(value_of(session, dynamic[1], variables))
        else:
            sql = filled(step, variables, False)
            session.run(re.sub(rf"(?i)\bidentifier\(({text.STRING})\)", lambda match: text.string(match[1]), sql))


def bind(overload, given):
    """Each argument's expression, by position or by name. None if they do not fit."""
    args = overload["args"]
    sources = {name: default for name, _, default in args}
    for at, arg in enumerate(given):
        named = re.fullmatch(r"(\w+)\s*=>(.*)", arg, re.S)
        name = named[1].upper() if named else at < len(args) and args[at][0]
        if name not in sources:
            return None
        sources[name] = named[2].strip() if named else arg
    return None if None in sources.values() else sources


@hooks.statement(r"call (?!system\$)(?P<name>{name})\s*\((?P<args>.*)\)")
def call_procedure(call, match):
    session = call.session
    found = access.find(session, "PROCEDURE", match["name"], if_exists=True)
    if not found:
        raise errors.compilation("002140", "42601", f"Unknown function {match['name'].upper()}")
    access.require(session, found, "USAGE")
    given = [arg for arg in text.split(match["args"]) if arg]
    fitting = [(each, sources) for each in found.props["overloads"].values() if (sources := bind(each, given)) is not None]
    if not fitting:
        raise errors.compilation("001044", "42P13", f"Invalid argument types for function '{found.name}'")
    overload, sources = max(fitting, key=lambda fit: sum((kind in NUMBERS) == fit[1][name].isdigit() for name, kind, _ in fit[0]["args"]))
    if overload["language"] != "SQL":
        raise errors.unsupported(f"{overload['language']} handlers in the mock")
    call.use_warehouse()
    variables = {name: value_of(session, source, {}) for name, source in sources.items()}
    # Whatever an owner's rights procedure calls behaves as one too.
    inside = session
    if overload["as_owner"] or getattr(session, "is_in_owners_procedure", False):
        inside = session.acting_as(found.owner, found.parent)
        inside.is_in_owners_procedure = True
    return table_of(found.name, [[run_block(inside, overload["body"], variables)]])


@hooks.statement(rf"{objects.CREATE}(?P<kind>secret) {objects.NAMED}(?P<rest>.*)")
@hooks.statement(r"create (?P<replace>or (?:replace|alter) )?(?P<kind>network rule) (?P<name>{name})(?P<rest>.*)")
@hooks.statement(rf"{objects.CREATE}(?P<kind>external access integration) (?P<name>{{name}})(?P<rest>.*)")
def create_external_access(call, match):
    """Stored and granted on. Nothing here reaches a network."""
    kind = match["kind"].upper().removeprefix("EXTERNAL ACCESS ")
    return objects.create(call.session, kind, match, **objects.settings(call, kind, match["rest"]))
