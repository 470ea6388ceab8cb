import type { Earlier } from '../../lib/aftercare.js';
import type { EndedRun, RunRequest } from '../run.js';
import type { RunStore } from '../store/run-store.js';
import type { Pull } from './pull.js';

export async function endedRun(runs: RunStore, id: string): Promise<EndedRun> {
  const run = await runs.get(id);
  if (run.state !== 'ended') throw new Error(`Run ${id} has not ended.`);
  return run;
}

/** The id and the failure are the opener's. The description and the proof are its latest follow-up's. */
export async function earlierOf(runs: RunStore, opener: EndedRun, pull?: Pull): Promise<Earlier> {
  const { mode, failure } = opener.request;
  const { symptom, saving, pull_request_url, recovery } = opener.report;
  const { title, root_cause, evidence, proof } = (pull ? await endedRun(runs, pull.proof_run_id) : opener)
    .report;
  return {
    run_id: opener.id,
    kind: mode === 'scan' || mode === 'revert' ? mode : 'repair',
    title,
    root_cause,
    evidence,
    node: saving?.model ?? symptom?.node ?? failure.node,
    pull_request_url,
    recovery,
    proof: proof && { tables: proof.tables, rollback: proof.rollback, consumers: proof.consumers },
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
