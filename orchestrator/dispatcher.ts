import { randomUUID } from 'node:crypto';
import type { RunEvent, Stage } from '../lib/run-report.js';
import { deadlineStop, stopTimeOf } from '../lib/stage-protocol.js';
import type { JobListener, Launcher } from './launchers/launcher.js';
import { specOf, type EndedRun, type RunningRun, type RunRequest } from './run.js';
import type { Lease, RunStore } from './store/run-store.js';

const LEASE_MS = 30_000;
const RENEW_EVERY_MS = 5000;
/** How soon a deadline, or a cancellation by another process, is noticed. */
const POLL_MS = 250;
/** After its signal fires, a stage has this long to report what it found. */
const REPORT_GRACE_MS = 3000;

export interface DispatcherOptions {
  store: RunStore;
  launcher: (listener: JobListener) => Launcher;
  /** Hears each event after it is stored. */
  onEvent?: (event: RunEvent) => void;
  now?: () => number;
}

/** Makes the Jobs match the stored runs that it holds. Every decision is made from state, never from an event. */
export class Dispatcher implements JobListener {
  private readonly holder = randomUUID();
  private readonly store: RunStore;
  private readonly launcher: Launcher;
  private readonly now: () => number;
  private renewedAt = 0;
  private endPause = () => {};

  constructor(private readonly options: DispatcherOptions) {
    this.store = options.store;
    this.now = options.now ?? Date.now;
    this.launcher = options.launcher(this);
  }

  /** Stores the run. The next reconcile starts it. */
  submit(request: RunRequest): Promise<string> {
    return this.store.create(request, this.lease());
  }

  /** Ends any dispatcher's run; its holder then removes the Job. `false` when it had already ended. */
  async cancel(id: string, by: string): Promise<boolean> {
    const wasOpen = await this.store.stop(id, { reason: 'cancel', message: `Cancelled by ${by}.` });
    this.wake();
    return wasOpen;
  }

  async report(runId: string, stage: Stage, event: RunEvent): Promise<boolean> {
    if (!(await this.store.record(runId, stage, event))) return false;
    this.options.onEvent?.(event);
    if (event.type === 'finished' || event.type === 'stopped') this.wake();
    return true;
  }

  wake(): void {
    this.endPause();
  }

  async reconcile(): Promise<void> {
    await this.keepLeases();
    for (const { id, state } of await this.store.heldBy(this.holder)) {
      if (state === 'queued') await this.store.start(id);
      const run = await this.store.get(id);
      if (run.state === 'running') await this.supervise(run);
      if (run.state === 'ended') await this.cleanUp(id);
    }
  }

  /** Reconciles until the run has ended and nothing of its Job is left. */
  async runToEnd(id: string): Promise<EndedRun> {
    try {
      for (;;) {
        const run = await this.store.get(id);
        await this.reconcile();
        if (run.state === 'ended') return run;
        await this.pause();
      }
    } finally {
      // Also when the store has failed, or another process took the lease while this one was suspended.
      await this.launcher.remove(id);
    }
  }

  private async keepLeases(): Promise<void> {
    if (this.now() - this.renewedAt < RENEW_EVERY_MS) return;
    this.renewedAt = this.now();
    await this.store.renew(this.lease());
    // Nobody is waiting for these any more, so they are ended, not resumed.
    for (const id of await this.store.takeExpired(this.lease())) {
      const message = 'The midwatch process that held this run was killed, or stopped responding.';
      await this.store.stop(id, { reason: 'fault', message });
    }
  }

  private async supervise(run: RunningRun): Promise<void> {
    const spec = specOf(run);
    const job = await this.launcher.inspect(run.id);
    if (job.state === 'absent') {
      await this.launcher.ensure(spec);
    } else if (job.state === 'exited') {
      await this.store.stop(run.id, job.stop);
    } else if (this.now() > stopTimeOf(spec, job.stage) + REPORT_GRACE_MS) {
      await this.store.stop(run.id, deadlineStop(spec, job.stage));
    }
  }

  /** The lease goes last, so that a crash in between leaves the clean-up to another dispatcher. */
  private async cleanUp(id: string): Promise<void> {
    await this.launcher.remove(id);
    await this.store.release(id, this.holder);
  }

  private lease(): Lease {
    return { holder: this.holder, until: this.now() + LEASE_MS };
  }

  private pause(): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, POLL_MS);
      this.endPause = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
