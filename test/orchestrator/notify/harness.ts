import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { OutboxWorker } from '../../../orchestrator/notify/outbox-worker.js';
import type { IncidentNotice, Notice } from '../../../orchestrator/store/notice.js';
import { openStore } from '../../../orchestrator/store/open-store.js';
import { countUndelivered, enqueueNotice } from '../../../orchestrator/store/outbox.js';
import { openSqlite } from '../../../orchestrator/store/sqlite.js';
import { newDatabase } from '../../support/postgres.js';
import { tempDir } from '../../support/repo.js';

export const REPORT = {
  outcome: 'pull_request',
  title: 'Read amount_cents',
  root_cause: 'The source renamed amount.',
  evidence: ['raw.orders has no amount'],
  tried: [],
  next_step: 'Review the pull request.',
  verdict: 'pass',
  pull_request_url: 'https://github.example/acme/analytics/pull/7',
  extent: {
    commit: 'c',
    stale: [{ name: 'revenue', kind: 'exposure', owner: 'finance' }],
    covers: [],
    others: [],
  },
} satisfies IncidentNotice['report'];

export const SLACK = { slack: '#data-eng-alerts', on_call: 'oncall@example.com' };
export const EMAIL = { email: ['team@example.com'], owner: 'owner@example.com' };

export function incident(change: Partial<IncidentNotice> = {}): IncidentNotice {
  const failure = { pipeline_id: 'shop', node: 'orders', error: 'Column amount not found' };
  return {
    kind: 'incident',
    id: 'i1',
    audience: SLACK,
    ...failure,
    count: 1,
    run_id: 'r1',
    findings: [],
    ...change,
  };
}

/** A store and an outbox worker, on a clock that only the test moves. */
export async function outbox(env: NodeJS.ProcessEnv, store = 'SQLite') {
  const db = await (store === 'SQLite'
    ? openSqlite(join(tempDir(), 'store.db'))
    : openStore(await newDatabase()));
  onTestFinished(() => db.destroy());
  const clock = { now: Date.now() };
  const logs: string[] = [];
  const log = (...line: unknown[]) => void logs.push(JSON.stringify(line));
  const replica = () => new OutboxWorker({ db, log, env, leaseMs: 30_000, now: () => clock.now });
  const outboxWorker = replica();
  const enqueue = (notice: Notice) => enqueueNotice({ db, now: clock.now }, notice);
  return {
    db,
    clock,
    logs,
    outboxWorker,
    replica,
    enqueue,
    undelivered: () => countUndelivered(db),
    send: (notice: Notice) => enqueue(notice).then(() => outboxWorker.deliverDue()),
    after(ms: number) {
      clock.now += ms;
      return outboxWorker.deliverDue();
    },
  };
}
