import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema.alterTable('runs').addColumn('launched_at', 'text').execute();
  await db.schema.alterTable('runs').addColumn('pod', 'text').execute();
  await db.schema.alterTable('dispatch').addColumn('job_key', 'text').execute();
}
