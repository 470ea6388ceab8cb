import type { Input, InputColumn } from '../data/inputs.js';
import type { Slip } from '../project.js';

/** What should be done: a patch, nothing but tell a person, run it again, or a full refresh. */
export type Answer = 'patch' | 'no_patch' | 'retry' | 'full_refresh';

export interface UpstreamFault {
  description: string;
  answer: Answer;
  input: Input;
  /** A true cause names it, as well as the table. */
  column?: InputColumn;
  /** What goes wrong after the night's load. */
  sql?: string;
  /** What else that night loads. It is no fault, so the expected tables include it. */
  extraLoad?: string;
  renamed?: Slip['renamed'];
  /** Its freshness rule is run too. */
  isStale?: boolean;
}

export interface CommitFault {
  description: string;
  answer: 'patch';
  slip: Slip;
}

export type Fault = UpstreamFault | CommitFault;

export function findRename(fault: Fault): Slip['renamed'] {
  return 'slip' in fault ? fault.slip.renamed : fault.renamed;
}

export function describeFaults(faults: Fault[]): string {
  return faults.map(({ description }) => description).join('; and ');
}
