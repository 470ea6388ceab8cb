// What the web pages read.
import { type Kysely, type Selectable, sql } from 'kysely';
import { z } from 'zod';
import { type Diff, diffSchema, outcomeSchema } from '../../lib/contracts/run-report.js';
import type { Run } from './run.js';
import { RunStore, type StoredEvent } from './run-store.js';
import { IS_LISTED_RUN, parseRun, type Tables } from './tables.js';

export const PAGE_SIZE = 30;
const MAX_RELATED = 50;

export const runFilterSchema = z.object({
  pipeline: z.string().trim().max(500).optional(),
  status: z.enum(['queued', 'running', 'waiting', ...outcomeSchema.options]).optional(),
  kind: z.enum(['repair', 'diagnose', 'scan', 'follow_up', 'verify', 'revert']).optional(),
  before: z
    .string()
    .regex(/^[0-9a-z]+$/)
    .optional(),
});
export type RunFilter = z.infer<typeof runFilterSchema>;

/** A run, and what has happened to it since. */
export interface RunStatus {
  run: Run;
  pr?: Selectable<Tables['pull_requests']>;
  chain?: Selectable<Tables['chains']>;
}

export interface RunView extends RunStatus {
  events: StoredEvent[];
  diff?: Diff;
  /** Oldest first. */
  related: RunStatus[];
}

/** Newest first, with one more than a page holds if there is one. */
export async function findRuns(db: Kysely<Tables>, filter: RunFilter): Promise<RunStatus[]> {
  const { pipeline, status, kind, before } = filter;
  const waiting = db.selectFrom('chains').select('run_id').where('chains.state', '=', 'waiting');
  let query = db.selectFrom('runs').select('id').where(IS_LISTED_RUN);
  if (kind) query = query.where('mode', '=', kind);
  if (status === 'queued' || status === 'running') query = query.where('state', '=', status);
  else if (status === 'waiting') query = query.where('id', 'in', waiting);
  else if (status) query = query.where('outcome', '=', status);
  if (pipeline) {
    const pattern = `%${pipeline.replaceAll('\0', '').replace(/[!%_]/g, '!$&')}%`;
    query = query.where(sql<boolean>`lower(pipeline_id) like lower(${pattern}) escape '!'`);
  }
  if (before)
    query = query.where(
      sql<boolean>`(created_at, id) < (select created_at, id from runs where id = ${before})`,
    );
  const rows = await query
    .orderBy('created_at', 'desc')
    .orderBy('id', 'desc')
    .limit(PAGE_SIZE + 1)
    .execute();
  return loadStatuses(db, rows);
}

/** It changes whenever the page of an unfinished run does. Absent once the run has ended and its chain has moved on. */
export async function queryPageVersion(db: Kysely<Tables>, id: string): Promise<string | undefined> {
  const row = await db
    .selectFrom('runs')
    .leftJoin('chains', 'chains.run_id', 'runs.id')
    .select(['runs.state', 'runs.event_count', 'runs.waiting', 'chains.state as chain'])
    .where('runs.id', '=', id)
    .executeTakeFirst();
  if (!row || (row.state === 'ended' && row.chain !== 'running')) return undefined;
  return [row.state, row.event_count, row.waiting].join(' ').trim();
}

export async function loadRunView(db: Kysely<Tables>, id: string): Promise<RunView | undefined> {
  const [status] = await loadStatuses(db, [{ id }]);
  if (!status) return undefined;
  const { destination, request } = status.run;
  const { diff } = await db.selectFrom('runs').select('diff').where('id', '=', id).executeTakeFirstOrThrow();
  const family = [id, request.earlier?.run_id ?? id];
  const related = await db
    .selectFrom('runs')
    .select('id')
    .where((row) =>
      row.or([
        row('id', 'in', family),
        row('earlier_id', 'in', family),
        row('incident_id', '=', destination?.incident_id ?? ''),
      ]),
    )
    .where('id', '!=', id)
    .where(IS_LISTED_RUN)
    .limit(MAX_RELATED)
    .execute();
  return {
    ...status,
    diff: diff ? diffSchema.parse(JSON.parse(diff)) : undefined,
    events: await new RunStore(db).events(id),
    related: (await loadStatuses(db, related)).reverse(),
  };
}

async function loadStatuses(db: Kysely<Tables>, found: { id: string }[]): Promise<RunStatus[]> {
  const ids = found.map(({ id }) => id);
  if (ids.length === 0) return [];
  const runs = await db
    .selectFrom('runs')
    .selectAll()
    .where('id', 'in', ids)
    .orderBy('created_at', 'desc')
    .orderBy('id', 'desc')
    .execute();
  const prs = await db.selectFrom('pull_requests').selectAll().where('run_id', 'in', ids).execute();
  const chains = await db.selectFrom('chains').selectAll().where('run_id', 'in', ids).execute();
  return runs.map((row) => ({
    run: parseRun(row),
    pr: prs.find(({ run_id }) => run_id === row.id),
    chain: chains.find(({ run_id }) => run_id === row.id),
  }));
}
