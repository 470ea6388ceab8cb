import { orFullDisk } from '../../lib/util/full-disk.js';
import type { RunEvent, Stage } from '../../lib/contracts/run-report.js';
import { redactAll } from '../../lib/util/secrets.js';
import { deadlineStop, errorStop, stopTimeOf } from '../../lib/contracts/stage-protocol.js';
import { MAX_TIMER_MS } from '../../lib/util/time.js';
import type { Channel } from './channel.js';
import type { Job } from '../job.js';

export type StageLoaders = Record<Stage, () => Promise<(job: Job) => Promise<void>>>;

/** Runs the stage that the channel names, and returns the process's exit code. */
export async function runStage(channel: Channel, loaders: StageLoaders): Promise<number> {
  const { stage, spec, work_dir } = channel.assignment;
  const controller = new AbortController();
  const { signal } = controller;
  const dismiss = () => controller.abort(new Error('The run was stopped.'));
  const timeUp = new DOMException(deadlineStop(spec, stage).message, 'TimeoutError');
  setTimeout(() => controller.abort(timeUp), Math.min(stopTimeOf(spec, stage) - Date.now(), MAX_TIMER_MS));
  process.on('SIGTERM', dismiss);

  // A refusal throws, so that a turn which was not counted is not spent.
  async function report(event: RunEvent): Promise<void> {
    if (await channel.send(redactAll(event))) return;
    dismiss();
    signal.throwIfAborted();
  }

  try {
    const run = await loaders[stage]();
    await run({ spec, workDir: work_dir, signal, report });
    return 0;
  } catch (error) {
    // Whoever dismissed the stage knows why, and decides what becomes of the run.
    if (signal.aborted && signal.reason !== timeUp) return 1;
    const stop = signal.aborted
      ? deadlineStop(spec, stage)
      : errorStop(await orFullDisk(error, work_dir), stage);
    await channel.send(redactAll({ type: 'stopped', ...stop }));
    return 1;
  }
}
