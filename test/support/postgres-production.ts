// A production database on the test server, owned by a role that is no superuser.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { openPostgres, type PostgresSetup } from '../../agent-image/warehouses/postgres/open-warehouse.js';
import { connect } from '../../lib/warehouses/postgres/connection.js';
import { parseUrl } from '../../lib/warehouses/postgres/location.js';
import { onPostgres, postgresFolder } from './postgres.js';

export type Production = Awaited<ReturnType<typeof newProduction>>;

/** dbt with dbt-postgres, for MIDWATCH_DBT. */
export const postgresDbt = (): string => JSON.parse(process.env.TEST_DBTS ?? '{}').postgres;

export async function newProduction(statements: string[] = []) {
  const id = randomBytes(4).toString('hex');
  const [database, user] = [`shop_${id}`, `etl_${id}`];
  await onPostgres(`create role ${user} login`);
  await onPostgres(`create database ${database} owner ${user}`);
  const superuser = { ...parseUrl(process.env.TEST_POSTGRES_URL ?? ''), database };
  const login = { ...superuser, user };
  const url = `postgres://${user}@${login.host}:${login.port}/${database}`;
  const runAs = (who: typeof superuser) => async (sql: string) => {
    const client = await connect(who);
    const results = await client.query({ text: sql, rowMode: 'array' }).finally(() => client.end());
    return [results].flat().at(-1)?.rows as (string | null)[][];
  };
  for (const statement of statements) await runAs(login)(statement);
  return {
    login,
    url,
    /** Runs a script as the owner, and returns the last statement's rows. */
    query: runAs(login),
    asSuperuser: runAs(superuser),
    recordStatistics: () =>
      runAs(superuser)(
        `create extension pg_stat_statements; alter database ${database} set pg_stat_statements.track = top`,
      ),
    /** A profiles.yml for a project whose profile is `name`. */
    profile(name: string, schema = 'analytics') {
      const prod = {
        type: 'postgres',
        host: login.host,
        port: login.port,
        user,
        password: 'unused',
        dbname: database,
        schema,
      };
      return JSON.stringify({ [name]: { target: 'prod', outputs: { prod } } });
    },
    /** Runs a script as a person would, and throws on its first error. */
    psql: (script: string, as = user) =>
      execFileSync(
        join(postgresFolder() ?? '', 'psql'),
        ['-qX', '-v', 'ON_ERROR_STOP=1', `postgres://${as}@${login.host}:${login.port}/${database}`],
        { input: script, encoding: 'utf8', stdio: 'pipe', env: { PGOPTIONS: '-c lock_timeout=20s' } },
      ),
    /** Roles belong to the whole server, so each gets a suffix. */
    async newRole(name: string, options = '') {
      await runAs(superuser)(`create role ${name}_${id} login ${options}`);
      return `${name}_${id}`;
    },
    /** Every object and row, without the random key that newer releases of pg_dump add. */
    dump: () =>
      execFileSync(
        join(postgresFolder() ?? '', 'pg_dump'),
        [`${process.env.TEST_POSTGRES_URL}/${database}`],
        {
          encoding: 'utf8',
        },
      ).replace(/^\\(un)?restrict .*/gm, ''),
    openSandbox: (setup: Partial<PostgresSetup> = {}) =>
      openPostgres({ login, database, projectUser: user, ...setup }, new AbortController().signal),
  };
}
