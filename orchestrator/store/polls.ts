import type { Kysely } from 'kysely';
import { iso, type Tables } from './tables.js';

/** An existing poll keeps its state. */
export async function ensurePoll(db: Kysely<Tables>, name: string, state: unknown = null): Promise<void> {
  await db
    .insertInto('polls')
    .values({ name, polled_at: iso(0), state: JSON.stringify(state) })
    .onConflict((conflict) => conflict.column('name').doNothing())
    .execute();
}

/** `true` for one caller in each interval, however many replicas ask and however often they restart. */
export async function claimPoll(
  db: Kysely<Tables>,
  name: string,
  now: number,
  everyMs: number,
): Promise<boolean> {
  await ensurePoll(db, name);
  const claimed = await db
    .updateTable('polls')
    .set({ polled_at: iso(now) })
    .where('name', '=', name)
    .where('polled_at', '<=', iso(now - everyMs))
    .returning('name')
    .execute();
  return claimed.length > 0;
}

export async function readPollState(db: Kysely<Tables>, name: string): Promise<unknown> {
  const row = await db.selectFrom('polls').select('state').where('name', '=', name).executeTakeFirstOrThrow();
  return JSON.parse(row.state);
}

export async function savePollState(db: Kysely<Tables>, name: string, state: unknown): Promise<void> {
  const json = JSON.stringify(state);
  await db.updateTable('polls').set({ state: json }).where('name', '=', name).execute();
}

/** Deletes the retries from before `since`, and returns the task's others. */
export async function listTaskRetries(db: Kysely<Tables>, task: string, since: number) {
  await db.deleteFrom('task_retries').where('at', '<', iso(since)).execute();
  return db.selectFrom('task_retries').selectAll().where('task', '=', task).execute();
}

export async function saveTaskRetry(db: Kysely<Tables>, retry: Tables['task_retries']): Promise<void> {
  await db.insertInto('task_retries').values(retry).execute();
}
