import type { Edits } from '../../repo/repository.js';
import type { FailureContext } from './failure-context.js';

export interface PlaybookFix {
  edits: Edits;
  title: string;
  cause: string;
  evidence: string[];
  /** The fix completes a commit's intended change, so the numbers may change. */
  changesNumbers?: boolean;
}

/** A deterministic fixer for one kind of failure. */
export interface Playbook {
  name: string;
  /** Equivalent variants of one fix, simplest first. Empty if the fix is uncertain. */
  attempt(context: FailureContext): Promise<PlaybookFix[]>;
}
