"""CREATE, ALTER and DROP, as far as they are the same for every kind of object."""

import base64
import re

from cryptography.hazmat.primitives.serialization import load_der_public_key

from . import access, catalog, errors, hooks, text
from .catalog import Object, kind_of
from .results import status

ANY_KIND = catalog.pattern((*catalog.IN_ACCOUNT, "SCHEMA", *catalog.IN_SCHEMA))
CREATE = r"create (?P<replace>or replace )?"
NAMED = r"(?P<if_new>if not exists )?(?P<name>{name})"
TARGET = rf"(?P<kind>{ANY_KIND}) (?P<if_exists>if exists )?(?P<name>{{name}})"
STORAGE = "COMMENT DATA_RETENTION_TIME_IN_DAYS MAX_DATA_EXTENSION_TIME_IN_DAYS DEFAULT_DDL_COLLATION"
TIMEOUTS = "STATEMENT_TIMEOUT_IN_SECONDS STATEMENT_QUEUED_TIMEOUT_IN_SECONDS"
PROPERTIES = {
    "DATABASE": STORAGE,
    "SCHEMA": STORAGE,
    "TABLE": f"{STORAGE} CHANGE_TRACKING ENABLE_SCHEMA_EVOLUTION",
    "ROLE": "COMMENT",
    "USER": f"""COMMENT TYPE LOGIN_NAME DISPLAY_NAME EMAIL PASSWORD DISABLED DEFAULT_ROLE DEFAULT_WAREHOUSE {TIMEOUTS}
        DEFAULT_NAMESPACE DEFAULT_SECONDARY_ROLES RSA_PUBLIC_KEY RSA_PUBLIC_KEY_2 QUERY_TAG TIMEZONE NETWORK_POLICY
        ABORT_DETACHED_QUERY""",
    "WAREHOUSE": f"""COMMENT WAREHOUSE_SIZE WAREHOUSE_TYPE AUTO_SUSPEND AUTO_RESUME INITIALLY_SUSPENDED {TIMEOUTS}
        RESOURCE_MONITOR MIN_CLUSTER_COUNT MAX_CLUSTER_COUNT SCALING_POLICY ENABLE_QUERY_ACCELERATION GENERATION
        RESOURCE_CONSTRAINT MAX_CONCURRENCY_LEVEL""",
    "RESOURCE MONITOR": "CREDIT_QUOTA FREQUENCY START_TIMESTAMP END_TIMESTAMP NOTIFY_USERS",
}
TRIGGERS = re.compile(r"\btriggers(\s+on\s+\d+\s+percent\s+do\s+(suspend_immediate|suspend|notify))+", re.I)


def prepare(session, kind, match, is_temporary=False, **props):
    """A new object that `publish` puts in place, or None when IF NOT EXISTS finds one."""
    options = match.groupdict()
    if options.get("replace") and options.get("if_new"):
        raise errors.compilation("001003", "42000", "options IF NOT EXISTS and OR REPLACE are incompatible.")
    path = access.path_of(session, kind, options["name"])
    parent = access.container(session, path)
    if not is_temporary:
        access.require(session, parent, f"CREATE {kind}")
    old = session.temporary.get(path) if is_temporary else parent.child(kind, path[-1])
    if old and options.get("if_new"):
        return None
    if old and not options.get("replace"):
        raise errors.compilation("002002", "42710", f"Object '{old.full_name}' already exists.")
    if old and old.kind != kind:
        raise errors.compilation(
            "001998", "42710", f"Object '{old.name}' already exists as {old.kind.replace(' ', '_')}"
        )
    if old:
        access.require(session, old, "OWNERSHIP")
    made = Object(kind, path[-1], parent, session.role, **props)
    session.call.effects.append(lambda when: setattr(made, "created", when))
    made.is_temporary, made.is_transient = is_temporary, parent.is_transient
    # A schema's future grants for a kind of object hide the database's.
    futures = ({(p, role): made.created for k, p, role in each.future if k == kind} for each in parent.lineage)
    made.grants = next(filter(None, futures), {})
    for privilege, role in list(made.grants):
        if privilege == "OWNERSHIP":
            made.owner = role
            del made.grants[privilege, role]
    return made


def publish(session, made):
    if made.is_temporary:
        session.temporary[made.path] = made
    else:
        made.attach()
    return status(f"{made.kind.capitalize()} {made.name} successfully created.")


def exists(match):
    return status(f"{text.parts(match['name'])[-1]} already exists, statement succeeded.")


def create(session, kind, match, **props):
    """The match has the groups of CREATE and NAMED."""
    made = prepare(session, kind, match, **props)
    return publish(session, made) if made else exists(match)


def settings(call, kind, sql):
    props, rest = text.properties(TRIGGERS.sub("", sql) if kind == "RESOURCE MONITOR" else sql)
    if rest and rest.upper() != "WITH":
        raise errors.unexpected(call.text, rest)
    for name, value in props.items():
        if kind in PROPERTIES and name not in PROPERTIES[kind].split():
            raise errors.compilation("001420", "22023", f"invalid property '{name}' for '{kind}'")
        if name == "RESOURCE_MONITOR":
            access.find(call.session, "RESOURCE MONITOR", value)
        if name.startswith("RSA_PUBLIC_KEY"):
            try:
                load_der_public_key(base64.b64decode(value))
            except ValueError:
                message = (
                    "SQL execution error:\nNew public key rejected by current policy. Reason: 'Invalid Public key'"
                )
                raise errors.SnowflakeError("003065", "42601", message) from None
    return props


def check_retention(target, props):
    days = int(props.get("DATA_RETENTION_TIME_IN_DAYS", 0))
    if days > (1 if target.is_transient or target.is_temporary else 90):
        raise errors.compilation(
            "001008", "22023", f"invalid value [{days}] for parameter 'DATA_RETENTION_TIME_IN_DAYS'"
        )


@hooks.statement(
    rf"{CREATE}(?P<transient>transient )?(?P<kind>database|schema|role|user|warehouse|resource monitor) {NAMED}(?P<rest>.*)"
)
def create_plain(call, match):
    session, kind = call.session, kind_of(match["kind"])
    if re.match(r"\s*clone\b", match["rest"], re.I):
        raise errors.unsupported(f"{kind} CLONE in the mock")
    rest = re.sub(r"(?i)\bwith\s+managed\s+access\b", "", match["rest"])
    if not (made := prepare(session, kind, match, **settings(call, kind, rest))):
        return exists(match)
    made.is_transient |= bool(match["transient"])
    check_retention(made, made.props)
    # Creating one of these also starts using it.
    if kind == "DATABASE":
        Object("SCHEMA", "PUBLIC", made, made.owner).attach().is_transient = made.is_transient
        session.database, session.schema = made.name, "PUBLIC"
    elif kind == "SCHEMA":
        session.database, session.schema = made.path
    elif kind == "WAREHOUSE":
        session.warehouse = made.name
    return publish(session, made)


def owned(session, match):
    kind = kind_of(match["kind"])
    found = access.find(session, kind, match["name"], if_exists=bool(match["if_exists"]))
    if found and found.kind != kind and (kind, found.kind) != ("TABLE", "DYNAMIC TABLE"):
        raise errors.compilation(
            "002203", "42601", f"Object found is of type '{found.kind}', not specified type '{kind}'."
        )
    if found:
        access.require(session, found, "OWNERSHIP")
    return found


def remove(session, found):
    if found.is_temporary:
        del session.temporary[found.path]
    else:
        found.detach()


@hooks.statement(rf"drop {TARGET}(?:\s*\([^)]*\))?(?: (?:cascade|restrict))?")
def drop(call, match):
    session = call.session
    if not (found := owned(session, match)):
        return status(f"Drop statement executed successfully ({text.parts(match['name'])[-1]} already dropped).")
    remove(session, found)
    if found.kind == "ROLE":
        for each in [session.account, *session.account.below()]:
            each.owner = session.role if each.owner == found.name else each.owner
            each.grants = {key: when for key, when in each.grants.items() if key[-1] != found.name}
            each.future = {key: when for key, when in each.future.items() if key[-1] != found.name}
            each.props.get("roles", {}).pop(found.name, None)
    return status(f"{found.name} successfully dropped.")


@hooks.statement(rf"alter {TARGET} rename to (?P<new>{{name}})")
def rename(call, match):
    session = call.session
    if found := owned(session, match):
        path = access.path_of(session, found.kind, match["new"])
        parent = access.container(session, path)
        if parent is not found.parent:
            access.require(session, parent, f"CREATE {found.kind}")
        if parent.child(found.kind, path[-1]):
            raise errors.compilation("002002", "42710", f"Object '{text.shown(*path)}' already exists.")
        remove(session, found)
        found.parent, found.name = parent, path[-1]
        publish(session, found)
    return status()


@hooks.statement(rf"alter {TARGET} swap with (?P<other>{{name}})")
def swap(call, match):
    if one := owned(call.session, match):
        other = access.find(call.session, one.kind, match["other"])
        access.require(call.session, other, "OWNERSHIP")
        if one.is_temporary != other.is_temporary or one.kind != other.kind:
            raise errors.unsupported("swapping objects of different kinds")
        one.name, one.parent, other.name, other.parent = other.name, other.parent, one.name, one.parent
        for each in (one, other):
            publish(call.session, each)
    return status()


@hooks.statement(rf"alter {TARGET} (?:set (?P<set>\w+\s*=.*)|unset (?P<unset>\w+(?:\s*,\s*\w+)*))")
def alter(call, match):
    if found := owned(call.session, match):
        props = settings(call, found.kind, match["set"] or "")
        check_retention(found, props)
        found.props |= props
        for name in text.parts(match["unset"] or ""):
            found.props.pop(name, None)
    return status()


@hooks.statement(r"alter warehouse (?P<name>{name}) (?:suspend|resume(?: if suspended)?)")
def operate_warehouse(call, match):
    access.require(call.session, access.find(call.session, "WAREHOUSE", match["name"]), "OPERATE")
    return status()


@hooks.statement(
    rf"comment (?P<if_exists>if exists )?on (?P<kind>{ANY_KIND}) (?P<name>{{name}}) is (?P<text>{{string}})"
)
def comment(call, match):
    if found := owned(call.session, match):
        found.props["COMMENT"] = text.string(match["text"])
    return status()
