"""What a statement sets out to write, from sqlglot's tokens alone, so that it checks the handlers too."""

from sqlglot import TokenType, tokenize
from sqlglot.errors import TokenError

from . import catalog

KINDS = {kind.split()[-1]: kind for kind in (*catalog.IN_ACCOUNT, "SCHEMA", *catalog.IN_SCHEMA)}
DML = {"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "COPY"}
DDL = {"CREATE", "ALTER", "DROP", "UNDROP", "COMMENT"}
FILLERS = {"IF", "NOT", "EXISTS", "OVERWRITE", "INTO", "FROM", "TABLE", "ALL", "FIRST"}


def targets(sql, session):
    try:
        tokens = tokenize(sql, "snowflake")
    except TokenError:
        return []
    quoted = (TokenType.IDENTIFIER, TokenType.STRING, TokenType.RAW_STRING)
    words = [None if token.token_type in quoted else token.text.upper() for token in tokens] + ["", ""]

    def name_at(at, kind="TABLE"):
        while words[at] in FILLERS:
            at += 1
        if at >= len(tokens):
            return ()
        if words[at : at + 2] == ["IDENTIFIER", "("] and words[at + 2] is None:
            return next(iter(paths(f"drop {kind} {tokens[at + 2].text}")), ())
        path = [words[at] or tokens[at].text]
        while words[at + 1] == "." and at + 2 < len(tokens):
            at += 2
            path.append(words[at] or tokens[at].text)
        return (*(session.database, session.schema)[: max(catalog.depth(kind) - len(path), 0)], *path)

    def paths(other):
        return [tuple(name.split(".")) for name in targets(other, session)]

    def after(*phrases):
        return [at + len(p) for p in phrases for at in range(len(tokens)) if tuple(words[at : at + len(p)]) == p]

    found, kind = [], None
    if words[0] in DML:
        found = [name_at(at) for at in [1, *after(("INTO",))]]
    elif words[0] in DDL and (at := next((at for at, word in enumerate(words[:7]) if word in KINDS), None)):
        kind = KINDS[words[at]]
        found = [name_at(at + 1, kind)]
        if words[0] == "ALTER":
            found += [name_at(at, kind) for at in after(("SWAP", "WITH"), ("RENAME", "TO"))]
    if words[0] in DML or (words[0] == "CREATE" and kind and kind.endswith("TABLE")):
        # Reading a stream in such a statement moves its offset.
        streams = {stream.path for stream in session.account.below("STREAM")}
        if streams:
            found += [
                path for at in after(("FROM",), ("JOIN",), ("USING",), (",",)) if (path := name_at(at)) in streams
            ]
    return list(dict.fromkeys(".".join(map(str, path)) for path in found if path))
