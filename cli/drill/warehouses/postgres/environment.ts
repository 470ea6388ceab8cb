// What production has besides its objects, and a new server that has the same.
import { z } from 'zod';
import { ansiQuote, literal } from '../../../../agent-image/sql/names.js';
import {
  type Client,
  connect,
  isServerError,
  queryRecord,
} from '../../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../../lib/warehouses/postgres/location.js';
import { newPassword, type Server } from '../../../../lib/warehouses/postgres/server.js';
import { RESULT_SETTINGS, SAFE_EXTENSIONS } from '../../../../lib/warehouses/postgres/settings.js';

/** The superuser connects only to it. Production's own database may be `postgres`. */
export const ADMIN_DATABASE = 'template1';
/** It has production's locale, and the extensions that need a superuser. */
export const EMPTY_DATABASE = 'midwatch_empty';
/** With these, the same rows give the same sums and the same order. */
const REPEATABLE = { max_parallel_workers_per_gather: '0', synchronize_seqscans: 'off' };

const environmentSchema = z.object({
  major: z.number(),
  database: z.string(),
  /** Whom the project runs as. */
  user: z.string(),
  encoding: z.string(),
  collate: z.string(),
  ctype: z.string(),
  provider: z.string().nullable(),
  locale: z.string().nullable(),
  settings: z.record(z.string(), z.string()),
  roles: z.array(z.string()),
  extensions: z.array(z.object({ name: z.string(), schema: z.string() })),
});
export type Environment = z.infer<typeof environmentSchema> & {
  /** The schemas of the search path that exist. */
  path: string[];
};

export async function readEnvironment(
  client: Client,
  { projectUser, searchPath }: { projectUser?: string; searchPath?: string },
): Promise<Environment> {
  await client.query('begin read only');
  const environment = await queryRecord(
    client,
    environmentSchema,
    `select current_setting('server_version_num')::int / 10000 as major, datname as database, coalesce($2, current_user) as user,
      pg_encoding_to_char(encoding) as encoding, datcollate as collate, datctype as ctype,
      to_jsonb(d) ->> 'datlocprovider' as provider, coalesce(to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticulocale') as locale,
      (select json_object_agg(name, coalesce(own, current_setting(name))) from unnest($1::text[]) as name left join lateral (
        select substr(setting, length(name) + 2) as own from pg_db_role_setting, unnest(setconfig) as setting
        where pg_get_userbyid(setrole) = nullif($2, session_user) and setdatabase in (0, d.oid) and starts_with(lower(setting), name || '=')
        order by setdatabase desc limit 1) as role_setting on true) as settings,
      array(select rolname from pg_roles where rolname !~ '^pg_') as roles,
      array(select json_build_object('name', extname, 'schema', nspname)
        from pg_extension as x join pg_namespace as n on n.oid = extnamespace order by x.oid) as extensions
    from pg_database as d where datname = current_database()`,
    [RESULT_SETTINGS, projectUser],
  );
  const { settings, user } = environment;
  settings.search_path = searchPath ?? settings.search_path ?? '';
  const spelledOut = settings.search_path.replace('"$user"', () => ansiQuote(user));
  await client.query("select set_config('search_path', $1, true)", [spelledOut]);
  const pathSchema = z.object({ path: z.array(z.string()) });
  const { path } = await queryRecord(client, pathSchema, 'select pg_catalog.current_schemas(false) as path');
  await client.query('rollback');
  return { ...environment, path };
}

/** Returns the project's login, which is no superuser's, and how the server differs from production. */
export async function setUpServer(
  server: Server,
  admin: Client,
  production: Environment,
): Promise<{ login: Server['admin']; notes: string[] }> {
  const { user, database, roles, settings } = production;
  const login = { ...server.admin, user, database, password: newPassword() };
  const owner = ansiQuote(user);
  // The others have no rights. They exist for a hook's GRANT or OWNER TO.
  const others = roles.filter((role) => role !== user && role !== server.admin.user);
  await admin.query(`revoke all on database ${ADMIN_DATABASE} from public;
    create role ${owner} login password ${literal(login.password)};
    ${others.map((role) => `create role ${ansiQuote(role)} role ${owner};`).join('')}`);
  await admin.query('drop database postgres');
  // A locale for formatting may not be installed. Both sides of every comparison then do without it.
  for (const [name, value] of Object.entries({ ...settings, ...REPEATABLE }))
    await succeeds(
      admin,
      `select set_config(${literal(name)}, ${literal(value)}, true); alter role ${owner} set ${name} from current`,
    );
  const notes = await createEmptyDatabase(admin, production);
  notes.push(...(await installExtensions({ ...server.admin, database: EMPTY_DATABASE }, production)));
  return { login, notes };
}

async function createEmptyDatabase(admin: Client, production: Environment): Promise<string[]> {
  const { user, encoding, collate, ctype, provider, locale } = production;
  const create = `create database ${EMPTY_DATABASE} owner ${ansiQuote(user)} template template0 strategy file_copy encoding ${literal(encoding)}`;
  const name = { i: 'icu', b: 'builtin' }[provider ?? ''];
  const own = name ? `locale_provider ${name} ${name}_locale ${literal(locale ?? '')}` : '';
  if (await succeeds(admin, `${create} lc_collate ${literal(collate)} lc_ctype ${literal(ctype)} ${own}`))
    return [];
  await admin.query(`${create} locale 'C'`);
  return [
    `Production's locale, ${locale ?? collate}, is not installed here, so the copy sorts text by its bytes.`,
  ];
}

/** A dump creates the trusted ones. */
async function installExtensions(login: Login, { user, extensions }: Environment): Promise<string[]> {
  const client = await connect(login);
  try {
    const { rows } = await client.query<{ name: string }>('select name from pg_available_extensions');
    const missing = extensions.filter(({ name }) => !rows.some((row) => row.name === name));
    for (const { name, schema } of extensions.filter((each) => SAFE_EXTENSIONS.includes(each.name)))
      await succeeds(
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

function succeeds(client: Client, sql: string): Promise<boolean> {
  return client.query(sql).then(
    () => true,
    (error: unknown) => (isServerError(error) ? false : Promise.reject(error)),
  );
}
