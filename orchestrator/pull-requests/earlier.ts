import type { EarlierRun } from '../../lib/contracts/follow-up.js';
import type { PullRequest } from '../store/pull-requests.js';
import { type EndedRun, type RunRequest, summarizeRun } from '../store/run.js';
import type { RunStore } from '../store/run-store.js';

export async function loadEndedRun(runs: RunStore, id: string): Promise<EndedRun> {
  const run = await runs.get(id);
  if (run.state !== 'ended') throw new Error(`Run ${id} has not ended.`);
  return run;
}

/** The id and the failure are those of the run that opened it. The description and the proof are its latest follow-up's. */
export async function describeEarlierRun(
  runs: RunStore,
  original: EndedRun,
  pr?: PullRequest,
): Promise<EarlierRun> {
  const latest = pr ? await loadEndedRun(runs, pr.proof_run_id) : original;
  const { title, root_cause, evidence, proof } = summarizeRun(latest);
  const { run_id, kind, node = original.request.failure.node, pull_request_url } = summarizeRun(original);
  const { recovery } = original.report;
  return { run_id, kind, title, root_cause, evidence, node, pull_request_url, recovery, proof };
}

/** What a later run keeps of the original's request. What was true only of that moment is left out. */
export function inheritRequest({ request }: EndedRun): RunRequest {
  const { workflow, instructions, model, max_turns, max_cost_usd, timeout_minutes } = request;
  const { pipeline, failure, github, publish, public_url } = request;
  const limits = { max_turns, max_cost_usd, timeout_minutes };
  const subject = { pipeline, failure: { ...failure, commit: undefined }, github, publish, public_url };
  return { workflow, instructions, model, ...limits, ...subject, caveats: [] };
}
