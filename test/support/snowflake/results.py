"""Results, their types, and the JSON result format."""

import datetime
import json
import re
from dataclasses import dataclass
from decimal import Decimal

from fakesnow import statement_type
from fakesnow.rowtype import describe_as_rowtype, duckdb_to_sf_type

from . import text

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass
class Result:
    columns: list  # of (name, DuckDB type)
    rows: list
    type_id: int = statement_type.SELECT


def table_of(header, rows):
    """The header is like "name, rows bigint". A row is a sequence, or a dict that may leave out its NULLs."""
    columns = [(*entry.split(None, 1), "varchar")[:2] for entry in text.split(header)]
    rows = [[row.get(name) for name, _ in columns] if isinstance(row, dict) else row for row in rows]
    return Result([(name, kind.upper()) for name, kind in columns], rows)


def status(message="Statement executed successfully."):
    return Result([("status", "VARCHAR")], [[message]], statement_type.DDL)


def constant(value):
    if isinstance(value, (list, dict)):
        value = json.dumps(value)
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def as_query(result):
    rows = result.rows or [[None] * len(result.columns)]
    values = ", ".join(f"({', '.join(map(constant, row))})" for row in rows)
    columns = ", ".join(f"col{at}::{kind} as {text.column(name)}" for at, (name, kind) in enumerate(result.columns))
    return f"(select {columns} from (values {values}) limit {len(result.rows)})"


def rowtype(name, kind):
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return {**rowtype(name, "JSON"), "type": "array" if kind.endswith("]") else "object"}
    if kind in ("TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"):
        return {**rowtype(name, "TIMESTAMP"), "type": "timestamp_ltz"}
    if re.fullmatch(r"U?(TINY|SMALL|HUGE)INT|UINTEGER", kind):
        kind = "BIGINT"
    kind = {"FLOAT": "DOUBLE", "TIMESTAMP_S": "TIMESTAMP", "TIMESTAMP_MS": "TIMESTAMP"}.get(kind, kind)
    is_known = kind in duckdb_to_sf_type or kind.startswith("DECIMAL")
    return describe_as_rowtype([(name, kind if is_known else "VARCHAR", None, None, None, None)])[0]


def type_name(kind):
    """As DESCRIBE spells it."""
    info = rowtype("", kind)
    name = {"fixed": "NUMBER({precision},{scale})", "real": "FLOAT", "text": "VARCHAR({length})"}.get(info["type"])
    return name.format(**info) if name else info["type"].upper() + ("(9)" if info["type"].startswith("time") else "")


def seconds(span):
    return f"{Decimal(span // datetime.timedelta(microseconds=1)).scaleb(-6):.9f}"


def cell(value, info):
    if value is None:
        return None
    match info["type"]:
        case "boolean":
            return "1" if value else "0"
        case "fixed":
            return f"{Decimal(value):.{info['scale']}f}"
        case "real":
            return "NaN" if value != value else repr(float(value)).removesuffix(".0")
        case "date":
            return str((value - EPOCH.date()).days)
        case "time":
            return seconds(datetime.datetime.combine(EPOCH, value, datetime.UTC) - EPOCH)
        case "timestamp_ntz" | "timestamp_ltz":
            return seconds((value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - EPOCH)
        case "binary":
            return value.hex().upper()
        case "variant" | "array" | "object":
            value = json.loads(value) if isinstance(value, str) else value
            return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False, default=str)
    return str(value)


def encode(result):
    types = [rowtype(*column) for column in result.columns]
    rows = [[cell(value, info) for value, info in zip(row, types)] for row in result.rows]
    counts = {"total": len(rows), "returned": len(rows), "version": 1}
    return {"rowtype": types, "rowset": rows, "queryResultFormat": "json", "statementTypeId": result.type_id, **counts}
