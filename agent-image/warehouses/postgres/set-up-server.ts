// Makes a new server resemble production: its locale, settings, roles, schemas and extensions. It holds no table yet.
import { type Client, connect, isServerError } from '../../../lib/warehouses/postgres/connection.js';
import type { Login } from '../../../lib/warehouses/postgres/location.js';
import { newPassword, type Server } from '../../../lib/warehouses/postgres/server.js';
import { SAFE_EXTENSIONS } from '../../../lib/warehouses/postgres/settings.js';
import { ansiQuote, literal } from '../../sql/names.js';
import { OWN_SCHEMA } from './catalog-sql.js';
import { REFUSAL_FUNCTION } from './copy/apply-steps.js';
import type { Environment } from './copy/environment.js';
import { ORIGINALS_TABLE } from './writes.js';

/** It has no tables, so the superuser connects to it. Production's own database may be `postgres`. */
export const ADMIN_DATABASE = 'template1';
const LOADER = 'midwatch_sandbox_loader';
const PACKAGES: Record<string, string> = { vector: 'pgvector', postgis: 'postgis-3' };

export interface ServerSetup {
  /** The role that the project's SQL runs as. It owns everything, and is no superuser. */
  project: Login;
  loader: Login;
  /** Why each of production's extensions is not installed, as a clause. */
  missingExtensions: Map<string, string>;
  /** How the server differs from production, a sentence each. */
  notices: string[];
}

interface Wanted {
  database: string;
  /** The server's version. */
  major: number;
  /** The name of the project's role. */
  user: string;
}

/** Creates production's roles and settings, and an empty database with its locale. The drill's server starts this way too. */
export async function createProjectDatabase(
  server: Server,
  admin: Client,
  { database, major, user }: Wanted,
  production: Environment,
): Promise<{ project: Server['admin']; notices: string[] }> {
  const project = { ...server.admin, user, password: newPassword() };
  const owner = ansiQuote(user);
  // The others have no rights. They exist for a hook's GRANT or OWNER TO.
  const others = production.roles.filter((role) => ![user, LOADER, server.admin.user].includes(role));
  await admin.query(`revoke all on database ${ADMIN_DATABASE} from public;
    create role ${owner} login password ${literal(project.password)};
    ${others.map((role) => `create role ${ansiQuote(role)} role ${owner};`).join('')}`);
  await admin.query('drop database postgres');
  const notices = [
    ...(await applySettings(admin, production)),
    ...(await createDatabase(admin, database, owner, production)),
  ];
  if (major !== production.major)
    notices.unshift(
      `The sandbox runs PostgreSQL ${major}, and production ${production.major}.${major < production.major ? ` Install the server of version ${production.major}, or newer SQL fails here.` : ''}`,
    );
  return { project, notices };
}

export async function setUpServer(
  server: Server,
  admin: Client,
  wanted: Wanted,
  production: Environment,
): Promise<ServerSetup> {
  const { database, major, user } = wanted;
  const { project, notices } = await createProjectDatabase(server, admin, wanted, production);
  const loader = { ...project, user: LOADER, password: newPassword() };
  const owner = ansiQuote(user);
  await admin.query(`create role ${LOADER} login bypassrls in role ${owner} password ${literal(loader.password)};
    alter role ${LOADER} set session_replication_role = replica; alter role ${LOADER} set track_counts = off;
    alter role ${LOADER} set check_function_bodies = off; alter role ${LOADER} set lock_timeout = '60s'`);

  const client = await connect({ ...server.admin, database });
  try {
    const schemas = production.schemas.map(
      (schema) => `create schema ${ansiQuote(schema)} authorization ${owner};`,
    );
    await client.query(`drop schema public; ${schemas.join('')}
      create schema ${OWN_SCHEMA} authorization ${LOADER}; grant usage on schema ${OWN_SCHEMA} to ${owner};
      ${REFUSAL_FUNCTION}; set role ${LOADER}; ${ORIGINALS_TABLE}; reset role`);
    return {
      project,
      loader,
      notices,
      missingExtensions: await installExtensions(client, major, production),
    };
  } finally {
    await client.end();
  }
}

/** The server's error. Empty on success. */
export function tryQuery(client: Client, sql: string): Promise<string> {
  return client.query(sql).then(
    () => '',
    (error: unknown) => (isServerError(error) ? error.message : Promise.reject(error)),
  );
}

async function applySettings(admin: Client, { settings }: Environment): Promise<string[]> {
  const notices: string[] = [];
  for (const [name, value] of Object.entries(settings)) {
    // FROM CURRENT keeps a list, such as the search path, as it is written.
    const sql = `select pg_catalog.set_config(${literal(name)}, ${literal(value)}, true); alter role all set ${name} from current`;
    // Those of English locales format as the default does.
    if ((await tryQuery(admin, sql)) && !/^(en_US|C)\b/.test(value))
      notices.push(
        `The sandbox cannot set ${name} to production's ${value}, so dates, numbers or text may be formatted differently.`,
      );
  }
  return notices;
}

/** A locale decides how text sorts. Where production's is not installed, ICU's for that language is the nearest. */
async function createDatabase(
  admin: Client,
  database: string,
  owner: string,
  production: Environment,
): Promise<string[]> {
  const { encoding, collate, ctype, provider, locale } = production;
  const create = (options: string) =>
    `create database ${ansiQuote(database)} owner ${owner} template template0 strategy file_copy encoding ${literal(encoding)} ${options}`;
  const icu = (name: string) => `locale_provider icu icu_locale ${literal(name)}`;
  const builtin = `locale_provider builtin builtin_locale ${literal(locale ?? '')}`;
  const own = provider === 'i' ? icu(locale ?? '') : provider === 'b' ? builtin : '';
  if (!(await tryQuery(admin, create(`lc_collate ${literal(collate)} lc_ctype ${literal(ctype)} ${own}`))))
    return [];
  if (own && !(await tryQuery(admin, create(`locale 'C' ${own}`)))) return [];

  const language = /^[a-z]{2,3}(?:[_-][A-Z]{2})?\b/.exec(locale ?? collate)?.[0].replace('_', '-');
  const hasIcu = language && !(await tryQuery(admin, create(`locale 'C' ${icu(language)}`)));
  if (!hasIcu) await admin.query(create("locale 'C'"));
  return [
    `Production's locale, ${locale ?? collate}, is not installed here, so the sandbox sorts text by ${hasIcu ? `ICU's ${language}` : 'its bytes'}. Install it (\`apt-get install locales-all\`) for the same order.`,
  ];
}

async function installExtensions(
  client: Client,
  major: number,
  { extensions }: Environment,
): Promise<Map<string, string>> {
  const { rows } = await client.query<{ name: string; trusted: string }>(
    'select name, bool_or(trusted) as trusted from pg_available_extension_versions group by name',
  );
  const missing = new Map<string, string>();
  for (const { name, schema } of extensions) {
    const available = rows.find((row) => row.name === name);
    const debianPackage = `postgresql-${major}-${PACKAGES[name] ?? name.replaceAll('_', '-')}`;
    if (!available) {
      missing.set(
        name,
        `the extension ${name} is not installed here. Install its package, such as ${debianPackage}`,
      );
    } else if (available.trusted !== 't' && !SAFE_EXTENSIONS.includes(name)) {
      missing.set(
        name,
        `the sandbox leaves out the extension ${name}, which could reach files or other servers`,
      );
    } else {
      const error = await tryQuery(client, `create extension ${ansiQuote(name)} schema ${ansiQuote(schema)}`);
      if (error) missing.set(name, `the sandbox could not install the extension ${name} (${error})`);
    }
  }
  return missing;
}
