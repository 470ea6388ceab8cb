import type { EarlierRun } from '../../lib/contracts/follow-up.js';
import type { Diagnosis } from '../../lib/contracts/run-report.js';
import type { Conclusion } from '../agent/task.js';
import type { Workspace } from '../workspace.js';

export function requireEarlierRun({ job: { spec } }: Workspace): EarlierRun {
  if (!spec.earlier) throw new Error(`A run in ${spec.mode} mode needs the run that it follows.`);
  return spec.earlier;
}

/** Concludes the run without a patch. */
export function conclude(
  outcome: 'escalate' | 'nothing_to_do',
  facts: Pick<Diagnosis, 'title' | 'root_cause'> & Partial<Diagnosis>,
): Conclusion {
  return { outcome, diagnosis: { evidence: [], tried: [], found_by: 'triage', ...facts } };
}
