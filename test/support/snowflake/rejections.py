"""For tests: an account that rejects statements that the mock would run."""

import re

from . import errors, hooks, text
from .results import status


@hooks.statement(r"standin reject ({string})")
def set_rejected(call, match):
    """Statements that hold this pattern get a syntax error. An empty pattern rejects none."""
    call.session.account.props["rejected"] = text.string(match[1])
    return status()


@hooks.statement(r".*")
def reject(call, _):
    pattern = call.session.account.props.get("rejected")
    if found := pattern and re.search(pattern, call.text, re.I):
        raise errors.syntax(call.text, found.start())
