"""sqlglot's column lineage. Reads a JSON list of {sql, dialect, tables}, and writes each query's sources by column."""

import json
import logging
import sys

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage

QUOTES = '"`'


def find_sources(sql, dialect, tables):
    dialect = {"postgresql": "postgres"}.get(dialect, dialect)
    schema = {name: dict.fromkeys(columns, "unknown") for name, columns in tables.items()}
    try:
        nodes = lineage(None, sqlglot.parse_one(sql, dialect=dialect), schema=schema, dialect=dialect)
    except (SqlglotError, ValueError):
        return None
    return {name.lower(): sorted(leaves(node)) for name, node in nodes.items()}


def leaves(root):
    return {
        f"{node.expression.name}.{node.name.split('.')[-1].strip(QUOTES)}".lower()
        for node in root.walk()
        if isinstance(node.expression, exp.Table)
    }


if __name__ == "__main__":
    logging.disable()
    json.dump([find_sources(**query) for query in json.load(sys.stdin)], sys.stdout)
