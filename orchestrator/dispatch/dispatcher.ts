// From a trigger to its Job (../service.ts wires these together):
// 1. Intake (../triggers/intake.ts) stores the trigger and calls `queueRun` (queue.ts), in one transaction.
// 2. `reconcile` calls `RunQueue.advance`, which starts the runs that the limits allow and leases them to this dispatcher.
// 3. `supervise` calls `Launcher.ensure` (launchers/), which creates the Job. Its stages send events to `report`:
//    a pod through ../server/routes.ts, a child process through its launcher.
// 4. When the run has ended, `cleanUp` removes the Job, and the next `advance` gives the result to its kind (run-kind.ts).
// A manual run enters at `submit` instead, and skips the queue.
import pRetry from 'p-retry';
import type { RunEvent, Stage } from '../../lib/contracts/run-report.js';
import type { RunSpec } from '../../lib/contracts/run-spec.js';
import { deadlineStop, stageDeadline } from '../../lib/contracts/stage-protocol.js';
import { Outage } from '../../lib/util/errors.js';
import { redactAll } from '../../lib/util/secrets.js';
import type { JobListener, Launcher } from '../launchers/launcher.js';
import { Lease } from '../store/lease.js';
import { buildRunSpec, type EndedRun, type Run, type RunningRun, type RunRequest } from '../store/run.js';
import type { RunStore } from '../store/run-store.js';
import type { RunQueue } from './queue.js';

const LEASE_MS = 30_000;
const RENEWALS_PER_LEASE = 6;
/** How soon a deadline, or a cancellation by another process, is noticed. */
const POLL_MS = 250;
/** After its signal fires, a stage has this long to report what it found. */
const REPORT_GRACE_MS = 3000;
/** Where an event can quote an error or a row. Names stay: a weak password may equal a branch's or a table's. */
const PROSE =
  /^(message|error|content|title|root_cause|origin|evidence|tried|next_step|reply|unchecked|pull_request_body|diff)$/;

export interface DispatcherOptions {
  store: RunStore;
  launcher: (listener: JobListener) => Launcher;
  /** Called with each event after it is stored. */
  onEvent?: (event: RunEvent, runId: string) => void;
  /** Without it, the dispatcher runs only what is submitted to it, and resumes nothing. */
  queue?: RunQueue;
  leaseMs?: number;
  now?: () => number;
}

/** Makes the Jobs match the stored runs that it holds. Every decision is made from state, never from an event. */
export class Dispatcher implements JobListener {
  private readonly store: RunStore;
  private readonly launcher: Launcher;
  private readonly now: () => number;
  private readonly lease: Lease;
  private readonly launched = new Set<string>();
  private renewedAt = 0;
  private triggeredAt = 0;
  private endPause = () => {};
  private readonly mayRequeue = (run: Run) => this.options.queue?.obeysBreaker(run) ?? false;

  constructor(private readonly options: DispatcherOptions) {
    this.store = options.store;
    this.now = options.now ?? Date.now;
    this.lease = new Lease('runs', options.leaseMs ?? LEASE_MS, this.now);
    this.launcher = options.launcher(this);
  }

  /** Stores a manual run, in a transaction's `store` if one is given. The next reconcile starts it. */
  submit(request: RunRequest, store = this.store): Promise<string> {
    return store.create(request, this.lease);
  }

  /** Ends any dispatcher's run; its holder then removes the Job. `false` when it had already ended. */
  async cancel(id: string, by: string): Promise<boolean> {
    const wasOpen = await this.store.stop(id, { reason: 'cancel', message: `Cancelled by ${by}.` });
    this.wake();
    return wasOpen;
  }

  async report(runId: string, stage: Stage, sent: RunEvent): Promise<boolean> {
    const event = redactEvent(sent);
    // A pod retries its own reports. A child process cannot, and would be killed.
    const store = (work: () => Promise<boolean>) =>
      this.launcher.outlivesDispatcher ? work() : this.retryOutage(work);
    if (!(await store(() => this.store.record(runId, stage, event, this.mayRequeue)))) return false;
    const { queue, onEvent } = this.options;
    onEvent?.(event, runId);
    if (event.type === 'finished' || event.type === 'stopped') this.wake();
    if (event.type !== 'checkpoint' || !queue) return true;
    return store(() => queue.recordCheckpoint(runId, stage === 'publish' ? event.patch_id : undefined));
  }

  wake(): void {
    this.endPause();
  }

  /** For triggers: the first after a quiet time is handled at once, and a storm at the usual pace. */
  wakeIfIdle(): void {
    if (this.now() - this.triggeredAt > POLL_MS) this.wake();
    this.triggeredAt = this.now();
  }

  /** An error in one run does not block the others: it is thrown at the end. */
  async reconcile(): Promise<void> {
    await this.renewLeases();
    await this.options.queue?.advance(this.lease);
    const held = await this.store.heldBy(this.lease);
    // Another dispatcher took these while this one was unresponsive.
    const lost = [...this.launched].filter((id) => !held.some((run) => run.id === id));
    const steps = await Promise.allSettled([
      ...lost.map((id) => this.detach(id)),
      ...held.map((run) => this.reconcileRun(run)),
    ]);
    for (const step of steps) if (step.status === 'rejected') throw step.reason;
  }

  /** Reconciles until the signal fires, then leaves its runs for the next dispatcher to resume at once. */
  async serve(signal: AbortSignal, onError: (error: unknown) => void): Promise<void> {
    while (!signal.aborted) {
      await this.reconcile().catch(onError);
      await this.pause();
    }
    await Promise.all([...this.launched].map((id) => this.detach(id)));
    await this.store.renew(this.lease, 0).catch(onError);
  }

  /** Reconciles until the run has ended and nothing of its Job is left. */
  async runToEnd(id: string): Promise<EndedRun> {
    try {
      for (;;) {
        const run = await this.retryOutage(() => this.store.get(id));
        await this.retryOutage(() => this.reconcile());
        if (run.state === 'ended') return run;
        await this.pause();
      }
    } finally {
      // Also when the store has failed, or another process took the lease while this one was suspended.
      await this.launcher.remove(id);
    }
  }

  private async renewLeases(): Promise<void> {
    if (this.now() - this.renewedAt < this.lease.ms / RENEWALS_PER_LEASE) return;
    this.renewedAt = this.now();
    await this.store.renew(this.lease);
    const manualOnly = !this.options.queue;
    for (const { id, destination } of await this.store.takeExpired(this.lease, { manualOnly })) {
      // Nobody is waiting for an orphaned manual run, so it is ended, not resumed.
      if (destination) continue;
      const message = 'The midwatch process that held this run was killed, or stopped responding.';
      await this.store.stop(id, { reason: 'fault', message });
    }
  }

  private async reconcileRun(run: Run): Promise<void> {
    if (run.state === 'running') return this.supervise(run);
    // A run from the queue is both held and queued only after a deployment fault has sent it back.
    if (run.state === 'ended' || run.destination) return this.cleanUp(run.id);
    await this.store.start(run.id);
    await this.reconcileRun(await this.store.get(run.id));
  }

  private async detach(id: string): Promise<void> {
    await this.launcher.detach(id);
    this.launched.delete(id);
  }

  private async supervise(run: RunningRun): Promise<void> {
    this.launched.add(run.id);
    const spec = buildRunSpec(run);
    // A pod that has reported shows that the launch worked, even if its response was lost.
    const wasLaunched = Boolean(run.launched_at ?? run.pod);
    if (!wasLaunched && (await this.launch(spec))) return;
    const job = await this.launcher.inspect(run.id);
    if (job.state === 'absent' && wasLaunched && this.launcher.outlivesDispatcher) {
      await this.store.stop(run.id, { reason: 'cancel', message: 'Its Job was deleted before it finished.' });
    } else if (job.state === 'absent') {
      await this.launch(spec);
    } else if (job.state === 'exited') {
      await this.store.stop(run.id, job.stop, this.mayRequeue);
    } else if (this.now() > stageDeadline(spec, job.stage) + REPORT_GRACE_MS) {
      const { reason, message } = deadlineStop(spec, job.stage);
      await this.store.stop(run.id, { reason, message: [message, job.obstacle].filter(Boolean).join(' ') });
    }
  }

  private async launch(spec: RunSpec): Promise<boolean> {
    const isLaunched = await this.launcher.ensure(spec);
    if (isLaunched) await this.store.markLaunched(spec.run_id);
    return isLaunched;
  }

  /** Waits out an outage of the store for as long as a lease lasts. After that, another dispatcher may hold the run. */
  private retryOutage<T>(work: () => Promise<T>): Promise<T> {
    const schedule = { retries: Infinity, factor: 1, minTimeout: POLL_MS, maxRetryTime: this.lease.ms };
    return pRetry(work, { ...schedule, shouldRetry: ({ error }) => error instanceof Outage });
  }

  /** The lease goes last, so that a crash in between leaves the clean-up to another dispatcher. */
  private async cleanUp(id: string): Promise<void> {
    await this.launcher.remove(id);
    await this.store.release(id, this.lease);
    this.launched.delete(id);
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

/** A stage can redact only the secrets that it holds. This redacts the dispatcher's too. */
function redactEvent(event: RunEvent): RunEvent {
  const json = JSON.stringify(event, function (this: object, key, value: unknown) {
    // A record's `evidence` is under its digest, and quotes no value.
    return PROSE.test(key) && value !== undefined && !('digests' in this) ? redactAll(value) : value;
  });
  return JSON.parse(json) as RunEvent;
}
