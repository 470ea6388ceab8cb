import type { Kysely } from 'kysely';
import { UsageError } from '../../lib/util/errors.js';
import { Outage } from '../../lib/util/outage.js';
import { clip } from '../../lib/util/text.js';
import { type Config, renderInstructions, withLimits, type Workflow } from '../config/config.js';
import { isSameRepo } from '../config/locations.js';
import type { Dispatcher } from '../dispatch/dispatcher.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';
import { checkCanPublish, type Overrides } from '../dispatch/requests.js';
import type { EndedRun, Run, RunRequest } from '../store/run.js';
import { RunStore } from '../store/run-store.js';
import { runOf, type Tables } from '../store/tables.js';
import { triggerSchema } from '../incidents/trigger.js';
import { audienceOf, numberOf } from './tracking.js';
import { earlierOf, inherited } from './earlier.js';
import { tidyFeedback } from './feedback.js';
import { Forges } from './github-clients.js';
import { findPull, type Pull } from '../store/pull-requests.js';
import { mergeOf } from './snapshot.js';
import { incidentFor } from './updates.js';

export const REVERT_WORKFLOW = 'revert-fix';
const FORGE_TIMEOUT_MS = 20_000;

export interface RevertOrder {
  workflow: Workflow;
  run_id: string;
  reason?: string;
  author?: string;
}

/** Throws a UsageError when there is nothing to revert. */
export async function revertRequest(
  db: Kysely<Tables>,
  config: Config,
  { run_id, reason, author = 'Reason', ...order }: RevertOrder,
  overrides: Overrides,
): Promise<RunRequest> {
  const runs = new RunStore(db);
  const opener = await openerOf(runs, run_id);
  const { pipeline, github, failure } = opener.request;
  const workflow = withLimits(order.workflow, { timeout_minutes: overrides.timeoutMinutes });
  if (workflow.repos && !workflow.repos.some(({ url }) => isSameRepo(url, pipeline.repo)))
    throw new UsageError(`${pipeline.repo} is outside the "repos" of workflow "${workflow.name}".`);
  const publish = Boolean(overrides.publish);
  if (publish) checkCanPublish(pipeline, github, overrides);
  const pull = await findPull(db, opener.id);
  const { merge = { subjects: [] }, at } = await mergeFor(opener, pull);
  const { name, model, max_turns, max_cost_usd, timeout_minutes } = workflow;
  return {
    ...inherited(opener),
    workflow: name,
    model,
    max_turns,
    max_cost_usd,
    timeout_minutes,
    instructions: renderInstructions(workflow, pipeline),
    failure: { target: failure.target, vars: failure.vars },
    publish,
    public_url: config.public_url,
    mode: 'revert',
    earlier: await earlierOf(runs, opener, pull),
    merge: { ...merge, production_runs: at ? await productionRuns(db, pipeline.id, at) : undefined },
    feedback: reason?.trim() ? [tidyFeedback(author, reason)] : undefined,
  };
}

/** A follow-up's or a verification's id stands for the run that opened its pull request. */
async function openerOf(runs: RunStore, id: string): Promise<EndedRun> {
  const named = await runs.find(id);
  if (!named) throw new UsageError(`There is no run "${clip(id, 60)}".`);
  const { mode, earlier } = named.request;
  const run = earlier && (mode === 'follow_up' || mode === 'verify') ? await runs.get(earlier.run_id) : named;
  if (run.state === 'ended' && run.report.outcome === 'pull_request') return run;
  throw new UsageError(`Run ${run.id} has proposed no fix, so there is nothing to revert.`);
}

/** With no word from a forge, the Job looks for the run's id in the commit messages. */
async function mergeFor(
  { id, request: { github }, report: { pull_request_url } }: EndedRun,
  pull: Pull | undefined,
): Promise<{ merge?: Pull['merge']; at?: string | null }> {
  if (pull?.merge) return { merge: pull.merge, at: pull.closed_at };
  const number = numberOf(pull_request_url);
  if (!github || !number) return {};
  const signal = AbortSignal.timeout(FORGE_TIMEOUT_MS);
  const forge = await new Forges(process.env, signal).of(github).catch(() => undefined);
  if (!forge) return {};
  const found = await forge.pull(number).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    throw new Outage(`GitHub did not say whether ${pull_request_url} is merged. Try again later.`);
  });
  if (found.merged) return { merge: await mergeOf(forge, number, found), at: found.merged_at };
  const advice = found.state === 'open' ? ' Close it instead.' : '';
  throw new UsageError(`The pull request of run ${id} is not merged: ${pull_request_url}${advice}`);
}

async function productionRuns(db: Kysely<Tables>, pipelineId: string, since: string) {
  const rows = await db
    .selectFrom('triggers')
    .select(['id', 'body'])
    .where('received_at', '>', since)
    .execute();
  const runs = rows.flatMap(({ id, body }) => {
    const { pipeline_id, invocation, is_fresh } = triggerSchema.parse(JSON.parse(body));
    const isOurs = pipeline_id.toLowerCase() === pipelineId.toLowerCase() && !is_fresh;
    // Some sources report each node of one run.
    return isOurs ? [invocation.started_at ?? id] : [];
  });
  return new Set(runs).size || undefined;
}

/** The revert that a repeated request gets: one that is at work, or whose pull request is open or merged. */
export async function standingRevert(db: Kysely<Tables>, request: RunRequest): Promise<Run | undefined> {
  const rows = await db
    .selectFrom('runs')
    .leftJoin('pull_requests', 'pull_requests.run_id', 'runs.id')
    .selectAll('runs')
    .where('mode', '=', 'revert')
    .where('pipeline_id', '=', request.pipeline.id)
    .where((eb) => eb.or([eb('outcome', 'is', null), eb('outcome', '=', 'pull_request')]))
    .where((eb) =>
      eb.or([eb('pull_requests.state', 'is', null), eb('pull_requests.state', 'in', ['open', 'merged'])]),
    )
    .orderBy('runs.id', 'desc')
    .execute();
  return rows
    .map(runOf)
    .find(
      ({ request: other }) =>
        other.earlier?.run_id === request.earlier?.run_id && (other.publish || !request.publish),
    );
}

export class AlreadyReverted extends Error {
  constructor(readonly standing: Run) {
    super(`Run ${standing.id} already reverts it.`);
  }
}

/** Submits a run that a person started. Of two reverts of one fix, however close, the second throws. */
export function submitOnce(
  stores: StoreContext,
  dispatcher: Dispatcher,
  request: RunRequest,
): Promise<string> {
  if (request.mode !== 'revert') return dispatcher.submit(request);
  return withIncidentStore(stores, async ({ tx, runs }) => {
    const standing = await standingRevert(tx, request);
    if (standing) throw new AlreadyReverted(standing);
    return dispatcher.submit(request, runs);
  });
}

/** Queues the revert in the thread of the fix, and returns its run's id. */
export async function fileRevert(
  incidentStore: IncidentStore,
  config: Config,
  request: RunRequest,
): Promise<string> {
  const standing = await standingRevert(incidentStore.tx, request);
  if (standing) return standing.id;
  const opener = await incidentStore.runs.get(request.earlier?.run_id ?? '');
  const pull = await findPull(incidentStore.tx, opener.id);
  const incident_id =
    pull?.incident_id ?? (await incidentFor(incidentStore, opener, audienceOf(config, opener)));
  return incidentStore.runs.create(request, { incident_id });
}
