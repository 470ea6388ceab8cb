import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Diagnosis } from '../../lib/contracts/run-report.js';
import { Lease } from '../../orchestrator/store/lease.js';
import { RunStore } from '../../orchestrator/store/run-store.js';
import type { RunRequest } from '../../orchestrator/store/run.js';
import { openSqlite } from '../../orchestrator/store/sqlite.js';
import { tempDir } from './repo.js';

export const REQUEST: RunRequest = {
  workflow: 'fix-broken-pipeline',
  instructions: 'Fix it.',
  model: 'opus',
  max_turns: 5,
  max_cost_usd: 1,
  timeout_minutes: 1,
  pipeline: { id: 'shop', repo: '/srv/shop', path: '.', variables: [] },
  failure: {},
  caveats: [],
  publish: false,
};

export const DIAGNOSIS: Diagnosis = {
  title: 'amount was renamed',
  root_cause: 'The source calls it total now.',
  evidence: ['total holds the same values'],
  tried: [],
};

export const LONG_LEASE = new Lease('runs', 0, () => Date.parse('2100-01-01'));

/** The store of `home`, open until the test ends. */
export async function tempStore(now = Date.now, home = tempDir()): Promise<RunStore> {
  const db = await openSqlite(join(home, 'midwatch.db'));
  onTestFinished(() => db.destroy());
  return new RunStore(db, now);
}
