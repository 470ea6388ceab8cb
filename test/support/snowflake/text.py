"""Names, strings and settings as Snowflake reads them."""

import re

PART = r'(?:"(?:[^"]|"")+"|[A-Za-z_][\w$]*)'
NAME = rf"{PART}(?:\s*\.\s*{PART})*"
STRING = r"(?:'(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$)"
LEXEME = re.compile(rf"(?P<comment>--[^\n]*|//[^\n]*|/\*.*?\*/)|{STRING}|{PART}", re.S)
GROUP = rf"\((?:{STRING}|[^()']|\([^()]*\))*\)"
SETTING = re.compile(rf"[\s,]*(?:with\s+)?(\w+)\s*=\s*({STRING}|{GROUP}|-?[\d.]+|{NAME})", re.I | re.S)


def blank(text):
    """Keeps every position, since errors cite them."""
    return re.sub(r"[^\n]", " ", text)


def without_comments(sql):
    return LEXEME.sub(lambda match: blank(match[0]) if match["comment"] else match[0], sql)


def masked(sql):
    """With nothing in a string or quoted name that could be taken for syntax."""
    return LEXEME.sub(lambda match: "_" * len(match[0]) if match[0][0] in "'\"$" else match[0], sql)


def outermost(sql):
    """Masked, and with the inside of each bracket masked too."""
    depth, kept = 0, []
    for char in masked(sql):
        depth -= char == ")"
        kept.append("_" if depth > 0 else char)
        depth += char == "("
    return "".join(kept)


def split(sql):
    cuts = [-1, *(match.start() for match in re.finditer(",", outermost(sql))), len(sql)]
    return [sql[start + 1 : end].strip() for start, end in zip(cuts, cuts[1:])]


def tail(sql, start):
    return blank(sql[:start]) + sql[start:]


def parts(name):
    return tuple(p[1:-1].replace('""', '"') if p[0] == '"' else p.upper() for p in re.findall(PART, name))


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def shown(*path):
    return ".".join(part if re.fullmatch(r"[A-Z_][A-Z\d_$]*", part) else quote(part) for part in path)


def literal(value):
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def string(source):
    if source.startswith("$$"):
        return source[2:-2]
    escapes = {"n": "\n", "t": "\t", "r": "\r", None: "'"}
    return re.sub(r"\\(.)|''", lambda match: escapes.get(match[1], match[1]), source[1:-1], flags=re.S)


def value(source):
    if source[0] in "'$":
        return string(source)
    return ".".join(parts(source)) if re.fullmatch(NAME, source) else source


def properties(sql):
    """Each `name = value` by its name in upper case, and the text that is not one."""
    return {name.upper(): value(source) for name, source in SETTING.findall(sql)}, SETTING.sub(" ", sql).strip()


def is_like(name, pattern):
    wild = {"%": ".*", "_": "."}
    source = re.sub(r"\\(.)|.", lambda m: wild.get(m[0]) or re.escape(m[1] or m[0]), pattern)
    return re.fullmatch(source, name, re.I | re.S) is not None


def cased(name):
    """DuckDB ignores case even in quotes, so each lower-case letter carries a mark there."""
    return "".join(f"ˆ{char}" if char.islower() else char for char in name)


def uncased(name):
    return name.replace("ˆ", "")


def column(name):
    return quote(cased(name))
