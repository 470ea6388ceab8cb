import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('pull_requests')
    .addColumn('run_id', 'text', (column) => column.primaryKey())
    .addColumn('state', 'text', (column) => column.notNull())
    .addColumn('closed_at', 'text')
    .addColumn('first_review_at', 'text')
    .addColumn('reverted_at', 'text')
    .addColumn('facts', 'text', (column) => column.notNull())
    .execute();
}
