import { setImmediate } from 'node:timers/promises';
import { type Kysely, sql } from 'kysely';
import type { Tables } from './tables.js';

/** A backlog, as after lowering `transcript_days`, goes in steps, with requests answered in between. */
const ROWS_AT_ONCE = 200;
const TRANSCRIPTS_AT_ONCE = 20;

/** Deletes transcripts, which quote production's rows, triggers and delivered notices. Reports stay. */
export async function pruneBefore(db: Kysely<Tables>, time: string): Promise<void> {
  // A literal, as in the partial index.
  const runs = db
    .selectFrom('runs')
    .select('id')
    .where('ended_at', '<', time)
    .where('event_count', '>', sql.lit(0));
  await inSteps(runs.limit(TRANSCRIPTS_AT_ONCE), async (ids) => {
    await db.deleteFrom('run_events').where('run_id', 'in', ids).execute();
    await db.updateTable('runs').set({ event_count: 0 }).where('id', 'in', ids).execute();
  });

  const triggers = db.selectFrom('triggers').select('id').where('received_at', '<', time);
  await inSteps(triggers.limit(ROWS_AT_ONCE), (ids) =>
    db.deleteFrom('triggers').where('id', 'in', ids).execute(),
  );

  const isOver = sql<boolean>`over_at < ${time} and due_at is null`;
  const notices = db.selectFrom('outbox').select('notice_id as id').where(isOver);
  await inSteps(notices.limit(ROWS_AT_ONCE), (ids) =>
    db.deleteFrom('outbox').where('notice_id', 'in', ids).where(isOver).execute(),
  );
}

async function inSteps(
  next: { execute(): Promise<{ id: string }[]> },
  remove: (ids: string[]) => Promise<unknown>,
): Promise<void> {
  for (let rows; (rows = await next.execute()).length > 0; await setImmediate())
    await remove(rows.map(({ id }) => id));
}
