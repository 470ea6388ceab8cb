"""USE, and the session's parameters."""

import pytz

from . import access, errors, hooks, text
from .results import status, table_of
from .session import DEFAULTS

OTHERS = ("AUTOCOMMIT", "LOCK_TIMEOUT", "USE_CACHED_RESULT", "WEEK_START", "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS")


@hooks.statement(r"use secondary roles (all|none)")
def secondary_roles(call, match):
    call.session.has_secondary_roles = match[1].upper() == "ALL"
    return status()


@hooks.statement(r"use (?:(role|warehouse|database|schema) )?({name})")
def use(call, match):
    session, path = call.session, text.parts(match[2])
    kind = (match[1] or ("schema" if len(path) == 2 else "database")).upper()
    try:
        found = access.find(session, kind, path)
    except errors.SnowflakeError:
        raise errors.no_such_object() from None
    if kind == "ROLE":
        if found.name not in access.roles_of(session.user):
            message = f"Requested role '{found.name}' is not assigned to the executing user.  Specify another role to activate."
            raise errors.SnowflakeError("003013", "42501", f"SQL access control error:\n{message}")
        session.role = found.name
    elif not access.has(session, found, "USAGE"):
        raise errors.no_such_object()
    elif kind == "WAREHOUSE":
        session.warehouse = found.name
    else:
        session.database, session.schema = (*found.path, "PUBLIC")[:2]
    return status()


@hooks.statement(r"alter session set (.*)")
def set_parameters(call, match):
    values, rest = text.properties(match[1])
    if rest:
        raise errors.unexpected(call.text, rest)
    for name, value in values.items():
        if name not in DEFAULTS and name not in OTHERS:
            raise errors.compilation("001006", "22023", f"invalid parameter '{name}'")
        is_valid = {
            "TIMEZONE": value in pytz.all_timezones_set,
            "QUERY_TAG": len(value) <= 2000,
            "STATEMENT_TIMEOUT_IN_SECONDS": value.isdigit() and int(value) <= 604800,
        }
        if not is_valid.get(name, True):
            raise errors.compilation("001008", "22023", f"invalid value [{value}] for parameter '{name}'")
    call.session.parameters |= values
    return status()


@hooks.statement(r"alter session unset (.*)")
def unset_parameters(call, match):
    call.session.parameters |= {name: DEFAULTS.get(name) for name in text.parts(match[1])}
    return status()


@hooks.statement(r"show parameters(?: like ({string}))?(?: (?:in|for) session)?")
def show_parameters(call, match):
    values, pattern = call.session.parameters, text.string(match[1] or "'%'")
    rows = [
        (name, values[name], default, "" if values[name] == default else "SESSION", "", "STRING")
        for name, default in sorted(DEFAULTS.items())
        if text.is_like(name, pattern)
    ]
    return table_of("key, value, default, level, description, type", rows)
