import { type Kysely, sql } from 'kysely';

export async function up(db: Kysely<unknown>): Promise<void> {
  const table = db.schema.alterTable('pull_requests');
  await table.addColumn('counts_against', 'text').execute();
  await table.addColumn('is_stale', 'integer', (column) => column.notNull().defaultTo(0)).execute();
  await db.schema.createIndex('pull_requests_by_state').on('pull_requests').column('state').execute();
  await convertPullRequestCounts(db);
}

/** Version 0.1.0 counted open pull requests in `runs.pull_request`, which nothing else reads now. */
export async function convertPullRequestCounts<Schema>(db: Kysely<Schema>): Promise<void> {
  const copy = sql`insert into pull_requests (run_id, state, facts, counts_against, is_stale)
    select id, 'open', '{}', case mode when 'scan' then 'scan' else 'repair' end,
      case pull_request when 'open' then 0 else 1 end
    from runs where pull_request is not null
      and not exists (select 1 from pull_requests where run_id = runs.id and counts_against is not null)
    on conflict (run_id) do update set counts_against = excluded.counts_against, is_stale = excluded.is_stale`;
  await copy.execute(db);
}
