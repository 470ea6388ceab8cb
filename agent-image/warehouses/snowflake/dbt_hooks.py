"""Keeps dbt-snowflake inside the sandbox. pipelines/dbt/worker.py loads it."""

import functools
import os
import weakref

# Set before the connector loads, which would otherwise probe the cloud metadata addresses.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["SF_TELEMETRY_DISABLE_CONNECTION_SHAPE"] = "true"


@functools.cache
def install_interceptor(rewrite):
    from snowflake.connector.cursor import SnowflakeCursor
    from snowflake.connector.errors import ProgrammingError

    known, execute = weakref.WeakSet(), SnowflakeCursor.execute
    error_type = functools.partial(ProgrammingError, send_telemetry=False)

    def intercepted(cursor, sql, *args, **options):
        *first, statement = rewrite(sql, error_type, cursor.connection not in known)
        for setting in first:
            execute(cursor, setting)
        known.add(cursor.connection)
        return execute(cursor, statement, *args, **options)

    SnowflakeCursor.execute = intercepted
