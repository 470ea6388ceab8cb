"""Shows each of dbt-postgres's statements to the sandbox first, which copies what it needs. pipelines/dbt/worker.py loads it."""

import functools


@functools.cache
def install_interceptor(rewrite):
    from dbt.adapters.postgres.connections import PostgresConnectionManager
    from dbt_common.exceptions import DbtDatabaseError

    add_query = PostgresConnectionManager.add_query

    def intercepted(manager, sql, *args, **options):
        [statement] = rewrite(sql, DbtDatabaseError)
        return add_query(manager, statement, *args, **options)

    PostgresConnectionManager.add_query = intercepted
