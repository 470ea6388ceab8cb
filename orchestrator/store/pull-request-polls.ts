// When a pull request is polled next, and which replica polls it.
import { type Kysely, sql } from 'kysely';
import { isUnleased, Lease, NO_LEASE } from './lease.js';
import { getPullRequest, parsePullRequest, type PullRequest, savePullRequest } from './pull-requests.js';
import { iso, type Tables } from './tables.js';
import { type StoreContext, type Transaction, withLock } from './transaction.js';

/** A burst of webhooks or alerts becomes one poll. */
const DEBOUNCE_MS = 1000;

/** Brings the next poll of the matching pull requests forward. It never delays one. */
export async function pollSoon(
  db: Kysely<Tables>,
  now: number,
  match: { run_id: string } | { repo: string; number: number } | { repo: string; phase: 'open' },
): Promise<void> {
  const soon = iso(now + DEBOUNCE_MS);
  await db
    .updateTable('pull_requests')
    .set({ poll_at: soon })
    .where((eb) => eb.and(match))
    .where((eb) => eb.or([eb('poll_at', 'is', null), eb('poll_at', '>', soon)]))
    .execute();
}

export function listDuePolls(db: Kysely<Tables>, now: number): Promise<{ run_id: string }[]> {
  return db
    .selectFrom('pull_requests')
    .select('run_id')
    .where('poll_at', '<=', iso(now))
    .orderBy('poll_at')
    .execute();
}

/** Another replica has taken the pull request over, so what this one read is out of date. */
export class LeaseLost extends Error {}

export interface LeasedPullRequest {
  pr: PullRequest;
  /** The only way to write it. Throws LeaseLost. */
  update(work: (pr: PullRequest, tx: Transaction) => Promise<unknown> | void): Promise<void>;
}

/** Of several replicas, one runs `poll`, which returns when to poll next. A `pollSoon` made meanwhile wins. */
export async function withDuePullRequest(
  stores: StoreContext,
  id: string,
  poll: (leased: LeasedPullRequest) => Promise<string | null>,
): Promise<void> {
  const { db, limits, now } = stores;
  const lease = new Lease('pull_requests', limits.failover_seconds * 1000, now, sql`run_id = ${id}`);
  const planned = iso(now() + limits.pull_request_poll_seconds * 1000);
  const row = await db
    .updateTable('pull_requests')
    .set({ ...lease.columns(), poll_at: planned })
    .where('run_id', '=', id)
    .where('poll_at', '<=', iso(now()))
    .where(isUnleased(now()))
    .returningAll()
    .executeTakeFirst();
  if (!row) return;
  const leased: LeasedPullRequest = {
    pr: parsePullRequest(row),
    update: (work) =>
      withLock(stores, async (tx) => {
        if (!(await lease.renew(tx.db))) throw new LeaseLost();
        const pr = await getPullRequest(tx.db, id);
        await work(pr, tx);
        await savePullRequest(tx.db, pr);
        leased.pr = pr;
      }),
  };
  const held = db.updateTable('pull_requests').where(lease.isHeld());
  try {
    await lease.keepDuring(db, async () => {
      const poll_at = await poll(leased);
      await held.set({ poll_at }).where('poll_at', '=', planned).execute();
    });
  } finally {
    await held.set(NO_LEASE).execute();
  }
}
