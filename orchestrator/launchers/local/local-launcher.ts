import { randomUUID } from 'node:crypto';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type RunEvent, type Stage, STAGES, type Stop } from '../../../lib/contracts/run-report.js';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { errorStop } from '../../../lib/contracts/stage-protocol.js';
import { orFullDisk } from '../../../lib/util/full-disk.js';
import { packageRoot } from '../../../lib/util/paths.js';
import { redactAll } from '../../../lib/util/secrets.js';
import type { JobListener, JobStatus, Launcher } from '../launcher.js';
import { runStageProcess } from './stage-process.js';

interface LocalJob {
  stage: Stage;
  stop?: Stop;
  controller: AbortController;
  exited?: Promise<void>;
}

/** Runs the stages one after another, as child processes that share a folder under `scratchRoot`. */
export class LocalLauncher implements Launcher {
  private readonly jobs = new Map<string, LocalJob>();

  constructor(
    private readonly listener: JobListener,
    private readonly scratchRoot: string,
    private readonly program = join(packageRoot, 'dist', 'agent-image', 'main.js'),
  ) {}

  async ensure(spec: RunSpec): Promise<boolean> {
    if (this.jobs.has(spec.run_id)) return true;
    const job: LocalJob = { stage: 'checkout', controller: new AbortController() };
    this.jobs.set(spec.run_id, job);
    job.exited = this.runStages(spec, job).then((stop) => {
      job.stop = stop;
      this.listener.wake();
    });
    return true;
  }

  async inspect(runId: string): Promise<JobStatus> {
    const job = this.jobs.get(runId);
    if (!job) return { state: 'absent' };
    return job.stop ? { state: 'exited', stop: job.stop } : { state: 'running', stage: job.stage };
  }

  async remove(runId: string): Promise<void> {
    await this.detach(runId);
    await this.removeScratch(runId);
  }

  async detach(runId: string): Promise<void> {
    const job = this.jobs.get(runId);
    job?.controller.abort();
    await job?.exited;
    this.jobs.delete(runId);
  }

  private removeScratch(runId: string): Promise<void> {
    return rm(join(this.scratchRoot, runId), { recursive: true, force: true, maxRetries: 5 });
  }

  private async runStages(spec: RunSpec, job: LocalJob): Promise<Stop> {
    const { signal } = job.controller;
    const work_dir = join(this.scratchRoot, spec.run_id, randomUUID().slice(0, 8));
    let hasEnded = false;
    const report = async (event: RunEvent) => {
      const stored = await this.listener.report(spec.run_id, job.stage, event);
      hasEnded ||= !stored || event.type === 'finished' || event.type === 'stopped';
      return stored;
    };
    try {
      // An earlier attempt may have left its files.
      await this.removeScratch(spec.run_id);
      await mkdir(work_dir, { recursive: true, mode: 0o700 });
      for (const stage of STAGES) {
        if (hasEnded) break;
        job.stage = stage;
        await runStageProcess(this.program, { stage, spec, work_dir }, signal, report);
      }
      return { reason: 'fault', message: 'The last stage ended without a report.' };
    } catch (error) {
      return redactAll(errorStop(await orFullDisk(error, this.scratchRoot), job.stage));
    } finally {
      // The store may share a disk that this folder has filled, and could then never record the run's end.
      await rm(work_dir, { recursive: true, force: true, maxRetries: 5 }).catch(() => {});
    }
  }
}
