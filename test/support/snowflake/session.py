"""A login's state, and the running of one statement."""

import copy
import re
import threading
import time
import traceback
import uuid

import duckdb

from . import errors, hooks, text, writes
from .catalog import ids, now
from .errors import SnowflakeError
from .results import Result

DEFAULTS = {
    "QUERY_TAG": "",
    "STATEMENT_TIMEOUT_IN_SECONDS": "172800",
    "ABORT_DETACHED_QUERY": "false",
    "TIMEZONE": "America/Los_Angeles",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "TIME_OUTPUT_FORMAT": "HH24:MI:SS",
    "TIMESTAMP_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3",
    "TIMESTAMP_LTZ_OUTPUT_FORMAT": "",
    "TIMESTAMP_TZ_OUTPUT_FORMAT": "",
    "BINARY_OUTPUT_FORMAT": "HEX",
}
SCRIPT = re.compile(
    r"\s*(create\s[^;]*\b(task|procedure)\s[^;]*\bas\s+)?(declare|begin)\s+(?!transaction|work|name)\w", re.I
)


class Session:
    def __init__(self, account, user, role):
        self.id = next(ids)
        self.account, self.user, self.role = account, user, role
        self.has_secondary_roles = "ALL" in user.props.get("DEFAULT_SECONDARY_ROLES", "ALL").upper()
        self.database = self.schema = self.warehouse = None
        self.parameters = DEFAULTS | {name: user.props[name] for name in DEFAULTS if name in user.props}
        self.temporary = {}
        self.is_in_body = False  # of a view, a function or another object in a schema
        self.link = Link(account.duck.cursor())

    @property
    def call(self):
        return self.link.call

    def acting_as(self, role, schema=None):
        """The same connection and transaction with an owner's rights, as a view or a procedure has them."""
        other = copy.copy(self)
        other.role, other.has_secondary_roles, other.temporary = role, False, {}
        if schema:
            other.database, other.schema, other.is_in_body = *schema.path, True
        return other

    def run(self, sql, **options):
        return Call(self, sql, **options).run()

    def duck(self, sql, is_slow=False):
        """Runs DuckDB's SQL. While a slow statement runs, other sessions go on."""
        cursor = self.link.cursor
        if is_slow:
            self.account.lock.release()
        try:
            self.call.check()
            cursor.execute(sql)
            columns = [(text.uncased(name), str(kind)) for name, kind, *_ in cursor.description or []]
            return Result(columns, cursor.fetchall())
        finally:
            if is_slow:
                self.account.lock.acquire()

    def end_transaction(self, verb="commit"):
        link = self.link
        if link.has_written:
            link.cursor.execute(verb)
        self.call.effects += link.effects if verb == "commit" else []
        link.is_open, link.has_written, link.effects = False, False, []


class Link:
    def __init__(self, cursor):
        self.cursor, self.call, self.timezone = cursor, None, None
        self.turn = threading.RLock()
        self.is_open = self.has_written = False
        self.effects = []  # that wait for the commit


class Call:
    def __init__(self, session, sql, bound=None, parameters=None, request_id=None):
        self.session, self.sql, self.request_id = session, sql, request_id
        self.text = re.sub(r"[\s;]+\Z", "", text.without_comments(bound or sql))
        self.verb = re.match(r"\W*(\w*)", self.text)[1].upper()
        self.parameters = session.parameters | (parameters or {})
        self.query_id, self.query_tag = str(uuid.uuid4()), self.parameters["QUERY_TAG"]
        self.user, self.role, self.warehouse = session.user.name, session.role, session.warehouse
        self.database, self.schema = session.database, session.schema
        self.started, self.ended = now(), None
        self.result = self.error = self.stop_reason = self.outer = None
        self.needs_compute = self.warehouse_used = False
        self.read, self.targets = [], []  # the objects that it read, and the names that it set out to write
        self.effects = []  # each is called with the time at which the statement took effect

    def use_warehouse(self):
        session = self.session
        warehouse = session.account.child("WAREHOUSE", session.warehouse)
        if not warehouse:
            advice = "Select an active warehouse with the 'use warehouse' command."
            raise SnowflakeError("000606", "57P03", f"No active warehouse selected in the current session.  {advice}")
        hooks.emit("warehouse", self, warehouse)
        self.warehouse_used = True

    def check(self):
        if self.stop_reason:
            raise self.stop_reason

    def stop(self, reason=None):
        self.stop_reason = reason or SnowflakeError("000604", "57014", "SQL execution canceled")
        # An interrupt is lost unless DuckDB is running at that moment.
        while not self.ended:
            self.session.link.cursor.interrupt()
            time.sleep(0.02)

    def run(self):
        session, link = self.session, self.session.link
        limit = int(self.parameters["STATEMENT_TIMEOUT_IN_SECONDS"]) or 604800
        message = f"Statement reached its statement or warehouse timeout of {limit} second(s) and was canceled."
        timer = threading.Timer(limit, self.stop, [SnowflakeError("000630", "57014", message)])
        is_nested = session.account.lock._is_owned()
        with link.turn:
            # Held once, so that a slow statement can let go of it.
            if not is_nested:
                session.account.lock.acquire()
            self.outer, link.call = link.call, self
            session.account.running.append(self)
            timer.start()
            try:
                self.result = self.dispatch()
            except SnowflakeError as error:
                self.error = error
            except duckdb.Error as error:
                self.error = self.stop_reason or errors.from_duckdb(error, self.text)
            except Exception:
                self.error = errors.internal(f"{self.sql}\n{traceback.format_exc()}")
            timer.cancel()
            self.ended, link.call = now(), self.outer
            try:
                for effect in self.effects:
                    effect(self.ended)
                session.account.running.remove(self)
                session.account.log.append(self)
                hooks.emit("finished", self)
            finally:
                if not is_nested:
                    session.account.lock.release()
        if self.error:
            raise self.error
        return self.result

    def dispatch(self):
        session, link = self.session, self.session.link
        self.targets = writes.targets(self.text, session)
        masked = text.masked(self.text)
        count = len([piece for piece in masked.split(";") if piece.strip()])
        if count == 0:
            raise errors.compilation("000900", "42601", "Empty SQL statement.")
        if count > 1 and not SCRIPT.match(masked):
            message = f"Actual statement count {count} did not match the desired statement count 1."
            raise SnowflakeError("000008", "0A000", message)
        if self.verb in ("CREATE", "ALTER", "DROP", "UNDROP", "GRANT", "REVOKE", "COMMENT"):
            session.end_transaction()
        if link.timezone != self.parameters["TIMEZONE"]:
            link.cursor.execute("set TimeZone = ?", [self.parameters["TIMEZONE"]])
            link.timezone = self.parameters["TIMEZONE"]
        for pattern, handler in hooks.STATEMENTS:
            if (match := pattern.fullmatch(self.text)) and (result := handler(self, match)):
                return result
        raise errors.syntax(self.text, len(self.text) - len(self.text.lstrip()))
