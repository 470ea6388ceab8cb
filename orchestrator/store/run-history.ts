// Reads what the scorecard counts. No request or report is loaded: an index holds these columns.
import { setImmediate } from 'node:timers/promises';
import { type Kysely, sql } from 'kysely';
import { jsonField } from './json-field.js';
import { IS_LISTED_RUN, type Tables } from './tables.js';

export interface HistoryFilter {
  pipeline?: string;
  /** An ISO time. */
  since?: string;
}

export type BriefRun = Awaited<ReturnType<ReturnType<typeof selectBriefRuns>['execute']>>[number];

/** SQLite answers on the main thread, and PostgreSQL's rows are parsed there. A page takes a few milliseconds. */
const PAGE_SIZE = 500;

interface Position {
  created_at: string;
  id: string;
}

/** The first half is redundant, but only from it does PostgreSQL see that a page is small. */
const compareWith = (operator: '>' | '<=', { created_at, id }: Position) =>
  sql<boolean>`runs.created_at ${sql.raw(operator === '>' ? '>=' : '<=')} ${created_at}
    and (runs.created_at, runs.id) ${sql.raw(operator)} (${created_at}, ${id})`;

/** Oldest first, with a turn of the event loop after each page. */
export async function* readHistory(db: Kysely<Tables>, { pipeline, since = '' }: HistoryFilter) {
  // As in grouping, pipeline ids are case-insensitive.
  const isPipeline = sql<boolean>`lower(pipeline_id) = lower(${pipeline?.replaceAll('\0', '')})`;
  let after: Position | undefined = { created_at: since, id: '' };
  while (after) {
    // The page ends before any filter applies, so that a pipeline with few runs does not make it long.
    const last = await findPageEnd(db, after);
    let page = selectBriefRuns(db).where(compareWith('>', after));
    if (last) page = page.where(compareWith('<=', last));
    if (pipeline !== undefined) page = page.where(isPipeline);
    yield await page.execute();
    await setImmediate();
    after = last;
  }
}

function findPageEnd(db: Kysely<Tables>, after: Position): Promise<Position | undefined> {
  const later = db.selectFrom('runs').select(['created_at', 'id']).where(compareWith('>', after));
  return later
    .orderBy('created_at')
    .orderBy('id')
    .limit(1)
    .offset(PAGE_SIZE - 1)
    .executeTakeFirst();
}

function selectBriefRuns(db: Kysely<Tables>) {
  // The URL is not in the index, so it is looked up only where it matters.
  const hasUrl = sql<number>`(select count(*) from runs as own
    where own.id = runs.id and own.pull_request_url is not null)`;
  const isLocal = sql<number>`case when outcome != 'pull_request' or pr.number is not null then 0
    when ${hasUrl} = 0 then 1 else 0 end`;
  const readFact = (key: string) =>
    sql`(select ${jsonField(db, 'incidents.facts', key)} from incidents where incidents.id = runs.incident_id)`;
  const alerts = sql<number | null>`cast(${readFact('alerts')} as integer)`;
  const mergedInto = sql<
    string | null
  >`case when outcome in ('nothing_to_do', 'failed') then ${readFact('merged_into')} end`;
  return db
    .selectFrom('runs')
    .leftJoin('pull_requests as pr', 'pr.run_id', 'runs.id')
    .select(['runs.id', 'pipeline_id', 'mode', 'outcome', 'created_at', 'ended_at', 'turns', 'cost_usd'])
    .select(['runs.incident_id', 'earlier_id', 'pr.number', 'pr.is_stale', alerts.as('alerts')])
    .select(['pr.state as pr_state', 'pr.closed_at', 'pr.first_review_at', 'pr.reverted_at'])
    .select([isLocal.as('is_local'), mergedInto.as('merged_into')])
    .where(IS_LISTED_RUN)
    .orderBy('created_at')
    .orderBy('runs.id');
}
