import { type Kysely, sql } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  await db.schema
    .createTable('incidents')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('scope', 'text', (column) => column.notNull())
    .addColumn('cause', 'text', (column) => column.notNull())
    .addColumn('last_alert_at', 'text', (column) => column.notNull())
    .addColumn('recheck_at', 'text')
    .addColumn('closed_at', 'text')
    .addColumn('facts', 'text', (column) => column.notNull())
    .execute();
  await db.schema
    .createIndex('one_open_incident_per_cause')
    .on('incidents')
    .columns(['scope', 'cause'])
    .unique()
    .where(sql.ref('closed_at'), 'is', null)
    .execute();
  await db.schema.createIndex('incidents_by_recheck').on('incidents').column('recheck_at').execute();

  await db.schema
    .createTable('triggers')
    .addColumn('id', 'text', (column) => column.primaryKey())
    .addColumn('received_at', 'text', (column) => column.notNull())
    .addColumn('body', 'text', (column) => column.notNull())
    .addColumn('run_ids', 'text', (column) => column.notNull())
    .execute();

  await db.schema
    .createTable('dispatch')
    .addColumn('id', 'integer', (column) => column.primaryKey())
    .addColumn('fault', 'text')
    .addColumn('fault_since', 'text')
    .addColumn('probe_at', 'text')
    .execute();
  await sql`insert into dispatch (id) values (1)`.execute(db);

  const runs = db.schema.alterTable('runs');
  for (const name of ['incident_id', 'waiting', 'fault', 'pull_request'])
    await runs.addColumn(name, 'text').execute();
  await runs.addColumn('mode', 'text', (column) => column.notNull().defaultTo('repair')).execute();
  await runs
    .addColumn('max_cost_usd', 'double precision', (column) => column.notNull().defaultTo(0))
    .execute();
  await runs.addColumn('settled', 'integer', (column) => column.notNull().defaultTo(1)).execute();
  for (const name of ['settled', 'ended_at', 'pull_request']) {
    await db.schema.createIndex(`runs_by_${name}`).on('runs').column(name).execute();
  }
}
