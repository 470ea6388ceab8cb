"""What a session's roles may see and do. As in Snowflake, ACCOUNTADMIN has only what it owns or inherits."""

from . import catalog, errors, text


def inherited(account, names):
    held = {*names, "PUBLIC"}
    roles = [each for each in account.children.values() if each.kind == "ROLE"]
    while more := {r.name for r in roles if r.name not in held and any(("USAGE", h) in r.grants for h in held)}:
        held |= more
    return held


def roles_of(user):
    return inherited(user.parent, user.props.get("roles", {}))


def active(session, primary_only=False):
    secondary = session.user.props.get("roles", {}) if session.has_secondary_roles and not primary_only else ()
    return inherited(session.account, [session.role, *secondary])


def has(session, target, privilege=None):
    """Without a privilege, whether it has any. Only the primary role counts for CREATE."""
    roles = active(session, primary_only=(privilege or "").startswith("CREATE "))
    return target.owner in roles or any(role in roles and privilege in (None, held) for held, role in target.grants)


def manages_grants(session):
    return has(session, session.account, "MANAGE GRANTS")


def can_see(session, target):
    return manages_grants(session) or all(has(session, each) for each in target.lineage[:-1])


def require(session, target, privilege):
    if not has(session, target, privilege):
        raise errors.forbidden("TABLE" if target.kind == "DYNAMIC TABLE" else target.kind, target.name)


def require_database_role(session, *names):
    shared = session.account.child("DATABASE", "SNOWFLAKE")
    roles = [shared.child("DATABASE ROLE", name) for name in names]
    if not has(session, shared, "IMPORTED PRIVILEGES") and not any(has(session, role) for role in roles):
        raise errors.missing("SCHEMA", "SNOWFLAKE.ACCOUNT_USAGE")


def path_of(session, kind, name):
    path = text.parts(name) if isinstance(name, str) else tuple(name)
    lacking = catalog.depth(kind) - len(path)
    if lacking < 0:
        raise errors.no_such_object()
    current = (session.database, session.schema)[:lacking]
    for part, word, code in zip(current, ("database", "schema"), ("090105", "090106")):
        if part is None:
            advice = f"This session does not have a current {word}. Call 'USE {word.upper()}', or use a qualified name."
            raise errors.SnowflakeError(code, "22000", f"Cannot perform {session.call.verb}. {advice}")
    return (*current, *path)


def container(session, path, to_grant=False):
    found = session.account
    for at, kind in enumerate(("DATABASE", "SCHEMA")[: len(path) - 1]):
        found = found.child(kind, path[at])
        if not found or not (has(session, found, "USAGE") or (to_grant and manages_grants(session))):
            raise errors.missing(kind, text.shown(*path[: at + 1]))
    return found


def find(session, kind, name, if_exists=False, to_grant=False):
    """What is missing and what is forbidden look alike."""
    path = path_of(session, kind, name)
    parent = container(session, path, to_grant)
    is_relation = catalog.namespace(kind) == "TABLE"
    found = (is_relation and session.temporary.get(path)) or parent.child(kind, path[-1])
    if found and (kind in ("ROLE", "USER") or has(session, found) or (to_grant and manages_grants(session))):
        return found
    if not if_exists:
        raise errors.missing(kind, text.shown(*path))
