// What production has besides its objects, and a new server that has the same.
import { z } from 'zod';
import { ansiQuote } from '../../../../agent-image/sql/names.js';
import * as sandbox from '../../../../agent-image/warehouses/postgres/copy/environment.js';
import type { PostgresSetup } from '../../../../agent-image/warehouses/postgres/open-warehouse.js';
import {
  createProjectDatabase,
  tryQuery,
} from '../../../../agent-image/warehouses/postgres/set-up-server.js';
import { type Client, connect, queryRecord } from '../../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../../lib/warehouses/postgres/location.js';
import type { Server } from '../../../../lib/warehouses/postgres/server.js';
import { SAFE_EXTENSIONS } from '../../../../lib/warehouses/postgres/settings.js';

/** It has production's locale, and the extensions that need a superuser. */
export const EMPTY_DATABASE = 'midwatch_empty';
/** With these, the same rows give the same sums and the same order. */
const REPEATABLE = { max_parallel_workers_per_gather: '0', synchronize_seqscans: 'off' };

/** Its `user` is whom the project runs as. */
export interface Environment extends sandbox.Environment {
  /** The schemas of the search path that exist. */
  path: string[];
}

export async function readEnvironment(client: Client, setup: PostgresSetup): Promise<Environment> {
  await client.query('begin read only');
  const environment = await sandbox.readEnvironment(client, setup);
  const user = setup.projectUser ?? environment.user;
  const spelledOut = (environment.settings.search_path ?? '').replace('"$user"', () => ansiQuote(user));
  await client.query("select set_config('search_path', $1, true)", [spelledOut]);
  const pathSchema = z.object({ path: z.array(z.string()) });
  const { path } = await queryRecord(client, pathSchema, 'select pg_catalog.current_schemas(false) as path');
  await client.query('rollback');
  return { ...environment, user, path };
}

/** Returns the project's login, which is no superuser's, and how the server differs from production. */
export async function setUpServer(
  server: Server,
  admin: Client,
  major: number,
  production: Environment,
): Promise<{ login: Server['admin']; notes: string[] }> {
  const { user, database, settings } = production;
  const wanted = { database: EMPTY_DATABASE, major, user };
  const repeatable = { ...production, settings: { ...settings, ...REPEATABLE } };
  const { project, notices } = await createProjectDatabase(server, admin, wanted, repeatable);
  const missing = await installExtensions({ ...server.admin, database: EMPTY_DATABASE }, production);
  return { login: { ...project, database }, notes: [...notices, ...missing] };
}

/** A dump creates the trusted ones. */
async function installExtensions(login: Login, { user, extensions }: Environment): Promise<string[]> {
  const client = await connect(login);
  try {
    const { rows } = await client.query<{ name: string }>('select name from pg_available_extensions');
    const missing = extensions.filter(({ name }) => !rows.some((row) => row.name === name));
    for (const { name, schema } of extensions.filter((each) => SAFE_EXTENSIONS.includes(each.name)))
      await tryQuery(
        client,
        `create schema if not exists ${ansiQuote(schema)} authorization ${ansiQuote(user)};
        alter default privileges grant all on tables to ${ansiQuote(user)};
        create extension ${ansiQuote(name)} schema ${ansiQuote(schema)}`,
      );
    return missing.map(
      ({ name }) =>
        `The extension ${name} is not installed here. Install its package if the project uses it.`,
    );
  } finally {
    await client.end();
  }
}
