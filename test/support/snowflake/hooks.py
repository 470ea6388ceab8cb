"""Where modules register what they add."""

import re
from collections import defaultdict

from .text import NAME, STRING

STATEMENTS = []
REWRITES = []
SYSTEM_VIEWS = {}
TABLE_FUNCTIONS = {}
LISTENERS = defaultdict(list)


def statement(pattern):
    """A space stands for any white space. The text has its comments blanked, and its binds filled in."""
    source = pattern.replace(" ", r"\s+").replace("{name}", NAME).replace("{string}", STRING)
    compiled = re.compile(rf"\s*(?:{source})\s*", re.I | re.S)
    return lambda handler: STATEMENTS.append((compiled, handler)) or handler


def rewrite(function):
    REWRITES.append(function)
    return function


def system_view(name):
    return lambda function: SYSTEM_VIEWS.setdefault(name, function)


def table_function(name):
    return lambda function: TABLE_FUNCTIONS.setdefault(name, function)


def on(event):
    return lambda function: LISTENERS[event].append(function) or function


def emit(event, *args):
    for listener in LISTENERS[event]:
        listener(*args)
