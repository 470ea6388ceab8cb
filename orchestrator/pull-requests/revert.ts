import type { Kysely } from 'kysely';
import { Outage, UsageError } from '../../lib/util/errors.js';
import { clip, shellQuote } from '../../lib/util/text.js';
import { type Config, renderInstructions, withLimits, type Workflow } from '../config/config.js';
import { isSameRepo } from '../config/locations.js';
import type { Dispatcher } from '../dispatch/dispatcher.js';
import { queueRun } from '../dispatch/queue.js';
import { checkCanPublish, type Overrides, pickModelSettings } from '../incidents/requests.js';
import { triggerSchema } from '../incidents/trigger.js';
import { listTriggersSince } from '../store/intake-batch.js';
import {
  findPullRequest,
  listLiveReverts,
  parsePullRequestNumber,
  type PullRequest,
} from '../store/pull-requests.js';
import type { EndedRun, Run, RunRequest } from '../store/run.js';
import { RunStore } from '../store/run-store.js';
import type { Tables } from '../store/tables.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';
import { describeEarlierRun, inheritRequest } from './earlier.js';
import { sanitizeFeedback } from './feedback.js';
import { GithubClients } from './github-clients.js';
import { fetchMerge } from './snapshot.js';
import { findDestination } from './updates.js';

export const REVERT_WORKFLOW = 'revert-fix';
const GITHUB_TIMEOUT_MS = 20_000;

interface RevertParams {
  workflow: Workflow;
  run_id: string;
  reason?: string;
  author?: string;
  publish?: boolean;
}

/** With `url`, it asks that server. Without, it needs the run's store. */
export function revertCommandLine(runId: string, publish: boolean, url?: string): string {
  return `midwatch revert ${runId}${publish ? ' --publish' : ''}${url ? ` --url ${shellQuote(url)}` : ''}`;
}

/** Throws a UsageError when there is nothing to revert. */
export async function buildRevertRequest(
  db: Kysely<Tables>,
  config: Config,
  { run_id, reason, author = 'Reason', ...params }: RevertParams,
  overrides: Overrides,
): Promise<RunRequest> {
  const runs = new RunStore(db);
  const original = await loadOriginalRun(runs, run_id);
  const { pipeline, github, failure } = original.request;
  const workflow = withLimits(params.workflow, { timeout_minutes: overrides.timeoutMinutes });
  if (workflow.repos && !workflow.repos.some(({ url }) => isSameRepo(url, pipeline.repo)))
    throw new UsageError(`${pipeline.repo} is outside the "repos" of workflow "${workflow.name}".`);
  const { publish = Boolean(overrides.publish) } = params;
  if (publish && !overrides.publish)
    throw new UsageError(
      'midwatch cannot open the revert: it was started without --publish, or is in diagnose mode.',
    );
  if (publish) checkCanPublish(pipeline, github, overrides);
  const pr = await findPullRequest(db, original.id);
  const { merge = { subjects: [] }, at } = await findMerge(original, pr);
  return {
    ...inheritRequest(original),
    workflow: workflow.name,
    ...pickModelSettings(workflow),
    instructions: renderInstructions(workflow, pipeline),
    failure: { target: failure.target, vars: failure.vars },
    publish,
    public_url: config.public_url,
    mode: 'revert',
    earlier: await describeEarlierRun(runs, original, pr),
    merge: { ...merge, production_runs: at ? await countProductionRuns(db, pipeline.id, at) : undefined },
    feedback: reason?.trim() ? [sanitizeFeedback(author, reason)] : undefined,
  };
}

/** A follow-up's or a verification's id resolves to the run that opened its pull request. */
async function loadOriginalRun(runs: RunStore, id: string): Promise<EndedRun> {
  const named = await runs.find(id);
  if (!named) throw new UsageError(`There is no run "${clip(id, 60)}".`);
  const { mode, earlier } = named.request;
  const run = earlier && (mode === 'follow_up' || mode === 'verify') ? await runs.get(earlier.run_id) : named;
  if (run.state === 'ended' && run.report.outcome === 'pull_request') return run;
  throw new UsageError(`Run ${run.id} has proposed no fix, so there is nothing to revert.`);
}

/** When GitHub cannot be asked, the Job looks for the run's id in the commit messages. */
async function findMerge(
  { id, request: { github }, report: { pull_request_url } }: EndedRun,
  pr: PullRequest | undefined,
): Promise<{ merge?: PullRequest['merge']; at?: string | null }> {
  if (pr?.merge) return { merge: pr.merge, at: pr.closed_at };
  const number = parsePullRequestNumber(pull_request_url);
  if (!github || !number) return {};
  const signal = AbortSignal.timeout(GITHUB_TIMEOUT_MS);
  const client = await new GithubClients(process.env, signal).get(github).catch(() => undefined);
  if (!client) return {};
  const found = await client.pull(number).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    throw new Outage(`GitHub did not say whether ${pull_request_url} is merged. Try again later.`);
  });
  if (found.merged) return { merge: await fetchMerge(client, number, found), at: found.merged_at };
  const advice = found.state === 'open' ? ' Close it instead.' : '';
  throw new UsageError(`The pull request of run ${id} is not merged: ${pull_request_url}${advice}`);
}

async function countProductionRuns(db: Kysely<Tables>, pipelineId: string, since: string) {
  const runs = (await listTriggersSince(db, since)).flatMap(({ id, body }) => {
    const { pipeline_id, invocation, is_fresh } = triggerSchema.parse(JSON.parse(body));
    const isOurs = pipeline_id.toLowerCase() === pipelineId.toLowerCase() && !is_fresh;
    // Some sources report each node of one run.
    return isOurs ? [invocation.started_at ?? id] : [];
  });
  return new Set(runs).size || undefined;
}

/** The revert that a repeated request gets: one that is in progress, or whose pull request is open or merged. */
async function findExistingRevert(db: Kysely<Tables>, request: RunRequest): Promise<Run | undefined> {
  const reverts = await listLiveReverts(db, request.earlier?.run_id ?? '');
  return reverts.find((other) => other.request.publish || !request.publish);
}

export class AlreadyReverted extends Error {
  constructor(readonly existing: Run) {
    super(`Run ${existing.id} already reverts it.`);
  }
}

/** Submits a manual run. Of two reverts of one fix, however close, the second throws. */
export function submitOnce(
  stores: StoreContext,
  dispatcher: Dispatcher,
  request: RunRequest,
): Promise<string> {
  if (request.mode !== 'revert') return dispatcher.submit(request);
  return withLock(stores, async ({ db, runs }) => {
    const existing = await findExistingRevert(db, request);
    if (existing) throw new AlreadyReverted(existing);
    return dispatcher.submit(request, runs);
  });
}

/** Queues the revert with the fix's destination, and returns its run's id. */
export async function queueRevert(tx: Transaction, config: Config, request: RunRequest): Promise<string> {
  const existing = await findExistingRevert(tx.db, request);
  if (existing) return existing.id;
  const original = await tx.runs.get(request.earlier?.run_id ?? '');
  return queueRun(tx, request, await findDestination(tx, config, original), { usesModel: false });
}
