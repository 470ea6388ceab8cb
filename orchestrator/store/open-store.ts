import { join } from 'node:path';
import type { Kysely } from 'kysely';
import { UsageError } from '../../lib/util/errors.js';
import { stateFolder } from '../config/home.js';
import type { Tables } from './tables.js';

/** PostgreSQL when MIDWATCH_DATABASE_URL is set, else SQLite under MIDWATCH_HOME. It is migrated if need be. */
export async function openStore(url = process.env.MIDWATCH_DATABASE_URL?.trim()): Promise<Kysely<Tables>> {
  if (!url) return (await import('./sqlite.js')).openSqlite(join(stateFolder(), 'midwatch.db'));
  if (/^postgres(ql)?:\/\//i.test(url)) return (await import('./postgres.js')).openPostgres(url);
  throw new UsageError('MIDWATCH_DATABASE_URL must start with postgres://. Unset it to use SQLite.');
}
