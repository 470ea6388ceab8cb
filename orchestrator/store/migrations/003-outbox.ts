import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('outbox')
    .addColumn('notice_id', 'text', (column) => column.notNull())
    .addColumn('channel', 'text', (column) => column.notNull())
    .addColumn('notice', 'text', (column) => column.notNull())
    .addColumn('version', 'integer', (column) => column.notNull())
    .addColumn('over_at', 'text')
    .addColumn('due_at', 'text')
    .addColumn('failures', 'integer', (column) => column.notNull())
    .addColumn('memory', 'text', (column) => column.notNull())
    .addColumn('holder', 'text')
    .addColumn('held_until', 'text')
    .addPrimaryKeyConstraint('outbox_key', ['notice_id', 'channel'])
    .execute();
  await db.schema.createIndex('outbox_by_due').on('outbox').columns(['channel', 'due_at']).execute();
}
