import type { DispatchLimits } from '../config/schemas.js';
import type { Destination, EndedRun, Run, RunMode, RunRequest } from '../store/run.js';
import type { StoreContext, Transaction } from '../store/transaction.js';

/** All that the queue knows about one mode of run. Hooks run under the global lock, and commit with the step. */
export interface RunKind {
  /** Higher starts first; the default is 0. Within a priority, the oldest starts first. */
  priority?: number;
  /** It never makes another kind wait for its pipeline, or for a probe of the breaker. */
  isBackground?: boolean;
  /** Whether it waits while the breaker is open, and can open it. By default, a run that uses the model does. */
  obeysBreaker?: boolean;
  /** Why it must wait, beyond the limits that every run has. */
  reasonToWait?(load: Load): string | undefined;
  /** Completes its request just before it starts. */
  prepare?(tx: Transaction, run: Run): Promise<RunRequest>;
  /** It has started, or has a new reason to wait. */
  onQueueChange?(tx: Transaction, run: Run): Promise<void>;
  /** Its Job has reported findings, or the patch that it is about to publish. The same may be reported again. */
  onCheckpoint?(tx: Transaction, run: Run, patchId: string | undefined): Promise<void>;
  /** Records its result. Called once, after its Job is removed. */
  onEnd(tx: Transaction, run: EndedRun, destination: Destination): Promise<void>;
  /** For a kind that queues its own runs. `hasDue` is asked often, and without the lock. */
  timer?: { hasDue(stores: StoreContext): Promise<boolean>; queueDue(tx: Transaction): Promise<void> };
}

export type RunKinds = Record<RunMode, RunKind>;

export interface Load {
  limits: DispatchLimits;
  /** Of this kind: the runs that hold a concurrency slot, and the open pull requests that count against it. */
  active: number;
  openPullRequests: number;
  /** What today's runs have spent and may still spend, this one included. */
  committedUsd: number;
}
