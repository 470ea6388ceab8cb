"""Functions and operators that neither sqlglot nor fakesnow gives Snowflake's meaning."""

import json
import re

from sqlglot import exp

from . import access, errors
from .dialect import OWN

# `cast_to_type` gives a quotient the dividend's scale plus six, unless either side is a float.
MACROS = r"""
-- DuckDB alone reads 1_000 as a number.
create macro _sf_text_only(x varchar) as regexp_replace(x, '^([-+\d.]+)_([\d_.]+)$', '\1?\2');
create macro _sf_number(x varchar) as x::double, (x) as x;
create macro _sf_text(x) as case
    when typeof(x) = 'JSON' then try_cast(x::varchar as json) ->> '$'
    when typeof(x) = 'DOUBLE' then regexp_replace(x::varchar, '\.0$', '')
    when typeof(x) = 'TIMESTAMP' then strftime(try_cast(x::varchar as timestamp), '%Y-%m-%d %H:%M:%S.%g')
    when typeof(x) = 'TIMESTAMP WITH TIME ZONE'
        then strftime(try_cast(x::varchar as timestamptz), '%Y-%m-%d %H:%M:%S.%g ')
            || rpad(replace(strftime(try_cast(x::varchar as timestamptz), '%z'), ':', ''), 5, '0')
    else x::varchar end;
create macro _sf_divide(a, b, one) as cast_to_type(
    case when b = 0 and a is not null then error('Division by zero') else a / b end, a * one * round(b));
create macro _sf_add(a date, b decimal(38, 0)) as a + b::integer, (a, b) as a + b;
create macro _sf_sub(a date, b decimal(38, 0)) as a - b::integer, (a, b) as a - b;
create macro _sf_hashed(x) as case
    when typeof(x) like 'DECIMAL%' or typeof(x) = 'DOUBLE' then regexp_replace(x::varchar, '\.0*$|(\.\d*[1-9])0+$', '\1')
    when typeof(x) = 'VARCHAR' then '"' || x::varchar else x::varchar end;
create macro _sf_signed(x) as (x::hugeint % 18446744073709551616 - 9223372036854775808)::decimal(19, 0);
create macro _sf_parse(x, formats, kind, model) as coalesce(try_strptime(trim(x), formats),
    case when x is not null then error('Can''t parse ''' || x || ''' as ' || kind || ' with format ''' || model || '''') end);
create macro _sf_auto(x) as coalesce(
    case when regexp_full_match(x, '\d+') then make_timestamp(try_cast(x as bigint) * case
        when length(x) < 12 then 1000000 when length(x) < 15 then 1000 else 1 end) end,
    case when regexp_matches(x, '^\s*\d{4}-') then try_cast(x as timestamp) end,
    try_strptime(trim(x), ['%m/%d/%Y', '%d-%b-%Y', '%m/%d/%Y %H:%M:%S']));
create macro _sf_is_time(x) as typeof(x) = 'DATE' or typeof(x) like 'TIMESTAMP%';
create macro _sf_time(x, kind) as case when _sf_is_time(x) then x::timestamp when x is not null then coalesce(
    _sf_auto(trim(x::varchar, '"')), error(kind || ' field format: "' || x::varchar || '"')) end;
create macro _sf_zoned(x) as case when regexp_full_match(x::varchar, '\d+') then _sf_auto(x::varchar) || '+00'
    else regexp_replace(trim(x::varchar, '"'), ' ([-+]\d\d:?\d\d)$', '\1') end;
"""
ELEMENTS = {
    **{"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MON": "%b", "MM": "%m", "DD": "%d", "DY": "%a", "HH24": "%H"},
    **{"HH12": "%I", "HH": "%H", "MI": "%M", "SS": "%S", "FF3": "%g", "FF6": "%f", "AM": "%p", "PM": "%p"},
    **{"TZH:TZM": "%z", "TZHTZM": "%z", "TZH": "%z", "%": "%%"},
}
ELEMENT = re.compile(rf'"([^"]*)"|{"|".join(ELEMENTS)}|FF\d?', re.I)
TEXT_FUNCTIONS = (exp.Length, exp.Upper, exp.Lower, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Pad, exp.MD5)
TEXT_FUNCTIONS += (exp.RegexpReplace, exp.RegexpLike, exp.SplitPart, exp.Replace, exp.Like, exp.ILike)
COUNTS = {exp.Substring: ("start", "length"), exp.Left: ("expression",), exp.Right: ("expression",)}
Type = exp.DataType.Type


def call(name, *args):
    return exp.Anonymous(this=name, expressions=[exp.convert(arg) for arg in args])


def cast(value, kind, is_try=False):
    return (exp.TryCast if is_try else exp.Cast)(this=value, to=exp.DataType.build(kind, dialect="duckdb"))


def strftime_of(model, to_parse=False):
    def element(match):
        word = match[0].upper()
        if match[1] is not None:
            return match[1].replace("%", "%%")
        return "%n" if word.startswith("FF") and (to_parse or word not in ELEMENTS) else ELEMENTS[word]

    return ELEMENT.sub(element, model)


def to_time(value, kind, is_try, model=None):
    word = "date" if kind == "date" else "timestamp"
    if model is not None and not model.is_string:
        if not model.is_int:
            raise errors.unsupported("a format that is not a constant")
        micros = exp.Mul(this=cast(value, "hugeint"), expression=exp.convert(10**6))
        micros = exp.IntDiv(this=micros, expression=exp.convert(10 ** model.to_py()))
        moment = call("make_timestamp", cast(micros, "bigint"))
        return call("timezone", "UTC", moment) if kind == "timestamptz" else cast(moment, kind)
    if model is not None and model.name.upper() != "AUTO":
        formats = exp.Array(expressions=[exp.Literal.string(strftime_of(model.name, to_parse=True))])
        if is_try:
            return cast(call("try_strptime", call("trim", value), formats), kind)
        return cast(call("_sf_parse", call("_sf_text", value), formats, word, model), kind)
    if kind == "timestamptz":
        return cast(call("_sf_zoned", value), kind, is_try)
    return cast(call("_sf_auto", value) if is_try else call("_sf_time", value, word), kind)


def conversion(name, args):
    if name.startswith("HASH"):
        if any(arg.is_star for arg in args):
            args = [exp.Var(this="*columns(*)")]
            row = call("hash", call("to_json", call("row", *args)))
        else:
            row = call("hash", call("to_json", call("list_value", *(call("_sf_hashed", arg) for arg in args))))
        return call("_sf_signed", row if name == "HASH" else call("coalesce", call("sum", row), 0))
    is_try, target = name.startswith("TRY_"), name.removeprefix("TRY_").removeprefix("TO_")
    value, *rest = args
    if is_try and not isinstance(value, exp.Null):
        value = call("_sf_text_only", value)
    if target in ("CHAR", "VARCHAR"):
        if rest and re.fullmatch(r"(?i)[$09,.sfm]*[09][$09,.]*|tm\w*", rest[0].name):
            raise errors.unsupported("a numeric format model")
        return call("strftime", value, strftime_of(rest[0].name)) if rest else call("_sf_text", value)
    if target == "DATE" or target.startswith("TIMESTAMP"):
        kind = "date" if target == "DATE" else "timestamptz" if target[-3:] in ("LTZ", "_TZ") else "timestamp"
        return to_time(value, kind, is_try, *rest)
    if rest and rest[0].is_string:
        signs = rest.pop(0).name
        value = call("translate", value, "".join(sign for sign in "$," if sign in signs), "")
    precision, scale = [*(each.name for each in rest), *("38", "0")[len(rest) :]]
    return cast(value, "double" if target == "DOUBLE" else f"decimal({precision}, {scale})", is_try)


def context(name, args, session):
    asker = session.call.session
    if name == "IS_ROLE_IN_SESSION":
        return exp.convert(args[0].name in access.active(asker))
    if name == "LAST_QUERY_ID":
        mine = [each.query_id for each in session.account.log if each.session.link is session.link]
        at = int(args[0].sql()) if args else -1
        return cast(exp.convert(mine[at - (at > 0)] if len(mine) >= abs(at) else None), "varchar")
    known = {
        **{"CURRENT_ROLE": asker.role, "CURRENT_USER": asker.user.name, "INVOKER_ROLE": session.role},
        **{"CURRENT_DATABASE": session.database, "CURRENT_SCHEMA": session.schema, "CURRENT_VERSION": "9.0.0"},
        **{"CURRENT_WAREHOUSE": asker.warehouse, "CURRENT_SESSION": str(asker.id), "CURRENT_ORGANIZATION_NAME": "TEST"},
        **dict.fromkeys(("CURRENT_ACCOUNT", "CURRENT_ACCOUNT_NAME"), session.account.name),
    }
    if name == "CURRENT_AVAILABLE_ROLES":
        return exp.convert(json.dumps(sorted(access.roles_of(asker.user))))
    if name == "CURRENT_SECONDARY_ROLES":
        roles = sorted(set(asker.user.props.get("roles", {})) - {asker.role}) if asker.has_secondary_roles else []
        return exp.convert(json.dumps({"roles": ",".join(roles), "value": "ALL" if asker.has_secondary_roles else ""}))
    return cast(exp.convert(known[name]), "varchar") if name in known else None


def is_typed(value):
    """DuckDB picks a macro's overload before it knows the type of an aggregate, a subquery or an alias."""
    return not any(
        isinstance(each, (exp.AggFunc, exp.Window, exp.Query))
        or each.meta.get("is_alias")
        or (isinstance(each, exp.Anonymous) and each.name == "sum")
        for each in value.walk()
    )


def as_number(value):
    """Snowflake reads text as a number where it needs one."""
    if isinstance(value, (exp.JSONExtract, exp.Bracket)):
        return cast(value, "double")
    return (
        call("_sf_number", value) if (isinstance(value, exp.Column) and is_typed(value)) or value.is_string else value
    )


def translate(node, session, is_windowed):
    """Its children have been translated already."""
    name = node.meta.get("called") or ("CURRENT_USER" if isinstance(node, exp.CurrentUser) else None)
    if name and (found := context(name, list(node.iter_expressions()), session)):
        return found
    if name and isinstance(node, exp.Anonymous) and OWN.fullmatch(name):
        return conversion(name, list(node.expressions))
    # DuckDB reads the bare words as columns, which an alias of the same name hides.
    if isinstance(node, exp.CurrentDate):
        return call("today")
    if isinstance(node, exp.Collate) and not node.expression.name:
        return call("decode", call("encode", node.this))
    if isinstance(node, exp.CurrentTimestamp):
        return call("timezone", "UTC", call("now")) if node.args.get("sysdate") else call("now")
    if isinstance(node, exp.Avg) and not isinstance(node.this, exp.Distinct) and not is_windowed:
        value = as_number(node.this)
        return call("_sf_divide", call("sum", value), call("count", value.copy()), exp.Var(this="1::decimal(38, 6)"))
    if isinstance(node, exp.Array) and len({each.is_string for each in node.expressions}) > 1:
        return call("json_array", *node.expressions)
    if isinstance(node, exp.DataType):
        if node.this in (Type.INT, Type.SMALLINT, Type.TINYINT):
            return exp.DataType.build("bigint")
        return exp.DataType.build("varchar") if node.this in exp.DataType.TEXT_TYPES else node
    if isinstance(node, exp.Cast) and not isinstance(node.this, exp.Null):
        is_try = isinstance(node, exp.TryCast)
        value = call("_sf_text_only", node.this) if is_try and name else node.this
        if node.to.this in (Type.DATE, Type.TIMESTAMP, Type.TIMESTAMPNTZ, Type.DATETIME):
            return to_time(value, "date" if node.to.this == Type.DATE else "timestamp", is_try)
        if node.to.this in (Type.TIMESTAMPLTZ, Type.TIMESTAMPTZ):
            return to_time(value, "timestamptz", is_try)
        if node.to.this in exp.DataType.TEXT_TYPES and not isinstance(value, (exp.JSONExtract, exp.Bracket)):
            return cast(call("_sf_text", value), "varchar")
        return exp.TryCast(this=value, to=node.to) if is_try else node
    if isinstance(node, (exp.DateTrunc, exp.TimestampTrunc, exp.DateAdd)) and not node.this.is_string:
        # A date stays a date, where DuckDB makes it a timestamp.
        if node.text("unit").upper() in ("DAY", "WEEK", "MONTH", "QUARTER", "YEAR"):
            return call("cast_to_type", node, node.this.copy())
    if isinstance(node, exp.Div):
        # The scale stops growing at twelve.
        depth = sum(each.name == "_sf_divide" for each in node.this.find_all(exp.Anonymous))
        one = exp.Var(this=f"1::decimal(38, {6 if depth < 2 else 0})")
        return call("_sf_divide", as_number(node.this), as_number(node.expression), one)
    if isinstance(node, exp.Mul) and node.this.is_int and node.expression.is_int:
        return exp.Paren(this=exp.Literal.number(node.this.to_py() * node.expression.to_py()))
    if isinstance(node, (exp.GT, exp.GTE, exp.LT, exp.LTE)) and node.expression.is_number:
        node.set("this", as_number(node.this))
    if isinstance(node, (exp.Add, exp.Sub, exp.Mul)):
        node.set("expression", as_number(node.expression))
    if isinstance(node, (exp.Add, exp.Sub, exp.Mul, exp.Sum, exp.Avg, exp.Round, exp.Abs)):
        node.set("this", as_number(node.this))
    if isinstance(node, (exp.Add, exp.Sub)) and not isinstance(node.expression, (exp.Literal, exp.Interval)):
        if is_typed(node.this):
            return call(f"_sf_{node.key}", node.this, node.expression)
    if isinstance(node, TEXT_FUNCTIONS) and not node.this.is_string and not isinstance(node.this, exp.JSONExtract):
        node.set("this", call("_sf_text", node.this))
    for key in COUNTS.get(type(node), ()):
        if (count := node.args.get(key)) and not count.is_int:
            node.set(key, cast(count, "bigint"))
    return node
