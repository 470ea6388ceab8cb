import type { Kysely } from 'kysely';
import type { Tables } from './tables.js';

/** Deletes transcripts, which quote production's rows, triggers and delivered notices. Reports stay. */
export async function pruneBefore(db: Kysely<Tables>, time: string): Promise<void> {
  const old = db.selectFrom('runs').select('id').where('ended_at', '<', time).where('event_count', '>', 0);
  for (const { id } of await old.execute()) {
    await db.deleteFrom('run_events').where('run_id', '=', id).execute();
    await db.updateTable('runs').set({ event_count: 0 }).where('id', '=', id).execute();
  }
  await db.deleteFrom('triggers').where('received_at', '<', time).execute();
  await db.deleteFrom('outbox').where('over_at', '<', time).where('due_at', 'is', null).execute();
}
