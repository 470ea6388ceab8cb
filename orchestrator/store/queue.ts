// The queries of dispatch/queue.ts and dispatch/breaker.ts.
import { type Kysely, sql, type Updateable } from 'kysely';
import { IS_SERVICE_RUN, iso, type Tables } from './tables.js';

function pendingRuns(db: Kysely<Tables>) {
  return db
    .selectFrom('runs')
    .select(['id', 'pipeline_id', 'state', 'mode', 'holder', 'waiting', 'fault', 'cost_usd', 'max_cost_usd'])
    .where('settled', '=', 0);
}

/** The runs that are queued, running, or ended with their result not yet recorded. Oldest first. */
export function listPendingRuns(db: Kysely<Tables>) {
  return pendingRuns(db).orderBy('id').execute();
}

/** The same, without the queued runs that have been given a reason to wait. There may be thousands of those. */
export async function listUnblockedRuns(db: Kysely<Tables>): Promise<PendingRun[]> {
  const runs = await pendingRuns(db).where('waiting', 'is', null).execute();
  return runs.sort((a, b) => (a.id < b.id ? -1 : 1));
}
export type PendingRun = Awaited<ReturnType<typeof listPendingRuns>>[number];

export async function hasQueuedOrEndedRuns(db: Kysely<Tables>): Promise<boolean> {
  return Boolean(await pendingRuns(db).where('state', '!=', 'running').limit(1).executeTakeFirst());
}

export async function updatePendingRun(
  db: Kysely<Tables>,
  id: string,
  change: Pick<Updateable<Tables['runs']>, 'waiting' | 'fault' | 'settled'>,
): Promise<void> {
  await db.updateTable('runs').set(change).where('id', '=', id).execute();
}

/** What the model has cost today. A run counts on the day that it ends. */
export async function sumSpentToday(db: Kysely<Tables>, now: number): Promise<number> {
  const { total } = await db
    .selectFrom('runs')
    .select((eb) => eb.fn.sum('cost_usd').as('total'))
    .where(IS_SERVICE_RUN)
    // A literal, so that the partial index applies.
    .where('cost_usd', '>', sql.lit(0))
    .where((eb) => eb.or([eb('ended_at', '>=', iso(now).slice(0, 10)), eb('ended_at', 'is', null)]))
    .executeTakeFirstOrThrow();
  return Number(total ?? 0);
}

export function readBreaker(db: Kysely<Tables>) {
  return db.selectFrom('dispatch').select(['fault', 'fault_since', 'probe_at']).executeTakeFirstOrThrow();
}
type Breaker = Awaited<ReturnType<typeof readBreaker>>;

export async function updateBreaker(db: Kysely<Tables>, change: Partial<Breaker>): Promise<void> {
  await db.updateTable('dispatch').set(change).execute();
}
