import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Outage } from '../../lib/util/outage.js';
import type { RunEvent, Stage } from '../../lib/contracts/run-report.js';
import type { RunSpec } from '../../lib/contracts/run-spec.js';
import { deadlineStop, stopTimeOf } from '../../lib/contracts/stage-protocol.js';
import type { JobListener, Launcher } from '../launchers/launcher.js';
import { redactedEvent } from './redacted-event.js';
import { specOf, type EndedRun, type Run, type RunningRun, type RunRequest } from '../store/run.js';
import type { Lease, RunStore } from '../store/run-store.js';

const LEASE_MS = 30_000;
const RENEWALS_PER_LEASE = 6;
/** How soon a deadline, or a cancellation by another process, is noticed. */
const POLL_MS = 250;
/** After its signal fires, a stage has this long to report what it found. */
const REPORT_GRACE_MS = 3000;

export interface DispatcherOptions {
  store: RunStore;
  launcher: (listener: JobListener) => Launcher;
  /** Hears each event after it is stored. */
  onEvent?: (event: RunEvent, runId: string) => void;
  /** Starts the queued runs that the limits allow. With it, a dispatcher also resumes the runs of a dead one. */
  admit?: (lease: Lease) => Promise<void>;
  leaseMs?: number;
  now?: () => number;
}

/** Makes the Jobs match the stored runs that it holds. Every decision is made from state, never from an event. */
export class Dispatcher implements JobListener {
  private readonly holder = randomUUID();
  private readonly store: RunStore;
  private readonly launcher: Launcher;
  private readonly now: () => number;
  private readonly leaseMs: number;
  private readonly launched = new Set<string>();
  private renewedAt = 0;
  private endPause = () => {};

  constructor(private readonly options: DispatcherOptions) {
    this.store = options.store;
    this.now = options.now ?? Date.now;
    this.leaseMs = options.leaseMs ?? LEASE_MS;
    this.launcher = options.launcher(this);
  }

  /** Stores the run, in a transaction's `store` if one is given. The next reconcile starts it. */
  submit(request: RunRequest, store = this.store): Promise<string> {
    return store.create(request, this.lease());
  }

  /** Ends any dispatcher's run; its holder then removes the Job. `false` when it had already ended. */
  async cancel(id: string, by: string): Promise<boolean> {
    const wasOpen = await this.store.stop(id, { reason: 'cancel', message: `Cancelled by ${by}.` });
    this.wake();
    return wasOpen;
  }

  async report(runId: string, stage: Stage, sent: RunEvent): Promise<boolean> {
    const event = redactedEvent(sent);
    const record = () => this.store.record(runId, stage, event);
    // A pod repeats its own reports. A child process would be killed.
    if (!(await (this.launcher.outlivesDispatcher ? record() : this.patiently(record)))) return false;
    this.options.onEvent?.(event, runId);
    if (event.type === 'finished' || event.type === 'stopped') this.wake();
    return true;
  }

  wake(): void {
    this.endPause();
  }

  /** One run's trouble does not hold up the others: it is thrown at the end. */
  async reconcile(): Promise<void> {
    await this.keepLeases();
    await this.options.admit?.(this.lease());
    const held = await this.store.heldBy(this.holder);
    // Another dispatcher took these while this one was silent.
    const lost = [...this.launched].filter((id) => !held.some((run) => run.id === id));
    const steps = await Promise.allSettled([
      ...lost.map((id) => this.letGo(id)),
      ...held.map((run) => this.advance(run)),
    ]);
    for (const step of steps) if (step.status === 'rejected') throw step.reason;
  }

  /** Reconciles until the signal fires, then leaves its runs for the next dispatcher to resume at once. */
  async serve(signal: AbortSignal, onError: (error: unknown) => void): Promise<void> {
    while (!signal.aborted) {
      await this.reconcile().catch(onError);
      await this.pause();
    }
    await Promise.all([...this.launched].map((id) => this.letGo(id)));
    await this.store.renew({ holder: this.holder, until: 0 }).catch(onError);
  }

  /** Reconciles until the run has ended and nothing of its Job is left. */
  async runToEnd(id: string): Promise<EndedRun> {
    try {
      for (;;) {
        const run = await this.patiently(() => this.store.get(id));
        await this.patiently(() => this.reconcile());
        if (run.state === 'ended') return run;
        await this.pause();
      }
    } finally {
      // Also when the store has failed, or another process took the lease while this one was suspended.
      await this.launcher.remove(id);
    }
  }

  private async keepLeases(): Promise<void> {
    if (this.now() - this.renewedAt < this.leaseMs / RENEWALS_PER_LEASE) return;
    this.renewedAt = this.now();
    await this.store.renew(this.lease());
    for (const { id, incident_id } of await this.store.takeExpired(
      this.lease(),
      Boolean(this.options.admit),
    )) {
      // Nobody is waiting for a run that was started by hand, so it is ended, not resumed.
      if (incident_id) continue;
      const message = 'The midwatch process that held this run was killed, or stopped responding.';
      await this.store.stop(id, { reason: 'fault', message });
    }
  }

  private async advance(run: Run): Promise<void> {
    if (run.state === 'running') return this.supervise(run);
    // An incident's run is both held and queued only on its way back to the queue.
    if (run.state === 'ended' || run.incident_id) return this.cleanUp(run.id);
    await this.store.start(run.id);
    await this.advance(await this.store.get(run.id));
  }

  private async letGo(id: string): Promise<void> {
    await this.launcher.letGo(id);
    this.launched.delete(id);
  }

  private async supervise(run: RunningRun): Promise<void> {
    this.launched.add(run.id);
    const spec = specOf(run);
    // A pod that has reported shows a launch whose answer was lost.
    const wasLaunched = Boolean(run.launched_at ?? run.pod);
    if (!wasLaunched && (await this.launch(spec))) return;
    const job = await this.launcher.inspect(run.id);
    if (job.state === 'absent' && wasLaunched && this.launcher.outlivesDispatcher) {
      await this.store.stop(run.id, { reason: 'cancel', message: 'Its Job was deleted before it finished.' });
    } else if (job.state === 'absent') {
      await this.launch(spec);
    } else if (job.state === 'exited') {
      await this.store.stop(run.id, job.stop);
    } else if (this.now() > stopTimeOf(spec, job.stage) + REPORT_GRACE_MS) {
      const { reason, message } = deadlineStop(spec, job.stage);
      await this.store.stop(run.id, { reason, message: [message, job.obstacle].filter(Boolean).join(' ') });
    }
  }

  private async launch(spec: RunSpec): Promise<boolean> {
    const isLaunched = await this.launcher.ensure(spec);
    if (isLaunched) await this.store.markLaunched(spec.run_id);
    return isLaunched;
  }

  /** Waits out an outage of the store for as long as a lease lasts. After that, the run may be another's. */
  private async patiently<T>(work: () => Promise<T>): Promise<T> {
    for (const giveUpAt = Date.now() + this.leaseMs; ; await sleep(POLL_MS)) {
      try {
        return await work();
      } catch (error) {
        if (!(error instanceof Outage) || Date.now() > giveUpAt) throw error;
      }
    }
  }

  /** The lease goes last, so that a crash in between leaves the clean-up to another dispatcher. */
  private async cleanUp(id: string): Promise<void> {
    await this.launcher.remove(id);
    await this.store.release(id, this.holder);
    this.launched.delete(id);
  }

  private lease(): Lease {
    return { holder: this.holder, until: this.now() + this.leaseMs };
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
