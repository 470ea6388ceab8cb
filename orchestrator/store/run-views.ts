// What the list of runs and a run's page read.
import { type Kysely, sql } from 'kysely';
import { z } from 'zod';
import type { Diff } from '../../lib/contracts/run-report.js';
import { chainFactsSchema } from './chains.js';
import { factsSchema as incidentFactsSchema } from './incident.js';
import { jsonField } from './json-field.js';
import { factsSchema as pullRequestFactsSchema } from './pull-request-facts.js';
import { readBreaker } from './queue.js';
import { loadDiff } from './run-diff.js';
import { hasStatus, joinRuns, selectStatus, statusSchema } from './run-status.js';
import { IS_LISTED_RUN, parseRun, type Tables } from './tables.js';

export const PAGE_SIZE = 30;
const MAX_RELATED = 50;

export const runFilterSchema = z.object({
  pipeline: z.string().trim().max(500).optional(),
  status: statusSchema.optional(),
  kind: z.enum(['repair', 'diagnose', 'scan', 'follow_up', 'verify', 'revert']).optional(),
  before: z
    .string()
    .regex(/^[0-9a-z]+$/)
    .optional(),
});
export type RunFilter = z.infer<typeof runFilterSchema>;

const shownIncidentSchema = incidentFactsSchema
  .pick({
    run_id: true,
    alerts: true,
    audience: true,
    closed: true,
    merged_into: true,
    retry_at: true,
    updates: true,
  })
  .partial();
const shownPullRequestSchema = pullRequestFactsSchema.pick({
  closed_by: true,
  reverted_by: true,
  problem: true,
  resolved_at: true,
});

/** A run, and what has happened to it since. */
export type RunStatus = Awaited<ReturnType<typeof loadStatuses>>[number];

/** The fault for which the circuit breaker has paused the queue. */
export interface Pause {
  fault: string;
  since: string;
}

export interface RunView extends RunStatus {
  diff?: Diff;
  /** Oldest first. */
  related: RunStatus[];
  /** The run of the incident that this run's incident was merged into. */
  sameCauseRunId?: string;
  pause?: Pause;
}

/** Newest first, with one more than a page holds if there is one. */
export async function findRuns(db: Kysely<Tables>, filter: RunFilter, now: number): Promise<RunStatus[]> {
  const { pipeline, status, kind, before } = filter;
  let query = joinRuns(db).select('runs.id').where(IS_LISTED_RUN);
  if (kind) query = query.where('runs.mode', '=', kind);
  if (pipeline) query = query.where(await matchPipeline(db, pipeline.replaceAll('\0', '')));
  if (status) query = query.where(hasStatus(db, now, status));
  if (before)
    query = query.where(
      sql<boolean>`(runs.created_at, runs.id) < (select created_at, id from runs where id = ${before})`,
    );
  const rows = await query
    .orderBy('runs.created_at', 'desc')
    .orderBy('runs.id', 'desc')
    .limit(PAGE_SIZE + 1)
    .execute();
  return loadStatuses(db, rows, now);
}

/** The pipeline of that name. Only if there is none, all whose names contain it. */
async function matchPipeline(db: Kysely<Tables>, name: string) {
  const isNamed = sql<boolean>`lower(runs.pipeline_id) = lower(${name})`;
  if (await db.selectFrom('runs').select('id').where(isNamed).limit(1).executeTakeFirst()) return isNamed;
  const pattern = `%${name.replace(/[!%_]/g, '!$&')}%`;
  return sql<boolean>`lower(runs.pipeline_id) like lower(${pattern}) escape '!'`;
}

/** All that its page shows but the events, which are long. */
export async function loadRunView(db: Kysely<Tables>, id: string, now: number): Promise<RunView | undefined> {
  const [status] = await loadStatuses(db, [{ id }], now);
  if (!status) return undefined;
  const { run, incident, chain } = status;
  const family = [id, run.request.earlier?.run_id ?? id];
  const related = await db
    .selectFrom('runs')
    .select('id')
    .where((row) =>
      row.or([
        row('id', 'in', [...family, chain?.next_run_id ?? id]),
        row('earlier_id', 'in', family),
        row('incident_id', '=', run.destination?.incident_id ?? ''),
      ]),
    )
    .where('id', '!=', id)
    .where(IS_LISTED_RUN)
    .execute();
  const latest = related.toSorted((a, b) => a.id.localeCompare(b.id)).slice(-MAX_RELATED);
  return {
    ...status,
    diff: await loadDiff(db, id),
    related: (await loadStatuses(db, latest, now)).reverse(),
    sameCauseRunId: incident?.merged_into && (await findIncidentRunId(db, incident.merged_into)),
    pause: run.state === 'queued' ? await readPause(db) : undefined,
  };
}

async function findIncidentRunId(db: Kysely<Tables>, id: string): Promise<string | undefined> {
  const runId = jsonField(db, 'facts', 'run_id').as('run_id');
  const row = await db.selectFrom('incidents').select(runId).where('id', '=', id).executeTakeFirst();
  return row?.run_id ?? undefined;
}

export async function readPause(db: Kysely<Tables>): Promise<Pause | undefined> {
  const { fault, fault_since: since } = await readBreaker(db);
  return fault && since ? { fault: z.string().parse(JSON.parse(fault)), since } : undefined;
}

/** Newest first. One statement, so that a status and its details cannot disagree. */
export async function loadStatuses(db: Kysely<Tables>, found: { id: string }[], now: number) {
  const ids = found.map(({ id }) => id);
  if (ids.length === 0) return [];
  const rows = await joinRuns(db)
    .selectAll('runs')
    .select(selectStatus(db, now).as('status'))
    .select(['chains.state as chain_state', 'chains.expires_at', 'chains.facts as chain_facts'])
    .select(['pr.state as pr_state', 'pr.closed_at as pr_closed_at', 'pr.facts as pr_facts'])
    .select(['pr.phase', 'pr.number', 'pr.first_review_at', 'pr.reverted_at'])
    .select(['incidents.closed_at', 'incidents.last_alert_at', 'incidents.facts as incident_facts'])
    .select(
      sql<
        string | null
      >`(select min(own.created_at) from runs as own where own.incident_id = incidents.id)`.as('opened_at'),
    )
    .where('runs.id', 'in', ids)
    .orderBy('runs.created_at', 'desc')
    .orderBy('runs.id', 'desc')
    .execute();
  const parse = <T>(schema: z.ZodType<T>, facts: string | null) => schema.parse(JSON.parse(facts ?? '{}'));
  return rows.map((row) => {
    const { status, event_count, expires_at, phase, number, first_review_at, reverted_at } = row;
    const { closed_at, last_alert_at, opened_at } = row;
    return {
      run: parseRun(row),
      status,
      event_count,
      chain: row.chain_state && {
        ...parse(chainFactsSchema, row.chain_facts),
        state: row.chain_state,
        expires_at,
      },
      pr: row.pr_state && {
        ...parse(shownPullRequestSchema, row.pr_facts),
        state: row.pr_state,
        closed_at: row.pr_closed_at,
        phase,
        number,
        first_review_at,
        reverted_at,
      },
      incident:
        last_alert_at && opened_at
          ? { ...parse(shownIncidentSchema, row.incident_facts), opened_at, last_alert_at, closed_at }
          : null,
    };
  });
}
