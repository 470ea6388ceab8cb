// The state of each pull request. Change a followed one only inside `withLock`.
import { type Kysely, type Selectable, sql } from 'kysely';
import { z } from 'zod';
import { feedbackSchema, mergeSchema } from '../../lib/contracts/follow-up.js';
import { githubRepoSchema } from '../../lib/contracts/run-spec.js';
import { DAY_MS } from '../../lib/util/time.js';
import { isUnleased, Lease, NO_LEASE } from './lease.js';
import {
  type Destination,
  type EndedRun,
  type Run,
  type RunMode,
  type RunRequest,
  summarizeRun,
} from './run.js';
import { destinationColumns, hashParts, iso, parseDestination, parseRun, type Tables } from './tables.js';
import { type StoreContext, type Transaction, withLock } from './transaction.js';

/** How long a merged pull request waits for production, and a closed one is watched for reopening. */
export const WATCH_MS = 7 * DAY_MS;
/** A burst of webhooks or alerts becomes one poll. */
const DEBOUNCE_MS = 1000;
const MAX_REJECTED = 200;
const IS_COUNTED = sql<boolean>`pull_requests.state = 'open' and counts_against is not null and is_stale = 0`;

/** The commits that a proof is valid for. `has_passed`: production has passed without the pull request. */
const basisSchema = z.object({ base: z.string(), head: z.string(), has_passed: z.boolean() });
export type ProofBasis = z.infer<typeof basisSchema>;

/** One report from production, as far as it concerns this pull request. */
const resultSchema = z.object({
  /** When that run began, or the closest time that its source gives. */
  at: z.string(),
  received_at: z.string(),
  commit: z.string().optional(),
  /** Whether it ran the merged code. Absent until that has been looked up. */
  has_fix: z.boolean().optional(),
  /** `part`: some of what the fix reaches may not have run yet. */
  passed: z.enum(['all', 'part']).optional(),
  /** The failure that the fix was for, or one that names no node. */
  persists: z.boolean(),
  /** The nodes that the fix reaches and that failed otherwise. */
  failing: z.array(z.string()),
});
export type ProductionResult = z.infer<typeof resultSchema>;

const factsSchema = z.object({
  kind: z.enum(['repair', 'scan', 'revert']),
  github: githubRepoSchema,
  url: z.string(),
  /** The run whose proof its description shows. */
  proof_run_id: z.string(),
  patch_ids: z.array(z.string()),
  /** The last successful poll, and how many have failed since. */
  seen_at: z.string().optional(),
  failures: z.number().default(0),

  /** The follow-up or verification whose result is not recorded yet. */
  busy_run_id: z.string().optional(),
  proven: basisSchema.optional(),
  has_passed: z.boolean().default(false),
  moved: z.object({ to: basisSchema, first_at: z.number(), last_at: z.number() }).optional(),
  reproofs: z.number().default(0),
  reproved_at: z.number().default(0),
  /** Why the last follow-up left it as it was. */
  trouble: z.string().optional(),

  /** Its update time and comment count at the last read of its comments, and whether two reads in a row saw that. */
  read: z.object({ stamp: z.string(), is_settled: z.boolean() }).optional(),
  seen: z.array(z.string()).default([]),
  feedback: z.array(feedbackSchema).default([]),
  feedback_runs: z.number().default(0),
  /** Comments to post. The key is random, so that nobody can fake the marker of a posted one. */
  comments: z.array(z.object({ key: z.string(), body: z.string() })).default([]),
  /** midwatch has decided to close it, as long as this is its head. */
  closing: z.object({ head: z.string(), is_done: z.boolean() }).optional(),
  /** A person reopened it, so midwatch never closes it again. */
  is_kept: z.boolean().optional(),

  merge: mergeSchema.optional(),
  results: z.array(resultSchema).default([]),
  /** Results received until then have been acted on. */
  judged_at: z.string().optional(),
  verifications: z.number().default(0),
  resolved_at: z.string().optional(),
});

const sentAlertsSchema = z.array(z.object({ id: z.string() }));

export type PullRequestRow = Selectable<Tables['pull_requests']>;
export type PullRequest = ReturnType<typeof parsePullRequest>;

function parsePullRequest(row: PullRequestRow) {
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

/** Brings the next poll of the matching pull requests forward. It never delays one. */
export async function pollSoon(
  db: Kysely<Tables>,
  now: number,
  match: { run_id: string } | { repo: string; number: number } | { repo: string; phase: 'open' },
): Promise<void> {
  const soon = iso(now + DEBOUNCE_MS);
  await db
    .updateTable('pull_requests')
    .set({ poll_at: soon })
    .where((eb) => eb.and(match))
    .where((eb) => eb.or([eb('poll_at', 'is', null), eb('poll_at', '>', soon)]))
    .execute();
}

export function listDuePolls(db: Kysely<Tables>, now: number): Promise<{ run_id: string }[]> {
  return db
    .selectFrom('pull_requests')
    .select('run_id')
    .where('poll_at', '<=', iso(now))
    .orderBy('poll_at')
    .execute();
}

/** Another replica has taken the pull request over, so what this one read is out of date. */
export class LeaseLost extends Error {}

export interface LeasedPullRequest {
  pr: PullRequest;
  /** The only way to write it. Throws LeaseLost. */
  update(work: (pr: PullRequest, tx: Transaction) => Promise<unknown> | void): Promise<void>;
}

/** Of several replicas, one runs `poll`, which returns when to poll next. A `pollSoon` made meanwhile wins. */
export async function withDuePullRequest(
  stores: StoreContext,
  id: string,
  poll: (leased: LeasedPullRequest) => Promise<string | null>,
): Promise<void> {
  const { db, limits, now } = stores;
  const lease = new Lease('pull_requests', limits.failover_seconds * 1000, now, sql`run_id = ${id}`);
  const planned = iso(now() + limits.pull_request_poll_seconds * 1000);
  const row = await db
    .updateTable('pull_requests')
    .set({ ...lease.columns(), poll_at: planned })
    .where('run_id', '=', id)
    .where('poll_at', '<=', iso(now()))
    .where(isUnleased(now()))
    .returningAll()
    .executeTakeFirst();
  if (!row) return;
  const leased: LeasedPullRequest = {
    pr: parsePullRequest(row),
    update: (work) =>
      withLock(stores, async (tx) => {
        if (!(await lease.renew(tx.db))) throw new LeaseLost();
        const pr = await getPullRequest(tx.db, id);
        await work(pr, tx);
        await savePullRequest(tx.db, pr);
        leased.pr = pr;
      }),
  };
  const held = db.updateTable('pull_requests').where(lease.isHeld());
  try {
    await lease.keepDuring(db, async () => {
      const poll_at = await poll(leased);
      await held.set({ poll_at }).where('poll_at', '=', planned).execute();
    });
  } finally {
    await held.set(NO_LEASE).execute();
  }
}
