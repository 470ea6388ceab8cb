"""Snowflake's errors, and the ones that DuckDB's stand for."""

import re
import sys

from . import text


class SnowflakeError(Exception):
    def __init__(self, code, state, message):
        super().__init__(message)
        self.code, self.state, self.message = code, state, message


def compilation(code, state, message):
    return SnowflakeError(code, state, f"SQL compilation error:\n{message}")


def place(sql, offset):
    before = sql[:offset].split("\n")
    return f"line {len(before)} at position {len(before[-1])}"


def syntax(sql, offset, word=None):
    word = word or re.match(r"\w+|\S|", sql[offset:])[0] or "<EOF>"
    return compilation("001003", "42000", f"syntax error {place(sql, offset)} unexpected '{word}'.")


def unexpected(sql, rest):
    return syntax(sql, max(sql.rfind(rest.split()[0]), 0))


def missing(kind, name):
    state = "42S02" if kind in ("OBJECT", "TABLE") else "02000"
    return compilation("002003", state, f"{kind.capitalize()} '{name}' does not exist or not authorized.")


def no_such_object():
    return compilation("002043", "02000", "Object does not exist, or operation cannot be performed.")


def forbidden(kind, name):
    message = f"SQL access control error:\nInsufficient privileges to operate on {kind.lower()} '{name}'"
    return SnowflakeError("003001", "42501", message)


def unsupported(what):
    return SnowflakeError("000002", "0A000", f"Unsupported feature '{what}'.")


def invalid_identifier(name, where="line 1 at position 0"):
    return SnowflakeError("000904", "42000", f"SQL compilation error: error {where}\ninvalid identifier '{name}'")


UNKNOWN_NAMES = [
    r'(?:Table|Values list) "(?P<table>.*?)" does not have a column named "(?P<name>.*)"',
    r'Referenced table "(?P<table>.*?)" not found',
    r'does not have a column with name "(?P<name>.*)"',
    r'Referenced (?:update )?column "?(?P<name>.*?)"? (?:was )?not found',
    r'[Cc]olumn "(?P<name>.*?)" (?:in \w+ list not found|does not exist|referenced that exists in the SELECT)',
]
NUMBER = r"(?:U?INT\d+|DECIMAL|DOUBLE|FLOAT)"
RUNNING = [
    (r"(?i)division by zero", "100051", "22012", "Division by zero"),
    (
        rf"""convert string ['"]([-+]?\d+\.?\d*)['"] to {NUMBER}""",
        "100039",
        "22003",
        "Numeric value '{}' is out of range",
    ),
    (rf"""convert string ['"](.*)['"] to {NUMBER}""", "100038", "22018", "Numeric value '{}' is not recognized"),
    (r"convert string '(.*)' to BOOL", "100037", "22018", "Boolean value '{}' is not recognized"),
    (r'date field [\w ]+: "(.*?)"', "100040", "22007", "Date '{}' is not recognized"),
    (r'timestamp (?:field [\w ]+: )?"(.*?)"', "100035", "22007", "Timestamp '{}' is not recognized"),
    (r'time field [\w ]+: "(.*?)"', "100108", "22007", "Time '{}' is not recognized"),
    (r"(Can't parse '.*' as \w+ with format '.*')", "100096", "22007", "{}"),
    (r"NOT NULL constraint", "100072", "22000", "NULL result in a non-nullable column"),
    (r"Malformed JSON", "100069", "22P02", "Error parsing JSON: invalid document"),
    (
        r"Failed to cast value to \w+: (.*?)(?: when casting|$)",
        "100071",
        "22000",
        "Failed to cast variant value {} to FIXED",
    ),
    (
        r"Overflow|Could not cast value|out of range|Casting value",
        "100046",
        "22003",
        "Number out of representable range",
    ),
    (r"More than one row returned", "090150", "22000", "Single-row subquery returns more than one row."),
    (r"logarithm|square root", "100044", "22003", "Invalid floating point operation"),
    (r"Duplicate (?:struct entry|named argument)", "100103", "22000", "Duplicate field key"),
]
COMPILING = [
    (r'Ambiguous reference to column name "(.*?)"', "002028", "42601", "ambiguous column name '{}'"),
    (r'Ambiguous reference to table "(.*?)"', "002027", "42601", "duplicate alias '{}'"),
    (
        r"_sf_text_only",
        "001065",
        "22023",
        "Function TRY_CAST cannot be used with arguments that are not of type VARCHAR",
    ),
    (r'column "?(.*?)"? must appear in the GROUP BY', "000979", "42601", "[{}] is not a valid group by expression"),
    (
        r"has (\d+) columns but (\d+) values",
        "002020",
        "21S01",
        "Insert value list does not match column list expecting {} but got {}",
    ),
    (
        r"same number of result columns",
        "001789",
        "42601",
        "invalid number of result columns for set operator input branches",
    ),
    (r'Column with name "?(.*?)"? already exists', "001430", "42601", "column '{}' already exists"),
    (r'Function with name "?(?:_sf_)?(.*?)"? does not exist', "002140", "42601", "Unknown function {}"),
    (
        r"""argument types ['"]+(?:_sf_)?(.*?)"?(\(.*\))['"]""",
        "001044",
        "42P13",
        "Invalid argument types for function '{}': {}",
    ),
    (
        r"Cannot (?:compare|mix) values of type (\w+).* and (?:type )?(\w+)",
        "001038",
        "22023",
        "Can not convert parameter of type [{}] into expected type [{}]",
    ),
    (r"Unimplemented type for cast \((\w+).* -> (\w+)", "001007", "22023", "invalid type [{}] for a cast to [{}]"),
    (
        r"cannot contain aggregates|aggregate function calls cannot",
        "002035",
        "42601",
        "Invalid use of an aggregate function",
    ),
    (r'syntax error at or near "(.*)"', "001003", "42000", "syntax error line 1 at position 0 unexpected '{}'."),
]


def from_duckdb(error, sql):
    message = text.uncased(str(error).split("\n")[0])
    for pattern in UNKNOWN_NAMES:
        if match := re.search(pattern, message):
            return unknown_name(sql, **match.groupdict())
    for pattern, code, state, wording in COMPILING:
        if match := re.search(pattern, message):
            found = [in_snowflake_terms(group) for group in match.groups()]
            return compilation(code, state, wording.format(*found))
    for pattern, code, state, wording in RUNNING:
        if match := re.search(pattern, message):
            return SnowflakeError(code, state, wording.format(*match.groups()))
    return internal(error)


def in_snowflake_terms(words):
    words = re.sub(r"\b(?:U?BIGINT|HUGEINT|INTEGER(?:_LITERAL)?|DECIMAL)\b", "NUMBER", words)
    return words.replace("STRING_LITERAL", "VARCHAR").replace("DOUBLE", "FLOAT").upper()


def internal(error):
    """The cause goes to the test's output, where the product cannot come to rely on it."""
    print(f"The Snowflake mock has no rule for: {error}", file=sys.stderr, flush=True)
    return SnowflakeError("000603", "XX000", "SQL execution internal error:\nProcessing aborted.")


def unknown_name(sql, table=None, name=None):
    found = []
    for match in re.finditer(rf"{text.STRING}|({text.NAME})", sql, re.S):
        path = text.parts(match[1] or "")
        is_name = path and name in (None, path[-1])
        if is_name and (path[-2:-1] == (table,) if table else len(path) == 1):
            is_label = re.search(r"\b(as|from|join|table|view|into)\s+$", sql[: match.start()], re.I)
            found.append((bool(is_label), match.start(), path))
    if not found:
        return invalid_identifier(text.shown(*filter(None, (table, name))))
    _, offset, path = min(found)
    return invalid_identifier(text.shown(*path), place(sql, offset))
