"""The drivers' HTTP protocol, on loopback."""

import base64
import gzip
import hashlib
import json
import re
import secrets
import threading
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
from cryptography.hazmat.primitives.serialization import load_der_public_key
from fakesnow.converter import from_binding

from . import access, errors, results, text
from .errors import SnowflakeError
from .session import DEFAULTS, Call, Session

sessions = {}
answers = {}


def fingerprint(key):
    return "SHA256:" + base64.b64encode(hashlib.sha256(base64.b64decode(key)).digest()).decode()


def is_signed_by(user, token):
    subject = f"{user.parent.name}.{user.name}"
    for key in filter(None, map(user.props.get, ("RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2"))):
        try:
            public = load_der_public_key(base64.b64decode(key))
            # The Node driver gives its times in milliseconds, which Snowflake allows.
            claims = {"issuer": f"{subject}.{fingerprint(key)}", "subject": subject, "options": {"verify_iat": False}}
            jwt.decode(token, public, ["RS256"], **claims)
            return True
        except (jwt.PyJWTError, ValueError):
            pass
    return False


def state_of(session):
    parameters = {name: session.parameters[name] for name in DEFAULTS if name.endswith(("FORMAT", "ZONE"))}
    # Zero keeps binds in the request, since there is no stage to put them in.
    parameters |= {"AUTOCOMMIT": True, "CLIENT_TELEMETRY_ENABLED": False, "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 0}
    parameters |= {"CLIENT_PREFETCH_THREADS": 1, "CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY": 3600}
    return [{"name": name, "value": value} for name, value in parameters.items()]


def log_in(account, query, data):
    if data.get("AUTHENTICATOR", "").upper() != "SNOWFLAKE_JWT":
        raise SnowflakeError("390100", "08001", "Incorrect username or password was specified.")
    user = account.child("USER", data.get("LOGIN_NAME", "").upper())
    if not user or not is_signed_by(user, data.get("TOKEN", "")):
        raise SnowflakeError("390144", "08001", "JWT token is invalid.")
    if user.props.get("DISABLED") == "TRUE":
        raise SnowflakeError("390101", "08001", "User access disabled. Contact your local system administrator.")
    asked = {key: ".".join(text.parts(value)) for key, value in query.items()}
    role = asked.get("roleName") or user.props.get("DEFAULT_ROLE", "").upper()
    if role not in access.roles_of(user):
        if asked.get("roleName"):
            message = f"Role '{role}' specified in the connect string is not granted to this user."
            raise SnowflakeError("390186", "08001", f"{message} Contact your local system administrator.")
        role = "PUBLIC"
    session = Session(account, user, role)
    session.parameters |= {name.upper(): value for name, value in (data.get("SESSION_PARAMETERS") or {}).items()}

    def usable(parent, kind, name):
        found = parent and parent.child(kind, name)
        return found if found and access.has(session, found, "USAGE") else None

    warehouse = usable(account, "WAREHOUSE", asked.get("warehouse") or user.props.get("DEFAULT_WAREHOUSE", "").upper())
    database = usable(account, "DATABASE", asked.get("databaseName"))
    schema = usable(database, "SCHEMA", asked.get("schemaName") or "PUBLIC")
    session.warehouse, session.database, session.schema = (each and each.name for each in (warehouse, database, schema))
    token = secrets.token_urlsafe()
    sessions[token] = session
    info = {"databaseName": session.database, "schemaName": session.schema, "warehouseName": session.warehouse}
    tokens = {"token": token, "masterToken": token, "validityInSeconds": 3600, "masterValidityInSeconds": 14400}
    return {
        **tokens,
        "sessionId": session.id,
        "parameters": state_of(session),
        "sessionInfo": {**info, "roleName": role},
    }


def bound_value(kind, value):
    if value is None:
        return "NULL"
    if kind in ("FIXED", "REAL", "BOOLEAN"):
        return f"({value})::float" if kind == "REAL" else f"({value})" if str(value)[0] == "-" else str(value)
    if kind == "TEXT":
        return text.literal(value)
    return f"{text.literal(str(from_binding({'type': kind, 'value': value})))}::{kind}"


def bind(sql, bindings):
    sql = text.without_comments(sql)
    masked = text.masked(sql)
    marks = list(re.finditer(r"\?|(?<![:\w\]]):(\d+)", masked))

    def filled(start, end, row=None):
        pieces = []
        for at, mark in enumerate(marks, 1):
            if not (binding := bindings.get(mark[1] or str(at))):
                raise errors.compilation("002049", "42601", f"Bind variable {mark[0]} not set.")
            value = binding["value"] if row is None else binding["value"][row]
            pieces += [sql[start : mark.start()], bound_value(binding["type"], value)]
            start = mark.end()
        return "".join(pieces) + sql[start:end]

    first = next(iter(bindings.values()))["value"]
    if not isinstance(first, list):
        return filled(0, len(sql))
    start, end = re.search(r"\bvalues\s*(\(.*\))", masked, re.I | re.S).span(1)
    return sql[:start] + ", ".join(filled(start, end, row) for row in range(len(first))) + sql[end:]


def failure(error, **data):
    data |= {"errorCode": error.code, "sqlState": error.state}
    return {"success": False, "code": error.code, "message": error.message, "data": data}


def success(data=None):
    return {"success": True, "code": None, "message": None, "data": data}


def run(session, request_id, body):
    sql, bindings = body["sqlText"], body.get("bindings")
    if body.get("describeOnly"):
        raise errors.unsupported("describeOnly")
    call = Call(session, sql, bindings and bind(sql, bindings), body.get("parameters"), request_id)
    try:
        data = results.encode(call.run())
    except SnowflakeError as error:
        return failure(error, queryId=call.query_id)
    final = {f"final{each.title()}Name": getattr(session, each) for each in ("database", "schema", "warehouse", "role")}
    return success({**data, **final, "queryId": call.query_id, "parameters": state_of(session)})


def entry(call):
    facts = {name: getattr(call, name) for name in ("user", "role", "sql", "query_id", "query_tag", "warehouse_used")}
    return {**facts, "ok": not call.error, "wrote": [] if call.error else call.targets, "attempted": call.targets}


def answer(account, path, query, token, body):
    if path == "/statements":
        return [entry(call) for call in list(account.log)]
    if path == "/session/v1/login-request":
        with account.lock:
            return success(log_in(account, query, body["data"]))
    if not (session := sessions.get(token)):
        raise SnowflakeError("390111", "08001", "Session no longer exists.  New login required to access the service.")
    if path == "/queries/v1/query-request":
        # A driver that tires of waiting sends the same request again.
        key, mine = (token, query["requestId"]), Future()
        if answers.setdefault(key, mine) is mine:
            try:
                mine.set_result(run(session, query["requestId"], body))
            except Exception as error:
                mine.set_exception(error)
        return answers[key].result()
    is_closing = path == "/session" and query.get("delete")
    for call in list(account.running):
        is_named = call.query_id in path or (call.request_id and call.request_id == body.get("requestId"))
        if call.session is session and (is_closing or (path.endswith("/abort-request") and is_named)):
            threading.Thread(target=call.stop).start()
    if is_closing:
        del sessions[token]
        with session.link.turn:
            session.link.cursor.close()
    return success()


def serve(account):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get("Content-Encoding") == "gzip":
                body = gzip.decompress(body)
            token = self.headers.get("Authorization", "")[len('Snowflake Token="') : -1]
            try:
                reply = answer(account, url.path, dict(parse_qsl(url.query)), token, json.loads(body or "{}") or {})
            except SnowflakeError as error:
                reply = failure(error)
            except Exception as error:
                reply = failure(errors.internal(repr(error)))
            content = json.dumps(reply).encode()
            try:
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)
            except ConnectionError:
                self.close_connection = True

        do_GET = do_POST

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def server_bind(self):
            # The base class looks up the host's name.
            self.socket.bind(self.server_address)
            self.server_port = self.socket.getsockname()[1]

        def handle_error(self, *_):
            pass  # a client that went away

    return Server(("127.0.0.1", 0), Handler)
