import type { Earlier } from '../../lib/contracts/follow-up.js';
import { type EndedRun, type RunRequest, summaryOf } from '../store/run.js';
import type { RunStore } from '../store/run-store.js';
import type { Pull } from '../store/pull-requests.js';

export async function endedRun(runs: RunStore, id: string): Promise<EndedRun> {
  const run = await runs.get(id);
  if (run.state !== 'ended') throw new Error(`Run ${id} has not ended.`);
  return run;
}

/** The id and the failure are the opener's. The description and the proof are its latest follow-up's. */
export async function earlierOf(runs: RunStore, opener: EndedRun, pull?: Pull): Promise<Earlier> {
  const first = summaryOf(opener);
  const { title, root_cause, evidence, proof } = pull
    ? summaryOf(await endedRun(runs, pull.proof_run_id))
    : first;
  const { run_id, kind, node = opener.request.failure.node, pull_request_url } = first;
  return {
    run_id,
    kind,
    title,
    root_cause,
    evidence,
    node,
    pull_request_url,
    recovery: opener.report.recovery,
    proof,
  };
}

/** What a later run keeps of the opener's request. What was true only of that moment is left out. */
export function inherited({ request }: EndedRun): RunRequest {
  const { workflow, instructions, model, max_turns, max_cost_usd, timeout_minutes } = request;
  const { pipeline, failure, github, publish, public_url } = request;
  const limits = { max_turns, max_cost_usd, timeout_minutes };
  const subject = { pipeline, failure: { ...failure, commit: undefined }, github, publish, public_url };
  return { workflow, instructions, model, ...limits, ...subject, caveats: [] };
}
