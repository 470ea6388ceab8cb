import { join } from 'node:path';
import type { RunEvent } from '../lib/contracts/run-report.js';
import type { RunSpec } from '../lib/contracts/run-spec.js';

/** What each stage is given. */
export interface Job {
  spec: RunSpec;
  /** Scratch space that the three stages share. It is deleted when the run ends. */
  workDir: string;
  /** Fires when the stage must stop: at the deadline, or on cancellation. */
  signal: AbortSignal;
  /** Redacts the event, and resolves once the dispatcher has stored it. */
  report(event: RunEvent): Promise<void>;
}

/** The files that one stage leaves for the next. */
export function handover(workDir: string) {
  return {
    gitDir: join(workDir, 'git'),
    tree: join(workDir, 'tree'),
    proposal: join(workDir, 'proposal.json'),
    patch: join(workDir, 'fix.patch'),
  };
}
