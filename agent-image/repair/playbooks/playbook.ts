import type { Edits } from '../../repo/repository.js';
import type { FailureContext } from './failure-context.js';

export interface Fix {
  edits: Edits;
  title: string;
  cause: string;
  evidence: string[];
  /** It lets a commit do what it set out to, so the numbers may change. */
  changesNumbers?: boolean;
}

/** A deterministic fixer for one kind of failure. */
export interface Playbook {
  name: string;
  /** Ways to make one and the same fix, neatest first. None when it is not sure what the fix is. */
  attempt(context: FailureContext): Promise<Fix[]>;
}
