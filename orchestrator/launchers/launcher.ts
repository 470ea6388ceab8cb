import type { RunEvent, Stage, Stop } from '../../lib/contracts/run-report.js';
import type { RunSpec } from '../../lib/contracts/run-spec.js';

export type JobStatus =
  | { state: 'absent' }
  /** `obstacle` is why it has not started yet. */
  | { state: 'running'; stage: Stage; obstacle?: string }
  /** `stop` is how the run ends, unless the Job reported its own result. */
  | { state: 'exited'; stop: Stop };

/** Runs a run's three stages somewhere. Every method can be repeated safely. */
export interface Launcher {
  /** If so, a Job that is gone was deleted, and must not be recreated. */
  readonly outlivesDispatcher?: boolean;
  /** Starts the run's Job unless it exists, and does not wait for it. `false`: not yet, and `inspect` says why. */
  ensure(spec: RunSpec): Promise<boolean>;
  inspect(runId: string): Promise<JobStatus>;
  /** Stops the Job and deletes its scratch space, whichever dispatcher started it. */
  remove(runId: string): Promise<void>;
  /** Leaves the run to another dispatcher. A Job that cannot outlive this one stops. */
  detach(runId: string): Promise<void>;
}

/** What a launcher, or an HTTP route that Jobs report to, needs from the dispatcher. */
export interface JobListener {
  /** Resolves once the event is stored; `false` when the run has ended. */
  report(runId: string, stage: Stage, event: RunEvent): Promise<boolean>;
  /** Starts the next reconcile sooner. */
  wake(): void;
}
