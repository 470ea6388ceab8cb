import type { Diagnosis } from '../../../lib/contracts/run-report.js';
import type { FailureContext, Input } from '../playbooks/playbook.js';

/** The first thing upstream of a failure that differs from its last good state, in the words of a report. */
export type Cause = Pick<Diagnosis, 'title' | 'root_cause' | 'owner' | 'next_step'> & { evidence?: string[] };

/** Measures one kind of change. It gives a cause only if the measurement explains the context's fault. */
export type CauseCheck = (context: FailureContext) => Promise<Cause | undefined>;

/** Rows of one table, without which the fault is gone. */
export interface FaultyRows {
  cause: Cause;
  input: Input;
  /** A condition that selects them. */
  where: string;
}

export type RowsCheck = (context: FailureContext) => Promise<FaultyRows | undefined>;

/** `request` completes "Ask the owner …". */
export function askOwner({ node: { owner } }: Input, request: string): Pick<Cause, 'owner' | 'next_step'> {
  return { owner, next_step: `Ask ${owner ?? "the table's owner"} ${request}.` };
}
