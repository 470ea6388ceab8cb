import { type Kysely, sql } from 'kysely';

/** Without these, `/metrics` and the housekeeping read every past run, trigger and notice. */
export async function up(db: Kysely<unknown>): Promise<void> {
  for (const statement of [
    sql`create index if not exists runs_by_state on runs (state, outcome, mode, created_at)`,
    sql`create index if not exists runs_with_transcript on runs (ended_at) where event_count > 0`,
    sql`create index if not exists runs_with_old_count on runs (pull_request, id, mode) where pull_request is not null`,
    sql`create index if not exists triggers_by_time on triggers (received_at)`,
    sql`create index if not exists outbox_by_end on outbox (over_at)`,
  ])
    await statement.execute(db);
}
