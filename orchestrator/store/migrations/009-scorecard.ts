import type { Kysely } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema.alterTable('runs').addColumn('earlier_id', 'text').execute();
  for (const name of ['earlier_id', 'incident_id']) {
    await db.schema.createIndex(`runs_by_${name}`).on('runs').column(name).execute();
  }
  // All that the scorecard and the run list's filters read. In a row, they lie behind the request and the report.
  await db.schema
    .createIndex('runs_in_brief')
    .on('runs')
    .columns([
      'created_at',
      'id',
      'pipeline_id',
      'mode',
      'state',
      'outcome',
      'ended_at',
      'turns',
      'cost_usd',
      'incident_id',
      'earlier_id',
      'pull_request',
    ])
    .execute();
}
