import { type Kysely, sql } from 'kysely';

/** With these, the home page reads only what is open, and the list of runs only the pipeline that it shows. */
export async function up(db: Kysely<unknown>): Promise<void> {
  for (const index of [
    'runs_by_pipeline_name on runs (lower(pipeline_id), created_at, id)',
    "proposals_without_incident on runs (ended_at, id) where outcome = 'pull_request' and (incident_id is null or mode = 'revert')",
    'pull_requests_by_phase on pull_requests (phase, run_id) where phase is not null',
    'pull_requests_by_staleness on pull_requests (state, is_stale, run_id)',
  ])
    await sql`create index if not exists ${sql.raw(index)}`.execute(db);
}
