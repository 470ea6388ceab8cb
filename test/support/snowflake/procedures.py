"""Procedures. A small part of Snowflake Scripting runs. A Python handler is only compiled."""

import re

from . import access, errors, hooks, objects, text
from .results import table_of

HEAD = re.compile(
    r"\s*(?P<copy>copy\s+grants\s+)?returns\s+\w+\s+language\s+(?P<language>sql|python)\s(?P<settings>.*?)"
    r"(?:execute\s+as\s+(?P<rights>owner|caller)\s+)?as\s+\$\$(?P<body>.*)\$\$",
    re.I | re.S,
)
BLOCK = re.compile(r"\s*(?:declare\s(?P<variables>.*?))?\bbegin\s(?P<steps>.*)\bend\s*;?\s*", re.I | re.S)
DECLARATION = re.compile(r"\s*(\w+)\s+\w+(?:\s+default\s+(.*))?\s*", re.I | re.S)


def declared(source):
    if not (match := DECLARATION.fullmatch(source)):
        raise errors.syntax(source, 0)
    return match[1].upper(), match[2]


@hooks.statement(rf"{objects.CREATE}procedure {objects.NAMED}\s*\((?P<args>[^)]*)\)(?P<rest>.*)")
def create_procedure(call, match):
    session = call.session
    if not (head := HEAD.fullmatch(match["rest"])):
        raise errors.unexpected(call.text, match["rest"])
    props = objects.settings(call, "PROCEDURE", head["settings"])
    if is_python := head["language"].upper() == "PYTHON":
        compile(head["body"], match["name"], "exec")
        access.require(session, access.find(session, "INTEGRATION", props["EXTERNAL_ACCESS_INTEGRATIONS"]), "USAGE")
        access.require(session, access.find(session, "SECRET", props["SECRETS"].partition("=")[2]), "READ")
    elif not BLOCK.fullmatch(head["body"]):
        raise errors.syntax(head["body"], 0)
    args = [declared(arg) for arg in text.split(match["args"]) if arg]
    as_owner = (head["rights"] or "owner").lower() == "owner"
    if not (made := objects.prepare(session, "PROCEDURE", match, args=args, body=head["body"], as_owner=as_owner, is_python=is_python)):
        return objects.exists(match)
    if head["copy"] and (old := made.parent.child("PROCEDURE", made.name)):
        made.grants = dict(old.grants)
    return objects.publish(session, made)


def filled(sql, variables, is_expression):
    """An expression names a variable bare. A statement needs a colon before it."""

    def fill(match):
        name = (match[2] or "").upper()
        if name not in variables or not (match[1] or is_expression):
            return match[0]
        value = variables[name]
        return "NULL" if value is None else text.literal(value) if isinstance(value, str) else str(value)

    return re.sub(rf"{text.STRING}|(:?)\b([A-Za-z_]\w*)", fill, sql, flags=re.S)


def value_of(session, expression, variables):
    return expression and session.run(f"select {filled(expression, variables, True)}").rows[0][0]


def pieces(source):
    cuts = [-1, *(match.start() for match in re.finditer(";", text.masked(source)))]
    return [source[start + 1 : end].strip() for start, end in zip(cuts, cuts[1:])]


def run_block(session, body, variables):
    block = BLOCK.fullmatch(body)
    for name, default in map(declared, pieces(block["variables"] or "")):
        variables[name] = value_of(session, default, variables)
    is_skipping = False
    for step in pieces(block["steps"]):
        if branch := re.fullmatch(r"if\s*(\(.*?\))\s+then\s+(.*)", step, re.I | re.S):
            is_skipping, step = not value_of(session, branch[1], variables), branch[2]
        if re.fullmatch(r"end\s+if", step, re.I):
            is_skipping = False
        elif is_skipping:
            continue
        elif result := re.fullmatch(r"return\s+(.*)", step, re.I | re.S):
            return value_of(session, result[1], variables)
        elif into := re.fullmatch(r"(call\s.*)\sinto\s+:(\w+)", step, re.I | re.S):
            variables[into[2].upper()] = session.run(filled(into[1], variables, False)).rows[0][0]
        else:
            sql = filled(step, variables, False)
            session.run(re.sub(rf"(?i)\bidentifier\(({text.STRING})\)", lambda match: text.string(match[1]), sql))


@hooks.statement(r"call (?!system\$)(?P<name>{name})\s*\((?P<args>.*)\)")
def call_procedure(call, match):
    session = call.session
    found = access.find(session, "PROCEDURE", match["name"], if_exists=True)
    if not found:
        raise errors.compilation("002140", "42601", f"Unknown function {match['name'].upper()}")
    access.require(session, found, "USAGE")
    if found.props["is_python"]:
        raise errors.unsupported("Python handlers in the mock")
    given, args = [arg for arg in text.split(match["args"]) if arg], found.props["args"]
    sources = given + [default for _, default in args[len(given) :]]
    if len(given) > len(args) or None in sources:
        raise errors.compilation("001044", "42P13", f"Invalid argument types for function '{found.name}'")
    call.use_warehouse()
    variables = {name: value_of(session, source, {}) for (name, _), source in zip(args, sources)}
    inside = session.acting_as(found.owner, found.parent) if found.props["as_owner"] else session
    return table_of(found.name, [[run_block(inside, found.props["body"], variables)]])


@hooks.statement(rf"{objects.CREATE}(?P<kind>secret) {objects.NAMED}(?P<rest>.*)")
@hooks.statement(r"create (?P<replace>or (?:replace|alter) )?(?P<kind>network rule) (?P<name>{name})(?P<rest>.*)")
@hooks.statement(rf"{objects.CREATE}(?P<kind>external access integration) (?P<name>{{name}})(?P<rest>.*)")
def create_external_access(call, match):
    """Stored and granted on. Nothing here reaches a network."""
    kind = match["kind"].upper().removeprefix("EXTERNAL ACCESS ")
    return objects.create(call.session, kind, match, **objects.settings(call, kind, match["rest"]))
