import type { Node } from '../../../pipelines/graph.js';
import type { FailureContext } from '../../playbooks/playbook.js';
import type { Cause } from '../cause.js';

/** Something wrong with the rows that an incremental table or a snapshot has stored. */
export interface HistoryFault {
  node: Node;
  /** A query for the table with only this put right. */
  corrected: string;
  /** Called only once the fault is shown to explain the failure. */
  describe(): Promise<Cause>;
  /** Why a full refresh is no answer although it passes, where a second run on the same inputs cannot show that. */
  objection?: string;
  /** What to do after a full refresh that mends it. */
  prevention?: string;
  /** A playbook can repair the model's code. */
  hasPatch?: boolean;
}

export type FaultFinder<Subject> = (
  context: FailureContext,
  subject: Subject,
) => Promise<HistoryFault | undefined>;

export function formatColumns(columns: string[]): string {
  return columns.map((column) => `\`${column}\``).join(', ');
}
