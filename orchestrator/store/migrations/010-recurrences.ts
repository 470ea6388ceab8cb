import { type Kysely, sql } from 'kysely';

/** Each new incident counts the closed ones of its cause. */
export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createIndex('closed_incidents_by_cause')
    .on('incidents')
    .columns(['scope', 'cause', 'closed_at'])
    .where(sql.ref('closed_at'), 'is not', null)
    .execute();
}
