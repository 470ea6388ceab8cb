// Reads what the scorecard counts. No request or report is loaded: an index holds these columns.
import { type Kysely, PostgresAdapter, sql } from 'kysely';
import type { Tables } from './tables.js';

export interface Selection {
  pipeline?: string;
  /** An ISO time. */
  since?: string;
}

export type BriefRun = Awaited<ReturnType<typeof readHistory>>[number];

/** Oldest first. A recheck is part of its incident's bookkeeping, and no run. */
export function readHistory(db: Kysely<Tables>, { pipeline, since = '' }: Selection) {
  return db
    .selectFrom('runs')
    .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
    .leftJoin('pull_requests as pull', 'pull.run_id', 'runs.id')
    .select(['runs.id', 'pipeline_id', 'mode', 'outcome', 'created_at', 'ended_at', 'turns', 'cost_usd'])
    .select(['runs.incident_id', 'earlier_id', 'pull_request', alertsOf(db).as('alerts')])
    .select(['pull.state as fate', 'pull.closed_at', 'pull.first_review_at', 'pull.reverted_at'])
    .where('created_at', '>=', since)
    .where('mode', '!=', 'recheck')
    .$if(pipeline !== undefined, (query) => query.where(isPipeline(pipeline ?? '')))
    .orderBy('created_at')
    .orderBy('runs.id')
    .execute();
}

/** As in grouping, case does not tell pipelines apart. */
function isPipeline(id: string) {
  return sql<boolean>`lower(pipeline_id) = lower(${id.replaceAll('\0', '')})`;
}

function alertsOf(db: Kysely<Tables>) {
  // PostgreSQL refuses JSON that holds an escaped NUL or half a surrogate pair, and a log may hold either.
  return db.getExecutor().adapter instanceof PostgresAdapter
    ? sql<number | null>`(replace(incidents.facts, ${'\\u'}, ${'\\n'})::json ->> 'alerts')::integer`
    : sql<number | null>`incidents.facts ->> 'alerts'`;
}
