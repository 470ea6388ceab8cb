import { type Kysely, PostgresAdapter, sql } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema.alterTable('runs').addColumn('audience', 'text').execute();
  await db.schema.alterTable('pull_requests').addColumn('audience', 'text').execute();
  await db.schema.alterTable('pull_requests').addColumn('sent_alerts', 'text').execute();
  await db.schema.alterTable('scans').addColumn('run_id', 'text').execute();
  await sql`create index placeholder_incidents on incidents (id) where cause = 'scan'`.execute(db);
  await convertPlaceholders(db);
}

/**
 * Version 0.1.0 could queue only an incident's runs, so it made a placeholder incident, with the cause 'scan',
 * for each scan and for each manual run's pull request. This copies what they held to the rows that used them.
 */
export async function convertPlaceholders<Schema>(db: Kysely<Schema>): Promise<void> {
  // PostgreSQL refuses JSON that holds an escaped NUL or half a surrogate pair.
  const facts =
    db.getExecutor().adapter instanceof PostgresAdapter
      ? sql`regexp_replace(incidents.facts, ${'\\\\u(0000|d[89a-f])'}, ${'\\\\n'}, 'g')::json`
      : sql`incidents.facts`;
  const placeholders = sql`from incidents where incidents.cause = 'scan'`;
  const unconverted = sql`${placeholders} and incidents.id = incident_id and audience is null`;
  for (const statement of [
    sql`update runs set audience = ${facts} ->> 'audience' ${unconverted}`,
    sql`update pull_requests set audience = ${facts} ->> 'audience', sent_alerts = ${facts} ->> 'updates'
      ${unconverted}`,
    sql`update scans set run_id = ${facts} ->> 'run_id'
      ${placeholders} and incidents.scope = scans.scope and closed_at is null`,
    sql`update incidents set closed_at = last_alert_at where cause = 'scan' and closed_at is null`,
  ])
    await statement.execute(db);
}
