import type { RunEvent } from '../../lib/contracts/run-report.js';
import type { Assignment } from '../../lib/contracts/stage-protocol.js';

/** A stage's line to the dispatcher. */
export interface Channel {
  assignment: Assignment;
  /** Resolves once the event is stored; `false` when the run has ended or the dispatcher is gone. */
  send(event: RunEvent): Promise<boolean>;
}
