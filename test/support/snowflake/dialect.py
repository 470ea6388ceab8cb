"""Parses SQL, and refuses what sqlglot takes from other dialects but Snowflake does not."""

import re

from sqlglot import TokenType, exp
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import ParseError, TokenError

from . import errors, text
from .hooks import TABLE_FUNCTIONS

# Any other name is an unknown function. Add one only if Snowflake's reference has it.
FUNCTIONS = set(
    """
    abs acos acosh add_months all any any_value approx_count_distinct approx_percentile approx_top_k array_agg
    array_append array_cat array_compact array_construct array_construct_compact array_contains array_distinct
    array_except array_flatten array_generate_range array_intersection array_max array_min array_position
    array_prepend array_remove array_size array_slice array_sort array_to_string array_unique_agg arrayagg
    arrays_overlap as_varchar ascii asin atan atan2 avg base64_decode_string base64_encode bitand bitand_agg
    bitnot bitor bitor_agg bitshiftleft bitshiftright bitxor bitxor_agg booland booland_agg boolnot boolor
    boolor_agg boolxor cast cbrt ceil char charindex check_json chr coalesce collate concat concat_ws contains
    convert_timezone corr cos cot count count_if covar_pop covar_samp cume_dist current_account
    current_account_name current_available_roles current_database current_date current_organization_name
    current_role current_schema current_secondary_roles current_session current_time current_timestamp
    current_user current_version current_warehouse date date_from_parts date_part date_trunc dateadd datediff day
    dayname dayofmonth dayofweek dayofweekiso dayofyear decode degrees dense_rank div0 div0null editdistance
    endswith equal_null exists exp extract factorial filter first_value flatten floor generator get get_ddl
    get_path getdate greatest greatest_ignore_nulls grouping grouping_id hash hash_agg haversine
    hex_decode_string hex_encode hll hour identifier iff ifnull ilike initcap insert invoker_role is_array
    is_boolean is_decimal is_integer is_null_value is_object is_role_in_session is_varchar
    jarowinkler_similarity json_extract_path_text kurtosis lag last_day last_query_id last_value lead least
    least_ignore_nulls left len length like listagg ln localtime localtimestamp log lower lpad ltrim max max_by
    md5 md5_binary md5_hex md5_number_lower64 md5_number_upper64 median min min_by minute mod mode month
    monthname months_between next_day normal nth_value ntile nullif nullifzero nvl nvl2 object_agg
    object_construct object_construct_keep_null object_delete object_insert object_keys octet_length parse_json
    percent_rank percentile_cont percentile_disc pi position pow power previous_day quarter radians random rank
    ratio_to_report regexp_count regexp_instr regexp_like regexp_replace regexp_substr regexp_substr_all
    regr_intercept regr_slope repeat replace result_scan reverse right rlike round row_number rpad rtrim second
    seq1 seq2 seq4 seq8 sha1 sha1_hex sha2 sha2_binary sha2_hex sign sin skew some soundex space split split_part
    split_to_table sqrt square startswith stddev stddev_pop stddev_samp strip_null_value strtok strtok_to_array
    substr substring sum sysdate system$stream_has_data system$wait systimestamp table tan time time_from_parts
    time_slice timeadd timediff timestamp_from_parts timestamp_ntz_from_parts timestampadd timestampdiff to_array
    to_binary to_boolean to_char to_date to_decimal to_double to_json to_number to_numeric to_object to_time
    to_timestamp to_timestamp_ltz to_timestamp_ntz to_timestamp_tz to_varchar to_variant transform translate trim
    trunc truncate try_cast try_parse_json try_to_binary try_to_boolean try_to_date try_to_decimal try_to_double
    try_to_number try_to_numeric try_to_time try_to_timestamp try_to_timestamp_ltz try_to_timestamp_ntz
    try_to_timestamp_tz typeof unicode uniform upper uuid_string var_pop var_samp variance variance_pop
    variance_samp week weekiso weekofyear width_bucket year yearofweek yearofweekiso zeroifnull
    """.upper().split()
)
# Left as plain calls, for functions.py to translate.
OWN = re.compile(r"(TRY_)?TO_(CHAR|VARCHAR|DATE|TIMESTAMP\w*|NUMBER|NUMERIC|DECIMAL|DOUBLE)|DATE|HASH(_AGG)?")
FOREIGN_SYNTAX = re.compile(
    r"\b(?:except|intersect|minus)\s+(all)\b|\)\s*filter\s*(\()\s*where\b|\bdistinct\s+(on)\b|(?:\A|\()\s*(from)\b"
    r"|\b(?:semi|anti|positional)\s+(join)\b|\busing\s+(sample)\b|\bas\s+(materialized)\b|\s(returning)\s"
    r"|\bon\s+(conflict)\b|\binsert\s+(or)\b|\s(similar)\s+to\b|(==|\*\*|<=>|~~)|\s(notnull|isnull)\b(?!\s*\()",
    re.I,
)
FOREIGN_TYPES = re.compile(
    r"(?:::|\bas\s)\s*(u?hugeint|ubigint|uinteger|json|blob|bytea|int[1248]|timestamp_ns)\s*\)|::\s*(u?hugeint|ubigint|json)\b",
    re.I,
)
RESERVED = {
    "ROWS",
    "ROW",
    "SAMPLE",
    "START",
    "VALUES",
    "ORDER",
    "GROUP",
    "TABLE",
    "COLUMN",
    "CHECK",
    "CURRENT",
    "OF",
    "TO",
}


class Parser(Snowflake.parser_class):
    FUNCTIONS = {name: build for name, build in Snowflake.parser_class.FUNCTIONS.items() if not OWN.fullmatch(name)}

    def _parse_function_call(self, *args, **options):
        token, following = self._curr, self._next
        found = super()._parse_function_call(*args, **options)
        if found and following and following.token_type == TokenType.L_PAREN and token.token_type != TokenType.CASE:
            call = found
            while isinstance(call, (exp.Window, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)):
                call = call.this
            call.meta["called"] = token.text.upper()
            if token.text.upper() not in FUNCTIONS and token.text.upper() not in TABLE_FUNCTIONS:
                is_quoted = token.token_type == TokenType.IDENTIFIER
                call.meta["user_function"] = token.text if is_quoted else token.text.upper()
        return found


def parse(sql):
    masked = text.masked(sql)
    if match := FOREIGN_SYNTAX.search(masked):
        raise errors.syntax(sql, match.start(match.lastindex))
    if match := FOREIGN_TYPES.search(masked):
        raise errors.compilation("002040", "42601", f"Unsupported data type '{match[match.lastindex].upper()}'.")
    dialect = Snowflake()
    try:
        tree = Parser(dialect=dialect).parse(dialect.tokenize(sql), sql)[0]
    except TokenError:
        raise errors.syntax(sql, len(sql)) from None
    except ParseError as error:
        detail = error.errors[0] if error.errors else {}
        word = detail.get("highlight") or ""
        lines = sql.split("\n")[: (detail.get("line") or 1) - 1]
        offset = sum(len(line) + 1 for line in lines) + (detail.get("col") or 0) - len(word)
        raise errors.syntax(sql, max(offset, 0), word) from None
    for node in tree.walk():
        check(node, sql)
    return tree


def check(node, sql):
    name = node.meta.get("called")
    # sqlglot knows it from another dialect. Any other name is looked up among the user's functions.
    if node.meta.get("user_function") and not isinstance(node, exp.Anonymous):
        raise errors.compilation("002140", "42601", f"Unknown function {name}")
    if isinstance(node, exp.Select) and not node.expressions:
        raise errors.syntax(sql, len(sql))
    if isinstance(node, exp.Identifier) and not node.quoted and not isinstance(node.parent, exp.PropertyEQ):
        if isinstance(node.parent, (exp.Alias, exp.TableAlias, exp.ColumnDef)) and node.name.upper() in RESERVED:
            raise errors.syntax(sql, node.meta.get("start", 0), node.name)
        node.set("this", node.name.upper())
