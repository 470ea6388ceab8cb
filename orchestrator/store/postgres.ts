import { Kysely, PostgresDialect, type PostgresPool, type PostgresPoolClient, sql } from 'kysely';
import pg from 'pg';
import { errorMessage, Outage, UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import { migrate } from './migrate.js';
import type { Tables } from './tables.js';

/** Any number, as long as every replica uses it. */
const MIGRATION_LOCK = 7_106_935;
/** SQLSTATEs: a broken connection, a shutdown or restart, too many connections, an idle session that was ended. */
const UNAVAILABLE = /^(08|57P0[1235]|53300|25P03)/;
/** A replica that has been demoted. A new connection may reach the primary. */
const READ_ONLY = '25006';

export async function openPostgres(url: string): Promise<Kysely<Tables>> {
  const pool = new pg.Pool({
    connectionString: url,
    application_name: 'midwatch',
    connectionTimeoutMillis: 10_000,
    query_timeout: 60_000,
    // A frozen replica must not block the others.
    idle_in_transaction_session_timeout: 30_000,
  });
  const db = new Kysely<Tables>({ dialect: new PostgresDialect({ pool: wrapPool(pool) }) });
  try {
    // Kysely creates its own two tables before it takes its lock.
    await db.transaction().execute(async (tx) => {
      await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(tx);
      await migrate(db);
    });
    return db;
  } catch (error) {
    await db.destroy();
    if (error instanceof UsageError) throw error;
    throw new UsageError(
      `Cannot open the PostgreSQL store: ${redact(errorMessage(error instanceof Outage ? error.cause : error))}\nCheck MIDWATCH_DATABASE_URL.`,
    );
  }
}

/** The pool as Kysely uses it, except that a connection which has failed is reported as such, and never used again. */
function wrapPool(pool: pg.Pool): PostgresPool {
  // The next query reports a lost connection. With no listener, it would end the process.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  return {
    connect: () =>
      pool.connect().then(wrapClient, (error: unknown) => Promise.reject(toOutage(error) ?? error)),
    end: () => pool.end(),
  };
}

/** pg would reuse a connection whose query timed out, and every later query would queue behind that one. */
function wrapClient(client: pg.PoolClient): PostgresPoolClient {
  let outage: Outage | undefined;
  async function query(sql: string, parameters: unknown[]) {
    // Also for the rollback, which would wait as long again and then hide the cause.
    if (outage) throw outage;
    return client.query(sql, parameters).catch((error: unknown) => {
      outage = toOutage(error);
      throw outage ?? error;
    });
  }
  return {
    // The other overload is for cursors, which the store does not use.
    query: query as unknown as PostgresPoolClient['query'],
    release: () => client.release(outage),
  };
}

function toOutage(error: unknown): Outage | undefined {
  const code = error instanceof pg.DatabaseError ? (error.code ?? '') : undefined;
  if (code !== undefined && code !== READ_ONLY && !UNAVAILABLE.test(code)) return undefined;
  return new Outage(`The PostgreSQL store is unavailable: ${errorMessage(error)}`, { cause: error });
}
