"""The one account that every session shares."""

import threading

import duckdb
from fakesnow import macros

from . import functions
from .catalog import Object, now

NAME = "STANDIN"
SYSTEM_ROLES = {
    "ACCOUNTADMIN": (
        None,
        [
            "CREATE INTEGRATION",
            "CREATE RESOURCE MONITOR",
            "EXECUTE TASK",
            "EXECUTE MANAGED TASK",
            "MONITOR EXECUTION",
            "MONITOR USAGE",
            "APPLY MASKING POLICY",
            "APPLY ROW ACCESS POLICY",
            "APPLY TAG",
        ],
    ),
    "SYSADMIN": ("ACCOUNTADMIN", ["CREATE DATABASE", "CREATE WAREHOUSE"]),
    "SECURITYADMIN": ("ACCOUNTADMIN", ["MANAGE GRANTS"]),
    "USERADMIN": ("SECURITYADMIN", ["CREATE USER", "CREATE ROLE"]),
    "PUBLIC": (None, []),
}
DATABASE_ROLES = ("GOVERNANCE_VIEWER", "OBJECT_VIEWER", "USAGE_VIEWER", "SECURITY_VIEWER", "CORTEX_USER")


class Account(Object):
    def __init__(self, admin_key):
        super().__init__("ACCOUNT", NAME)
        self.lock = threading.RLock()
        self.log = []  # each finished Call
        self.running = []
        # No statement may make DuckDB fetch an extension or touch a file.
        closed = {"enable_external_access": False, "autoinstall_known_extensions": False, "temp_directory": ""}
        self.duck = duckdb.connect(config={"lambda_syntax": "ENABLE_SINGLE_ARROW", "threads": 2, **closed})
        self.duck.execute(macros.creation_sql("memory") + functions.MACROS)
        for name, (holder, privileges) in SYSTEM_ROLES.items():
            role = Object("ROLE", name, self).attach()
            role.grants = {("USAGE", holder): now()} if holder else {}
            self.grants |= {(privilege, name): now() for privilege in privileges}
        shared = Object("DATABASE", "SNOWFLAKE", self).attach()
        shared.grants = {("USAGE", "PUBLIC"): now(), ("IMPORTED PRIVILEGES", "ACCOUNTADMIN"): now()}
        for name in DATABASE_ROLES:
            Object("DATABASE ROLE", name, shared).attach()
        Object("WAREHOUSE", "COMPUTE_WH", self, "ACCOUNTADMIN").attach()
        defaults = {"DEFAULT_ROLE": "ACCOUNTADMIN", "DEFAULT_WAREHOUSE": "COMPUTE_WH"}
        admin = Object("USER", "ADMIN", self, "ACCOUNTADMIN", RSA_PUBLIC_KEY=admin_key, **defaults).attach()
        admin.props["roles"] = {"ACCOUNTADMIN": now()}
