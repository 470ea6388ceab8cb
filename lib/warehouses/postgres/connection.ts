import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import type { ConnectionOptions } from 'node:tls';
import type pg from 'pg';
import { z } from 'zod';
import { errorMessage, TemporaryError, UsageError } from '../../util/errors.js';
import { type Login, parseUrl, URL_VARIABLE } from './location.js';

export type Client = pg.Client;

const CONNECT_TIMEOUT_MS = 15_000;
const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];
/** The server is down, full or starting, or the network failed. */
const MAY_PASS =
  /^(08|53|57P|E(CONNREFUSED|CONNRESET|TIMEDOUT|HOSTUNREACH|NETUNREACH|AI_AGAIN|PIPE))|timeout|terminated/;

/** An error that the server sent, as opposed to one of the connection. */
export function isServerError(error: unknown): error is pg.DatabaseError {
  return error instanceof Error && 'severity' in error && 'code' in error;
}

/** The deployment's own login, if it has one. */
export function readLoginVariable(env = process.env): Login | undefined {
  const url = env[URL_VARIABLE]?.trim();
  if (!url) return undefined;
  const login = parseUrl(url);
  if (login) return login;
  throw new UsageError(
    `${URL_VARIABLE} must be postgres://USER:PASSWORD@HOST/DATABASE, with one host. Percent-encode the password.`,
  );
}

/** For messages. It has no password. */
export function describeLogin({ user, host, port, database }: Login): string {
  const { PGHOST, PGPORT } = process.env;
  return `${database} on ${host ?? PGHOST ?? 'localhost'}:${port ?? PGPORT ?? 5432}${user ? ` as ${user}` : ''}`;
}

/** Every value comes back as PostgreSQL's own text. TLS follows libpq's `sslmode`. */
export async function connect(login: Login): Promise<Client> {
  const mode = login.sslmode ?? process.env.PGSSLMODE ?? 'prefer';
  if (!SSL_MODES.includes(mode))
    throw new UsageError(`"sslmode" is "${mode}". Use one of ${SSL_MODES.join(', ')}.`);
  const hasTls = mode !== 'disable' && !(login.host ?? process.env.PGHOST)?.startsWith('/');
  try {
    return await open(login, hasTls && tlsOptions(login, mode)).catch((error: unknown) => {
      const isRefused = /does not support SSL|no pg_hba.conf entry/.test(errorMessage(error));
      return hasTls && isRefused && /allow|prefer/.test(mode) ? open(login, false) : Promise.reject(error);
    });
  } catch (error) {
    const { code = '' } = z.object({ code: z.string() }).safeParse(error).data ?? {};
    const problem = `Cannot connect to PostgreSQL (${describeLogin(login)}): ${errorMessage(error) || code}.`;
    throw MAY_PASS.test(code || errorMessage(error))
      ? new TemporaryError(`${problem} Check that the server is running and can be reached from here.`)
      : new UsageError(`${problem} Check the login, and its "sslmode" and "sslrootcert".`);
  }
}

async function open(
  { host, port, user, password, database, options, role }: Login,
  ssl: ConnectionOptions | false,
) {
  const { Client, escapeIdentifier } = (await import('pg')).default;
  const client = new Client({
    host,
    port,
    password,
    database,
    options,
    ssl,
    user: user ?? process.env.PGUSER ?? userInfo().username,
    application_name: 'midwatch',
    client_encoding: 'UTF8',
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    types: { getTypeParser: () => String },
  });
  // The next query reports a lost connection.
  client.on('error', () => {});
  try {
    await client.connect();
    if (role) await client.query(`set role ${escapeIdentifier(role)}`);
  } catch (error) {
    void client.end();
    throw error;
  }
  return client;
}

function tlsOptions(login: Login, mode: string): ConnectionOptions {
  const { PGSSLROOTCERT, PGSSLCERT, PGSSLKEY } = process.env;
  const { sslrootcert = PGSSLROOTCERT, sslcert = PGSSLCERT, sslkey = PGSSLKEY } = login;
  const [ca, cert, key] = [sslrootcert, sslcert, sslkey].map((file) =>
    file && file !== 'system' ? readFileSync(file) : undefined,
  );
  const checksName = mode === 'verify-full' || sslrootcert === 'system' || (mode === 'verify-ca' && !ca);
  return {
    ca,
    cert,
    key,
    rejectUnauthorized: checksName || (ca !== undefined && /require|verify/.test(mode)),
    ...(!checksName && { checkServerIdentity: () => undefined }),
  };
}

/** The rows of a query on the catalog, with JSON's types. */
export async function queryRecords<T>(
  client: Client,
  row: z.ZodType<T>,
  sql: string,
  values?: unknown[],
): Promise<T[]> {
  const { rows } = await client.query<{ list: string }>(
    `select coalesce(pg_catalog.json_agg(q), '[]') as list from (${sql}\n) as q`,
    values,
  );
  return z.array(row).parse(JSON.parse(rows[0]?.list ?? '[]'));
}

export async function queryRecord<T>(
  client: Client,
  row: z.ZodType<T>,
  sql: string,
  values?: unknown[],
): Promise<T> {
  const [first] = await queryRecords(client, row, sql, values);
  return row.parse(first);
}
