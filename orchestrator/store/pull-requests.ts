// The state of each pull request. Change a followed one only inside `withLock`.
import { type Kysely, type Selectable, sql } from 'kysely';
import { z } from 'zod';
import { DAY_MS } from '../../lib/util/time.js';
import { factsSchema } from './pull-request-facts.js';
import {
  type Destination,
  type EndedRun,
  type Run,
  type RunMode,
  type RunRequest,
  summarizeRun,
} from './run.js';
import { destinationColumns, hashParts, parseDestination, parseRun, type Tables } from './tables.js';
import type { Transaction } from './transaction.js';

/** How long a merged pull request waits for production, and a closed one is watched for reopening. */
export const WATCH_MS = 7 * DAY_MS;
const MAX_REJECTED = 200;
const IS_COUNTED = sql<boolean>`pull_requests.state = 'open' and counts_against is not null and is_stale = 0`;

const sentAlertsSchema = z.array(z.object({ id: z.string() }));

export type PullRequestRow = Selectable<Tables['pull_requests']>;
export type PullRequest = ReturnType<typeof parsePullRequest>;

export function parsePullRequest(row: PullRequestRow) {
  const { run_id, state, phase, closed_at, first_review_at, reverted_at, is_stale } = row;
  const status = { run_id, state, phase, closed_at, first_review_at, reverted_at, is_stale };
  return {
    ...factsSchema.parse(JSON.parse(row.facts)),
    ...status,
    number: z.number().parse(row.number),
    destination: parseDestination(row) ?? { audience: {} },
    sent_alerts: sentAlertsSchema.parse(JSON.parse(row.sent_alerts ?? '[]')),
  };
}

export function parsePullRequestNumber(url: string | undefined): number | undefined {
  const digits = /\/pulls?\/(\d{1,9})$/.exec(url ?? '')?.[1];
  return digits ? Number(digits) : undefined;
}

/** For the columns `pipeline` and `repo`, whose names come in any letter case. */
export function hashName(name: string): string {
  return hashParts(name.toLowerCase());
}

function followed(db: Kysely<Tables>) {
  return db.selectFrom('pull_requests').selectAll().where('number', 'is not', null);
}

export async function findPullRequest(db: Kysely<Tables>, runId: string): Promise<PullRequest | undefined> {
  const row = await followed(db).where('run_id', '=', runId).executeTakeFirst();
  return row && parsePullRequest(row);
}

export async function getPullRequest(db: Kysely<Tables>, runId: string): Promise<PullRequest> {
  return parsePullRequest(await followed(db).where('run_id', '=', runId).executeTakeFirstOrThrow());
}

/** Those that are waiting for this pipeline's production results. */
export async function listWatching(db: Kysely<Tables>, pipelineId: string): Promise<PullRequest[]> {
  const own = followed(db).where('pipeline', '=', hashName(pipelineId));
  return (await own.where('phase', 'is not', null).execute()).map(parsePullRequest);
}

export async function savePullRequest(db: Kysely<Tables>, pr: PullRequest): Promise<void> {
  const { state, phase, closed_at, first_review_at, reverted_at, is_stale } = pr;
  const json = { facts: JSON.stringify(factsSchema.parse(pr)), sent_alerts: JSON.stringify(pr.sent_alerts) };
  await db
    .updateTable('pull_requests')
    .set({ state, phase, closed_at, first_review_at, reverted_at, is_stale, ...json })
    .where('run_id', '=', pr.run_id)
    .execute();
}

/** Starts to follow the run's pull request, if it opened one on GitHub. `false` when there is nothing new to follow. */
export async function followPullRequest(
  tx: Transaction,
  run: EndedRun,
  destination: Destination,
): Promise<boolean> {
  const { github, pipeline } = run.request;
  const { pull_request_url: url, base_commit: base, head_commit: head, patch_id } = run.report;
  const number = parsePullRequestNumber(url);
  if (!github || !url || !number) return false;
  const facts = factsSchema.parse({
    kind: summarizeRun(run).kind,
    github,
    url,
    proof_run_id: run.id,
    patch_ids: patch_id ? [patch_id] : [],
    proven: base && head ? { base, head, has_passed: false } : undefined,
  } satisfies z.input<typeof factsSchema>);
  const columns = {
    ...destinationColumns(destination),
    phase: 'unseen' as const,
    pipeline: hashName(pipeline.id),
    repo: hashName(`${github.owner}/${github.repo}`),
    number,
    poll_at: tx.time,
    facts: JSON.stringify(facts),
  };
  const added = await tx.db
    .insertInto('pull_requests')
    .values({ run_id: run.id, state: 'open', ...columns })
    .onConflict((conflict) =>
      conflict.column('run_id').doUpdateSet(columns).where('pull_requests.number', 'is', null),
    )
    .returning('run_id')
    .execute();
  return added.length > 0;
}

/** Sets columns of a run's pull request, whether or not it is followed. */
export async function upsertPullRequest(
  db: Kysely<Tables>,
  run_id: string,
  columns: Partial<Pick<PullRequestRow, 'counts_against' | 'is_stale' | 'state' | 'closed_at'>>,
): Promise<void> {
  await db
    .insertInto('pull_requests')
    .values({ run_id, state: 'open', facts: '{}', ...columns })
    .onConflict((conflict) => conflict.column('run_id').doUpdateSet(columns))
    .execute();
}

/** By the limit that they count against. With `runId`, only that run's. */
export async function countOpenPullRequests(
  db: Kysely<Tables>,
  runId?: string,
): Promise<Partial<Record<RunMode, number>>> {
  const rows = await db
    .selectFrom('pull_requests')
    .select(['counts_against', db.fn.countAll().as('count')])
    .where(IS_COUNTED)
    .$if(runId !== undefined, (query) => query.where('run_id', '=', runId ?? ''))
    .groupBy('counts_against')
    .execute();
  return Object.fromEntries(rows.map(({ counts_against, count }) => [counts_against, Number(count)]));
}

export async function listCountedPullRequests(db: Kysely<Tables>) {
  const rows = await runsWithPullRequests(db)
    .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
    .select(['incidents.closed_at', 'phase'])
    .where(IS_COUNTED)
    .execute();
  return rows.map((row) => ({ run: parseRun(row), phase: row.phase, isIncidentOpen: !row.closed_at }));
}

/** The finished runs that opened a pull request which is not followed. */
export async function listUnfollowedRuns(db: Kysely<Tables>): Promise<Run[]> {
  const rows = await runsWithPullRequests(db)
    .where('pull_request_url', 'is not', null)
    .where('number', 'is', null)
    .where('outcome', '=', 'pull_request')
    .where('mode', 'in', ['repair', 'scan', 'revert'])
    .where('settled', '=', 1)
    .orderBy('runs.id')
    .execute();
  return rows.map(parseRun);
}

/** The reverts of a run that are in progress, or whose pull request is open or merged. Newest first. */
export async function listLiveReverts(db: Kysely<Tables>, runId: string): Promise<Run[]> {
  const rows = await runsWithPullRequests(db)
    .where('mode', '=', 'revert')
    .where('earlier_id', '=', runId)
    .where((eb) => eb.or([eb('outcome', 'is', null), eb('outcome', '=', 'pull_request')]))
    .where((eb) =>
      eb.or([eb('pull_requests.state', 'is', null), eb('pull_requests.state', 'in', ['open', 'merged'])]),
    )
    .orderBy('runs.id', 'desc')
    .execute();
  return rows.map(parseRun);
}

function runsWithPullRequests(db: Kysely<Tables>) {
  return db.selectFrom('runs').leftJoin('pull_requests', 'pull_requests.run_id', 'runs.id').selectAll('runs');
}

/** Adds the patches that people have closed or reverted on this pipeline, so that none is proposed again. */
export async function addRejectedPatches(db: Kysely<Tables>, request: RunRequest): Promise<RunRequest> {
  const rows = await followed(db)
    .where('pipeline', '=', hashName(request.pipeline.id))
    .where((eb) => eb.or([eb('state', '=', 'closed'), eb('reverted_at', 'is not', null)]))
    .orderBy('run_id', 'desc')
    .limit(MAX_REJECTED)
    .execute();
  const patches = rows
    .map(parsePullRequest)
    .flatMap(({ kind, patch_ids }) => (kind === 'revert' ? [] : patch_ids));
  return patches.length > 0 ? { ...request, rejected_patches: [...new Set(patches)] } : request;
}
