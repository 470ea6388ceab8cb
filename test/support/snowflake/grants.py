"""GRANT, REVOKE and the listings of what was granted."""

from . import access, catalog, errors, hooks, text
from .catalog import kind_of, now
from .objects import ANY_KIND
from .results import status, table_of
from .wire import fingerprint

PLURALS = {f"{kind}S".replace("YS", "IES"): kind for kind in ("SCHEMA", *catalog.IN_SCHEMA)}
PRIVILEGES = {
    "DATABASE": ["USAGE", "MONITOR", "MODIFY", "CREATE SCHEMA", "CREATE DATABASE ROLE"],
    "SCHEMA": ["USAGE", "MONITOR", "MODIFY", *(f"CREATE {kind}" for kind in catalog.IN_SCHEMA)],
    "TABLE": ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE", "REFERENCES", "EVOLVE SCHEMA"],
    "VIEW": ["SELECT", "REFERENCES"],
    "MATERIALIZED VIEW": ["SELECT", "REFERENCES"],
    "DYNAMIC TABLE": ["SELECT", "OPERATE", "MONITOR"],
    "STREAM": ["SELECT"],
    "TASK": ["MONITOR", "OPERATE"],
    "PROCEDURE": ["USAGE"],
    "WAREHOUSE": ["USAGE", "OPERATE", "MONITOR", "MODIFY"],
    "RESOURCE MONITOR": ["MONITOR", "MODIFY"],
}
GRANT = r"(?P<verb>grant|revoke) "
TO = r" (?:to|from) (?:role )?(?P<role>{name})(?P<option> with grant option| (?:copy|revoke) current grants| cascade| restrict)?"
HEADER = "created_on timestamptz, privilege, granted_on, name, granted_to, grantee_name, grant_option, granted_by"


def require_authority(session, target):
    if not access.manages_grants(session):
        access.require(session, target, "OWNERSHIP")


def record(match, entries, key):
    if match["verb"].upper() == "GRANT":
        entries.setdefault(key, now())
    else:
        entries.pop(key, None)


def privileges_of(match, kind):
    names = [kind_of(each) for each in match["privileges"].split(",")]
    if names[0] in ("ALL", "ALL PRIVILEGES"):
        return PRIVILEGES.get(kind, ["USAGE"])
    for name in names:
        if kind in PRIVILEGES and name not in (*PRIVILEGES[kind], "OWNERSHIP", "IMPORTED PRIVILEGES"):
            raise errors.compilation("003008", "42601", f"Invalid object type '{kind}' for privilege '{name}'.")
    return names


def apply(session, match, target):
    require_authority(session, target)
    role = access.find(session, "ROLE", match["role"]).name
    for privilege in privileges_of(match, target.kind):
        if target.path == ("SNOWFLAKE",) and privilege != "IMPORTED PRIVILEGES":
            raise errors.unsupported("individual privileges on an imported database")
        if privilege != "OWNERSHIP":
            record(match, target.grants, (privilege, role))
            continue
        option = (match["option"] or "").upper()
        if target.grants and "CURRENT" not in option and target.kind != "ROLE":
            message = (
                "SQL execution error: Dependent grant exists. It must be revoked first, or use COPY CURRENT GRANTS."
            )
            raise errors.SnowflakeError("003036", "23001", message)
        target.owner, target.grants = role, {} if "REVOKE" in option else target.grants


@hooks.statement(rf"{GRANT}role (?P<name>{{name}}) (?:to|from) (?P<kind>role|user) (?P<holder>{{name}})")
def grant_role(call, match):
    role = access.find(call.session, "ROLE", match["name"])
    holder = access.find(call.session, match["kind"].upper(), match["holder"])
    require_authority(call.session, role)
    if holder.kind == "USER":
        record(match, holder.props.setdefault("roles", {}), role.name)
    else:
        record(match, role.grants, ("USAGE", holder.name))
    return status()


@hooks.statement(rf"{GRANT}database role (?P<name>{{name}}){TO}")
def grant_database_role(call, match):
    database, name = (call.session.database, *text.parts(match["name"]))[-2:]
    if not (role := access.find(call.session, "DATABASE", [database]).child("DATABASE ROLE", name)):
        raise errors.missing("DATABASE ROLE", f"{database}.{name}")
    require_authority(call.session, role)
    record(match, role.grants, ("USAGE", access.find(call.session, "ROLE", match["role"]).name))
    return status()


@hooks.statement(
    rf"{GRANT}(?P<privileges>[\w\s,]+?) on (?P<which>all|future) (?P<kinds>{catalog.pattern(PLURALS)})"
    rf" in (?P<kind>database|schema) (?P<name>{{name}}){TO}"
)
def grant_many(call, match):
    session, kind = call.session, PLURALS[kind_of(match["kinds"])]
    container = access.find(session, match["kind"].upper(), match["name"], to_grant=True)
    role, privileges = access.find(session, "ROLE", match["role"]), privileges_of(match, kind)
    if match["which"].upper() == "ALL":
        for target in container.below(kind):
            apply(session, match, target)
        return status(f"Statement executed successfully. {len(container.below(kind))} objects affected.")
    if not access.manages_grants(session):
        raise errors.forbidden(container.kind, container.name)
    for privilege in privileges:
        record(match, container.future, (kind, privilege, role.name))
    return status()


def named(session, match):
    return (
        access.find(session, kind_of(match["kind"]), match["name"], to_grant=True) if match["kind"] else session.account
    )


ON = rf"on (?:account|(?P<kind>{ANY_KIND}) (?P<name>{{name}})(?:\s*\([^)]*\))?)"


@hooks.statement(rf"{GRANT}(?P<privileges>[\w\s,]+?) {ON}{TO}")
def grant(call, match):
    apply(call.session, match, named(call.session, match))
    return status()


def rows_of(target):
    held = {("OWNERSHIP", target.owner): target.created} if target.owner else {}
    kind, name = target.kind.replace(" ", "_"), target.full_name or target.name
    return [
        (when, privilege, kind, name, "ROLE", role, str(privilege == "OWNERSHIP").lower(), target.owner or "")
        for (privilege, role), when in (held | target.grants).items()
    ]


def visible_role(session, name):
    role = access.find(session, "ROLE", name)
    if role.name not in access.roles_of(session.user) and not access.can_see(session, role):
        raise errors.missing("ROLE", role.name)
    return role.name


@hooks.statement(r"show grants to role ({name})")
def show_to_role(call, match):
    account, role = call.session.account, visible_role(call.session, match[1])
    rows = [row for target in [account, *account.below()] for row in rows_of(target) if row[5] == role]
    # The mock's way of letting everyone name the shared database.
    return table_of(HEADER, [row for row in rows if row[1:4] != ("USAGE", "DATABASE", "SNOWFLAKE")])


@hooks.statement(rf"show grants {ON}")
def show_on(call, match):
    return table_of(HEADER, rows_of(named(call.session, match)))


@hooks.statement(r"show grants on ({name})")
def show_on_table(call, match):
    return table_of(HEADER, rows_of(access.find(call.session, "TABLE", match[1])))


def visible_user(session, name):
    user = access.find(session, "USER", name) if name else session.user
    if user is not session.user and not access.can_see(session, user):
        raise errors.missing("USER", user.name)
    return user


@hooks.statement(r"show grants(?: to user ({name}))?")
def show_to_user(call, match):
    user = visible_user(call.session, match[1])
    rows = [
        (when, "USAGE", "ROLE", role, role, "USER", user.name, "false", user.owner)
        for role, when in user.props.get("roles", {}).items()
    ]
    return table_of(HEADER.replace("name, granted_to", "name, role, granted_to"), rows)


@hooks.statement(r"show future grants (?:to role (?P<role>{name})|in (?P<kind>database|schema) (?P<name>{name}))")
def show_future(call, match):
    session = call.session
    wanted = match["role"] and visible_role(session, match["role"])
    rows = [
        (when, privilege, kind.replace(" ", "_"), f"{each.full_name}.<{kind.replace(' ', '_')}>", "ROLE", role, "false")
        for each in (session.account.below("DATABASE", "SCHEMA") if wanted else [named(session, match)])
        for (kind, privilege, role), when in each.future.items()
        if wanted in (None, role)
    ]
    return table_of("created_on timestamptz, privilege, grant_on, name, grant_to, grantee_name, grant_option", rows)


@hooks.statement(r"desc(?:ribe)? user ({name})")
def describe_user(call, match):
    user = visible_user(call.session, match[1])
    props = {"NAME": user.name, "LOGIN_NAME": user.name, "DISABLED": "false"} | user.props
    props["DEFAULT_SECONDARY_ROLES"] = (
        '["ALL"]' if "ALL" in props.get("DEFAULT_SECONDARY_ROLES", "ALL").upper() else "[]"
    )
    props |= {f"{key}_FP": fingerprint(props[key]) for key in ("RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2") if key in props}
    names = """NAME COMMENT LOGIN_NAME TYPE DISABLED DEFAULT_WAREHOUSE DEFAULT_NAMESPACE DEFAULT_ROLE
        DEFAULT_SECONDARY_ROLES RSA_PUBLIC_KEY RSA_PUBLIC_KEY_FP RSA_PUBLIC_KEY_2 RSA_PUBLIC_KEY_2_FP""".split()
    return table_of(
        "property, value, default, description", [(name, props.get(name, "null"), "null", "") for name in names]
    )
