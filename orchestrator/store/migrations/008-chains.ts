import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('chains')
    .addColumn('run_id', 'text', (column) => column.primaryKey())
    .addColumn('state', 'text', (column) => column.notNull())
    .addColumn('expires_at', 'text')
    .addColumn('facts', 'text', (column) => column.notNull())
    .execute();
  await db.schema.createIndex('chains_by_state').on('chains').column('state').execute();
  await db.schema
    .createTable('slack_actions')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('received_at', 'text', (column) => column.notNull())
    .addColumn('action', 'text')
    .execute();
}
