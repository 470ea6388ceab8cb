import { type Kysely, Migrator } from 'kysely';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import * as runs from './migrations/001-runs.js';
import * as incidents from './migrations/002-incidents.js';
import * as outbox from './migrations/003-outbox.js';
import * as jobs from './migrations/004-jobs.js';
import * as polls from './migrations/005-polls.js';
import * as scans from './migrations/006-scans.js';
import * as pullRequests from './migrations/007-pull-requests.js';
import * as chains from './migrations/008-chains.js';
import * as scorecard from './migrations/009-scorecard.js';
import * as recurrences from './migrations/010-recurrences.js';
import * as runsWithoutIncidents from './migrations/011-runs-without-incidents.js';
import * as pullRequestLimits from './migrations/012-pull-request-limits.js';
import * as runDiffs from './migrations/013-run-diffs.js';
import type { Tables } from './tables.js';

/** Append only: a released migration never changes. */
const MIGRATIONS = {
  '001-runs': runs,
  '002-incidents': incidents,
  '003-outbox': outbox,
  '004-jobs': jobs,
  '005-polls': polls,
  '006-scans': scans,
  '007-pull-requests': pullRequests,
  '008-chains': chains,
  '009-scorecard': scorecard,
  '010-recurrences': recurrences,
  '011-runs-without-incidents': runsWithoutIncidents,
  '012-pull-request-limits': pullRequestLimits,
  '013-run-diffs': runDiffs,
};

/** Brings the schema up to date. The caller keeps other processes out meanwhile. */
export async function migrate(db: Kysely<Tables>): Promise<void> {
  const provider = { getMigrations: () => Promise.resolve(MIGRATIONS) };
  const { error } = await new Migrator({ db, provider }).migrateToLatest();
  if (!error) return;
  if (!/previously executed migration .* is missing/.test(errorMessage(error))) throw error;
  throw new UsageError('The store was written by a newer midwatch. Upgrade midwatch.');
}
