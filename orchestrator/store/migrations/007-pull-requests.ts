import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('pull_requests')
    .addColumn('run_id', 'text', (column) => column.primaryKey())
    .addColumn('state', 'text', (column) => column.notNull())
    .addColumn('closed_at', 'text')
    .addColumn('first_review_at', 'text')
    .addColumn('reverted_at', 'text')
    .addColumn('phase', 'text')
    .addColumn('incident_id', 'text')
    .addColumn('pipeline', 'text')
    .addColumn('repo', 'text')
    .addColumn('number', 'integer')
    .addColumn('poll_at', 'text')
    .addColumn('holder', 'text')
    .addColumn('held_until', 'text')
    .addColumn('facts', 'text', (column) => column.notNull())
    .execute();
  for (const name of ['incident_id', 'pipeline', 'repo', 'poll_at']) {
    await db.schema.createIndex(`pull_requests_by_${name}`).on('pull_requests').column(name).execute();
  }
}
