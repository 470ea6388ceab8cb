import { z } from 'zod';
import { count } from '../../lib/util/text.js';
import type { Lease } from '../store/lease.js';
import { countOpenPullRequests } from '../store/pull-requests.js';
import {
  hasQueuedOrEndedRuns,
  listPendingRuns,
  listUnblockedRuns,
  type PendingRun,
  readBreaker,
  sumSpentToday,
  updatePendingRun,
} from '../store/queue.js';
import { type Destination, getRunMode, type Run, type RunRequest } from '../store/run.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';
import { resetBreaker, tripBreaker } from './breaker.js';
import type { RunKinds } from './run-kind.js';

/** Sums of prices are floats. */
const ROUNDING_USD = 1e-9;

interface QueueOptions {
  /** `false`: it reserves none of the day's budget. */
  usesModel?: boolean;
  /** It ends at once with this message, so that people are notified as of any other result. */
  configError?: string;
}

/** The one way into the queue. Returns the run's id. */
export async function queueRun(
  tx: Transaction,
  request: RunRequest,
  destination: Destination,
  { usesModel, configError }: QueueOptions = {},
): Promise<string> {
  const id = await tx.runs.create(request, destination, usesModel);
  if (configError) await tx.runs.stop(id, { reason: 'usage', message: configError });
  return id;
}

async function readUsage({ db, now, time }: Transaction) {
  const { fault, probe_at } = await readBreaker(db);
  return {
    spent: await sumSpentToday(db, now),
    openPullRequests: await countOpenPullRequests(db),
    isPaused: fault !== null,
    isProbeDue: (probe_at ?? '') <= time,
  };
}
type Usage = Awaited<ReturnType<typeof readUsage>>;

/** Decides which queued runs start, and hands each ended run to its kind. */
export class RunQueue {
  /** All that the waiting runs were last judged by. While it stays the same, so do their reasons. */
  private judgedBy = '';

  constructor(
    private readonly stores: StoreContext,
    private readonly kinds: RunKinds,
  ) {}

  /** The runs that it starts are leased to the calling dispatcher. */
  async advance(lease: Lease): Promise<void> {
    if (!(await this.hasWork())) return;
    this.judgedBy = await withLock(this.stores, async (tx) => {
      await this.recordEnded(tx);
      for (const { timer } of Object.values(this.kinds)) await timer?.queueDue(tx);
      return this.startQueued(tx, lease);
    });
  }

  /** Gives a running Job's findings to its kind, which may end the run. Returns whether the run goes on. */
  recordCheckpoint(id: string, patchId: string | undefined): Promise<boolean> {
    return withLock(this.stores, async (tx) => {
      const run = await tx.runs.get(id);
      if (run.state === 'running' && run.destination)
        await this.kinds[getRunMode(run)].onCheckpoint?.(tx, run, patchId);
      return (await tx.runs.get(id)).state === 'running';
    });
  }

  /** A deployment fault says nothing about the pipeline, so such a run goes back to the queue until that is fixed. */
  obeysBreaker(run: Run): boolean {
    const { destination, uses_model = false } = run;
    return destination !== undefined && (this.kinds[getRunMode(run)].obeysBreaker ?? uses_model);
  }

  /** Most of the time there is nothing to do, and looking takes no lock. */
  private async hasWork(): Promise<boolean> {
    for (const { timer } of Object.values(this.kinds)) if (await timer?.hasDue(this.stores)) return true;
    return hasQueuedOrEndedRuns(this.stores.db);
  }

  private async recordEnded(tx: Transaction): Promise<void> {
    for (const { id, mode, state, holder, fault } of await listUnblockedRuns(tx.db)) {
      // A run has a holder until its Job is removed.
      if (holder || (state !== 'ended' && !fault)) continue;
      const run = await tx.runs.get(id);
      const { destination = { audience: {} } } = run;
      if (fault) await tripBreaker(tx, z.string().parse(JSON.parse(fault)), destination);
      await updatePendingRun(tx.db, id, { fault: null, settled: Number(run.state === 'ended') });
      if (run.state !== 'ended') continue;
      if (this.obeysBreaker(run)) {
        const { stopped } = run.report;
        if (stopped?.reason === 'deployment') await tripBreaker(tx, stopped.message, destination);
        else if (run.started_at) await resetBreaker(tx, run.started_at);
      }
      await this.kinds[mode].onEnd(tx, run, destination);
    }
  }

  /** Returns what it judged by. */
  private async startQueued(tx: Transaction, lease: Lease): Promise<string> {
    // A run holds a concurrency slot until its Job is removed and its result is recorded.
    const isActive = ({ state, holder }: PendingRun) => state !== 'queued' || Boolean(holder);
    // Read before the day's total, so that a turn reported in between is counted twice and never missed.
    const unblocked = await listUnblockedRuns(tx.db);
    const active = unblocked.filter(isActive);
    const usage = await readUsage(tx);
    const reasonToWait = this.applyLimits(tx, usage);
    const judgedBy = JSON.stringify([active, usage]);
    const pending = judgedBy === this.judgedBy ? unblocked : await listPendingRuns(tx.db);
    const queued = pending.filter((run) => !isActive(run));
    const priority = ({ mode }: PendingRun) => this.kinds[mode].priority ?? 0;
    for (const next of queued.toSorted((a, b) => priority(b) - priority(a))) {
      const waiting = reasonToWait(next, active);
      if (waiting && waiting === next.waiting) continue;
      const kind = this.kinds[next.mode];
      const run = await tx.runs.get(next.id);
      if (waiting) {
        await updatePendingRun(tx.db, run.id, { waiting });
      } else {
        await tx.runs.start(run.id, lease, await kind.prepare?.(tx, run));
        active.push(next);
      }
      await kind.onQueueChange?.(tx, run);
    }
    // Other replicas may start and end runs, and so bring back the load that this pass began with.
    return active.length > unblocked.filter(isActive).length ? '' : judgedBy;
  }

  /** Returns a function that says why a run must wait, given the runs that are active. */
  private applyLimits({ limits }: Transaction, { spent, openPullRequests, isPaused, isProbeDue }: Usage) {
    const reserved = ({ max_cost_usd, cost_usd }: PendingRun) => Math.max(0, max_cost_usd - cost_usd);

    return (run: PendingRun, active: PendingRun[]): string | undefined => {
      const kind = this.kinds[run.mode];
      const usesModel = run.max_cost_usd > 0;
      const foreground = active.filter(({ mode }) => !this.kinds[mode].isBackground);
      const mayProbe = usesModel && foreground.length === 0 && isProbeDue;
      if (isPaused && (kind.obeysBreaker ?? usesModel) && !mayProbe)
        return 'midwatch has paused its runs, for a fault that each would hit.';

      const committedUsd = [...active, run].reduce((sum, one) => sum + reserved(one), spent - ROUNDING_USD);
      if (reserved(run) > 0 && committedUsd > limits.usd_per_day)
        return `It could exceed the day's budget of ${limits.usd_per_day} USD.`;

      const reason = kind.reasonToWait?.({
        limits,
        active: active.filter(({ mode }) => mode === run.mode).length,
        openPullRequests: openPullRequests[run.mode] ?? 0,
        committedUsd,
      });
      if (reason) return reason;

      const rivals = kind.isBackground ? active : foreground;
      const onPipeline = rivals.filter(({ pipeline_id }) => pipeline_id === run.pipeline_id);
      if (onPipeline.length >= limits.runs_per_pipeline) return 'Another run is working on this pipeline.';
      return active.length >= limits.concurrent_runs
        ? `The limit of ${count(limits.concurrent_runs, 'run')} at once is reached.`
        : undefined;
    };
  }
}
