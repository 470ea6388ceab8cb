import { type Kysely, sql } from 'kysely';

/** What keeps the cost of an alert the same, however many incidents are open and runs are queued. */
export async function up(db: Kysely<unknown>): Promise<void> {
  for (const statement of [
    sql`create table incident_keys (key text not null, incident_id text not null, primary key (key, incident_id))`,
    sql`create index incident_keys_by_incident on incident_keys (incident_id)`,
    sql`create index open_incidents_by_alert on incidents (scope, last_alert_at) where closed_at is null`,
    sql`create index runs_by_waiting on runs (settled, waiting)`,
    sql`create index runs_with_cost on runs (ended_at) where cost_usd > 0`,
    sql`alter table runs add column patch_key text`,
    sql`create index runs_by_patch on runs (patch_key) where patch_key is not null`,
  ])
    await statement.execute(db);
}
