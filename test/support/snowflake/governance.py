"""Masking policies, row access policies and tags. They apply to every role but ACCOUNTADMIN."""

import json
import re

from sqlglot import exp

from . import access, catalog, dialect, errors, hooks, objects, queries, text
from .objects import CREATE, NAMED, TARGET
from .results import rowtype, status, table_of

COLUMN = rf"(?:alter|modify) (?:column )?(?P<column>{text.PART}) "


@hooks.statement(
    rf"{CREATE}(?P<kind>masking policy|row access policy) {NAMED} as\s*\((?P<args>.*?)\)\s*returns "
    r"(?P<type>[^>]*?)\s*->(?P<body>.*?)(?: comment\s*=\s*{string})?"
)
def create_policy(call, match):
    args = [text.parts(re.match(text.PART, each)[0])[0] for each in text.split(match["args"])]
    dialect.parse(f"select {match['body']}")
    kind = call.session.duck(queries.translate(call.session, dialect.parse(f"select null::{match['type']}"))).columns[
        0
    ][1]
    return objects.create(
        call.session, catalog.kind_of(match["kind"]), match, args=args, body=match["body"], type=family(kind)
    )


@hooks.statement(rf"{CREATE}tag {NAMED}(?: allowed_values [^=]*?)?(?: comment\s*=\s*{{string}})?")
def create_tag(call, match):
    return objects.create(call.session, "TAG", match, policies=[])


@hooks.statement(rf"{CREATE}(?P<kind>(?:aggregation|projection|join) policy) {NAMED} as\s*\(\).*")
def create_constraint(call, match):
    return objects.create(call.session, catalog.kind_of(match["kind"]), match)


@hooks.statement(rf"alter {TARGET} (?:{COLUMN})?set (?P<what>(?:aggregation|projection|join) policy) (?P<policy>{{name}})")
def set_constraint(call, match):
    table, column = target_of(call.session, match)
    table.constraints.add((applicable(call.session, catalog.kind_of(match["what"]), match["policy"], table), column))
    return status()


def family(kind):
    return rowtype("", kind)["type"]


def applicable(session, kind, name, target):
    """Needs the account's APPLY privilege, or the policy's or tag's own together with ownership of the target."""
    found = access.find(session, kind, name, to_grant=True)
    if not access.has(session, session.account, f"APPLY {kind}"):
        access.require(session, found, "APPLY")
        access.require(session, target, "OWNERSHIP")
    return found


def target_of(session, match):
    found = access.find(session, catalog.kind_of(match["kind"]), match["name"], to_grant=True)
    column = match.groupdict().get("column") and text.parts(match["column"])[0]
    if column and column not in dict(found.columns):
        raise errors.unknown_name(session.call.text, name=column)
    return found, column


@hooks.statement(r"alter tag (?P<name>{name}) (?P<verb>set|unset) (?P<policies>masking policy .*)")
def tag_policies(call, match):
    tag = access.find(call.session, "TAG", match["name"])
    for each in text.split(match["policies"]):
        policy = applicable(call.session, "MASKING POLICY", each.split(None, 2)[2], tag)
        others = [other for other in tag.props["policies"] if other is not policy]
        tag.props["policies"] = others + [policy] * (match["verb"].upper() == "SET")
    return status()


@hooks.statement(rf"alter {TARGET} (?:{COLUMN})?(?P<verb>set|unset) tag (?P<tags>.*)")
def set_tags(call, match):
    target, column = target_of(call.session, match)
    for each in text.split(match["tags"]):
        name, _, value = each.partition("=")
        key = (column, applicable(call.session, "TAG", name, target))
        if match["verb"].upper() == "SET":
            target.tags[key] = text.string(value.strip())
        else:
            target.tags.pop(key, None)
    return status()


@hooks.statement(
    rf"alter {TARGET} {COLUMN}(?:unset masking policy|set masking policy (?P<policy>{{name}})(?: using\s*\((?P<using>.*)\))?(?: force)?)"
)
def set_mask(call, match):
    table, column = target_of(call.session, match)
    if not match["policy"]:
        if column in table.masks:
            applicable(call.session, "MASKING POLICY", table.masks[column][0].path, table)
            del table.masks[column]
        return status()
    policy = applicable(call.session, "MASKING POLICY", match["policy"], table)
    if policy.props["type"] != family(dict(table.columns)[column]):
        raise errors.compilation("003554", "0A000", "COLUMN data type does not match with masking policy data type.")
    table.masks[column] = (policy, text.parts(match["using"] or "") or (column,))
    return status()


@hooks.statement(
    rf"alter {TARGET} (?:add row access policy (?P<policy>{{name}}) on\s*\((?P<on>.*)\)|drop (?:all row access policies|row access policy {{name}}))"
)
def set_row_policy(call, match):
    table, _ = target_of(call.session, match)
    if match["policy"]:
        table.row_policy = (
            applicable(call.session, "ROW ACCESS POLICY", match["policy"], table),
            text.parts(match["on"]),
        )
    elif table.row_policy:
        applicable(call.session, "ROW ACCESS POLICY", table.row_policy[0].path, table)
        table.row_policy = None
    return status()


def tags_on(table, column):
    """Each tag to its value and level. The nearest setting wins."""
    found = {}
    for holder in reversed(table.lineage):
        level = "TABLE" if holder is table else holder.kind
        found |= {tag: (value, level) for (on, tag), value in holder.tags.items() if on is None}
    return found | {tag: (value, "COLUMN") for (on, tag), value in table.tags.items() if on == column}


def masks_on(table):
    """Each masked column to its policy, the policy's arguments, and the tag that brought it."""
    found = {
        column: (policy, (column,), tag)
        for column, kind in table.columns
        for tag in tags_on(table, column)
        for policy in tag.props["policies"]
        if policy.props["type"] == family(kind)
    }
    return found | {column: (*mask, None) for column, mask in table.masks.items() if column in dict(table.columns)}


def applied(session, policy, columns):
    body = dialect.parse(f"select ({policy.props['body']}) as x").selects[0].this
    given = dict(zip(policy.props["args"], columns))
    for node in list(body.find_all(exp.Column)):
        if not node.table and node.name in given:
            node.replace(exp.column(given[node.name], "_PROTECTED"))
    return queries.translate(session.acting_as(policy.owner, policy.parent), body.pop())


def protect(session, table, sql):
    masks = masks_on(table)
    if session.call.role == "ACCOUNTADMIN" or not (masks or table.row_policy):
        return sql
    kinds = dict(table.columns)
    hidden = [f"{applied(session, *mask[:2])}::{kinds[name]} as {text.column(name)}" for name, mask in masks.items()]
    kept = applied(session, *table.row_policy) if table.row_policy else "true"
    return f"(select * {'replace (' + ', '.join(hidden) + ')' if hidden else ''} from {sql} as _PROTECTED where {kept})"


queries.FILTERS.append(protect)


@hooks.table_function("TAG_REFERENCES_ALL_COLUMNS")
def tag_references_all_columns(session, database, name, domain):
    if domain.upper() != "TABLE":
        raise errors.compilation("001008", "22023", f"invalid value [{domain}] for parameter 'object_domain'")
    table = access.find(session, "TABLE", name)
    rows = [
        (*tag.path, value, "MANUAL" if level == "COLUMN" else "INHERITED", level, *table.path, "COLUMN", column)
        for column, _ in table.columns
        for tag, (value, level) in tags_on(table, column).items()
    ]
    header = """TAG_DATABASE, TAG_SCHEMA, TAG_NAME, TAG_VALUE, APPLY_METHOD, LEVEL, OBJECT_DATABASE, OBJECT_SCHEMA,
        OBJECT_NAME, DOMAIN, COLUMN_NAME"""
    return table_of(header, rows)


@hooks.system_view("ACCOUNT_USAGE.POLICY_REFERENCES")
def policy_references(session, _):
    access.require_database_role(session, "GOVERNANCE_VIEWER")

    def row(policy, target, column=None, args=None, tag=None):
        kind, domain = (each.kind.replace(" ", "_") for each in (policy, target))
        named = (*policy.path[:2], policy.id, policy.name, kind, *target.path, domain, column)
        return (*named, args and json.dumps(args), *(tag.path if tag else [None] * 3), "ACTIVE")

    rows = [row(policy, tag) for tag in session.account.below("TAG") for policy in tag.props["policies"]]
    for table in session.account.below(*catalog.RELATIONS):
        rows += [row(policy, table, column, tag=tag) for column, (policy, _, tag) in masks_on(table).items()]
        rows += [row(policy, table, column) for policy, column in table.constraints]
        rows += [row(table.row_policy[0], table, args=table.row_policy[1])] if table.row_policy else []
    header = """POLICY_DB, POLICY_SCHEMA, POLICY_ID bigint, POLICY_NAME, POLICY_KIND, REF_DATABASE_NAME, REF_SCHEMA_NAME,
        REF_ENTITY_NAME, REF_ENTITY_DOMAIN, REF_COLUMN_NAME, REF_ARG_COLUMN_NAMES, TAG_DATABASE, TAG_SCHEMA, TAG_NAME,
        POLICY_STATUS"""
    return table_of(header, rows)
