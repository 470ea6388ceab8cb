import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { EarlierRun } from '../../lib/contracts/follow-up.js';
import { type Report, truncateDiff } from '../../lib/contracts/run-report.js';
import { openStore } from '../../orchestrator/store/open-store.js';
import type { PullRequestRow } from '../../orchestrator/store/pull-requests.js';
import type { RunRequest } from '../../orchestrator/store/run.js';
import { RunStore } from '../../orchestrator/store/run-store.js';
import { openSqlite } from '../../orchestrator/store/sqlite.js';
import { iso } from '../../orchestrator/store/tables.js';
import { newDatabase } from './postgres.js';
import { tempDir } from './repo.js';
import { DIAGNOSIS, LONG_LEASE, REQUEST } from './runs.js';

interface Past {
  pipeline?: string;
  /** With them, the run has an incident. */
  alerts?: number;
  earlier?: string;
  request?: Partial<RunRequest>;
  turns?: number;
  cost_usd?: number;
  minutes?: number;
}

/** A store that a test fills with past runs, by a clock that they move. It starts on a Monday. */
export async function history(kind = 'SQLite') {
  const home = tempDir();
  const db = await (kind === 'SQLite'
    ? openSqlite(join(home, 'midwatch.db'))
    : openStore(await newDatabase()));
  onTestFinished(() => db.destroy());
  const clock = { now: Date.parse('2030-01-07T03:00:00Z') };
  const store = new RunStore(db, () => clock.now);

  async function start({ pipeline = 'shop', alerts, earlier, request, turns = 0, cost_usd = 0 }: Past = {}) {
    const incident_id = `incident ${++clock.now}`;
    if (alerts) {
      const facts = JSON.stringify({
        failure: { error: 'NUL \0, \\u and \ud800', vars: { alerts: 99 } },
        alerts,
      });
      await db
        .insertInto('incidents')
        .values({ id: incident_id, scope: '', cause: incident_id, last_alert_at: iso(clock.now), facts })
        .execute();
    }
    const before: EarlierRun | undefined = earlier
      ? { ...DIAGNOSIS, run_id: earlier, kind: 'repair' }
      : undefined;
    const id = await store.create(
      { ...REQUEST, pipeline: { ...REQUEST.pipeline, id: pipeline }, earlier: before, ...request },
      alerts ? { incident_id } : LONG_LEASE,
    );
    await store.start(id);
    await store.record(id, 'repair', { type: 'spend', turns, cost_usd });
    return id;
  }
  async function finish(id: string, report: Partial<Report> = {}, diff?: string) {
    await store.record(id, 'publish', {
      type: 'finished',
      report: { ...DIAGNOSIS, outcome: 'pull_request', ...report },
      diff: diff === undefined ? undefined : truncateDiff(diff),
    });
  }
  async function ended(past: Past = {}, report?: Partial<Report>, diff?: string) {
    const id = await start(past);
    clock.now += (past.minutes ?? 1) * 60_000;
    await finish(id, report, diff);
    return id;
  }
  async function recordPullRequest(
    run_id: string,
    state: PullRequestRow['state'],
    rest: Partial<PullRequestRow> = {},
  ) {
    const closed_at = state === 'open' ? null : iso(clock.now);
    await db
      .insertInto('pull_requests')
      .values({ run_id, state, closed_at, facts: '{}', ...rest })
      .execute();
  }
  return { home, db, clock, store, start, finish, ended, recordPullRequest };
}
