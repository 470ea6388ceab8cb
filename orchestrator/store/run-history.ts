// Reads what the scorecard counts. No request or report is loaded: an index holds these columns.
import { type Kysely, PostgresAdapter, sql } from 'kysely';
import { IS_LISTED_RUN, type Tables } from './tables.js';

export interface HistoryFilter {
  pipeline?: string;
  /** An ISO time. */
  since?: string;
}

export type BriefRun = Awaited<ReturnType<typeof readHistory>>[number];

/** Oldest first. */
export function readHistory(db: Kysely<Tables>, { pipeline, since = '' }: HistoryFilter) {
  // As in grouping, pipeline ids are case-insensitive.
  const isPipeline = sql<boolean>`lower(pipeline_id) = lower(${pipeline?.replaceAll('\0', '')})`;
  return db
    .selectFrom('runs')
    .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
    .leftJoin('pull_requests as pr', 'pr.run_id', 'runs.id')
    .select(['runs.id', 'pipeline_id', 'mode', 'outcome', 'created_at', 'ended_at', 'turns', 'cost_usd'])
    .select(['runs.incident_id', 'earlier_id', 'pr.number', 'pr.is_stale', selectAlertCount(db).as('alerts')])
    .select(['pr.state as pr_state', 'pr.closed_at', 'pr.first_review_at', 'pr.reverted_at'])
    .where('created_at', '>=', since)
    .where(IS_LISTED_RUN)
    .$if(pipeline !== undefined, (query) => query.where(isPipeline))
    .orderBy('created_at')
    .orderBy('runs.id')
    .execute();
}

function selectAlertCount(db: Kysely<Tables>) {
  // PostgreSQL refuses JSON that holds an escaped NUL or half a surrogate pair, and a log may hold either.
  return db.getExecutor().adapter instanceof PostgresAdapter
    ? sql<number | null>`(replace(incidents.facts, ${'\\u'}, ${'\\n'})::json ->> 'alerts')::integer`
    : sql<number | null>`incidents.facts ->> 'alerts'`;
}
