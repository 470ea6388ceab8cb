import { Kysely, PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import { errorMessage, Outage, UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import { migrate } from './migrate.js';
import { wrapPool } from './postgres-pool.js';
import type { Tables } from './tables.js';

/** Any number, as long as every replica uses it. */
const MIGRATION_LOCK = 7_106_935;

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
