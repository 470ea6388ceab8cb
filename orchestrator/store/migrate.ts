import { type Kysely, Migrator } from 'kysely';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { convertPlaceholders } from './migrations/011-runs-without-incidents.js';
import { convertPullRequestCounts } from './migrations/012-pull-request-limits.js';
import { convertReports } from './migrations/013-run-diffs.js';
import type { Tables } from './tables.js';

/** Append only: a released migration never changes. */
const MIGRATIONS = {
  '001-runs': await import('./migrations/001-runs.js'),
  '002-incidents': await import('./migrations/002-incidents.js'),
  '003-outbox': await import('./migrations/003-outbox.js'),
  '004-jobs': await import('./migrations/004-jobs.js'),
  '005-polls': await import('./migrations/005-polls.js'),
  '006-scans': await import('./migrations/006-scans.js'),
  '007-pull-requests': await import('./migrations/007-pull-requests.js'),
  '008-chains': await import('./migrations/008-chains.js'),
  '009-scorecard': await import('./migrations/009-scorecard.js'),
  '010-recurrences': await import('./migrations/010-recurrences.js'),
  '011-runs-without-incidents': await import('./migrations/011-runs-without-incidents.js'),
  '012-pull-request-limits': await import('./migrations/012-pull-request-limits.js'),
  '013-run-diffs': await import('./migrations/013-run-diffs.js'),
  '014-incident-keys': await import('./migrations/014-incident-keys.js'),
  '015-history-indexes': await import('./migrations/015-history-indexes.js'),
  '016-pages': await import('./migrations/016-pages.js'),
};

/** Brings the schema up to date. The caller keeps other processes out meanwhile. */
export async function migrate(db: Kysely<Tables>): Promise<void> {
  const provider = { getMigrations: () => Promise.resolve(MIGRATIONS) };
  const { error } = await new Migrator({ db, provider }).migrateToLatest();
  if (!error) return;
  if (!/previously executed migration .* is missing/.test(errorMessage(error))) throw error;
  throw new UsageError('The store was written by a newer midwatch. Upgrade midwatch.');
}

/** A dispatcher or a Job of version 0.1.0 may still write after the migration, as in a rolling upgrade. */
export async function convertOldRows({ db }: { db: Kysely<Tables> }): Promise<void> {
  for (const convert of [convertPlaceholders, convertPullRequestCounts, convertReports]) await convert(db);
}
