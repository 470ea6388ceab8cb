import type { RunEvent, Stage } from '../../lib/contracts/run-report.js';
import {
  type Assignment,
  deadlineStop,
  errorStop,
  stageDeadline,
} from '../../lib/contracts/stage-protocol.js';
import { orFullDisk } from '../../lib/util/full-disk.js';
import { redactAll } from '../../lib/util/secrets.js';
import { MAX_TIMER_MS } from '../../lib/util/time.js';
import type { Job } from '../job.js';

/** A stage's connection to the dispatcher. */
export interface Channel {
  assignment: Assignment;
  /** Resolves once the event is stored; `false` when the run has ended or the dispatcher is gone. */
  send(event: RunEvent): Promise<boolean>;
}

type StageLoaders = Record<Stage, () => Promise<(job: Job) => Promise<void>>>;

/** Runs the stage that the channel names, and returns the process's exit code. */
export async function runStage(channel: Channel, loaders: StageLoaders): Promise<number> {
  const { stage, spec, work_dir } = channel.assignment;
  const controller = new AbortController();
  const { signal } = controller;
  const cancel = () => controller.abort(new Error('The run was stopped.'));
  const timeUp = new DOMException(deadlineStop(spec, stage).message, 'TimeoutError');
  setTimeout(() => controller.abort(timeUp), Math.min(stageDeadline(spec, stage) - Date.now(), MAX_TIMER_MS));
  process.on('SIGTERM', cancel);

  // It throws if the event is not stored, so that a turn that was not counted is not spent.
  async function report(event: RunEvent): Promise<void> {
    if (await channel.send(redactAll(event))) return;
    cancel();
    signal.throwIfAborted();
  }

  try {
    const run = await loaders[stage]();
    await run({ spec, workDir: work_dir, signal, report });
    return 0;
  } catch (error) {
    // Whatever stopped the stage also records how the run ends.
    if (signal.aborted && signal.reason !== timeUp) return 1;
    const stop = signal.aborted
      ? deadlineStop(spec, stage)
      : errorStop(await orFullDisk(error, work_dir), stage);
    await channel.send(redactAll({ type: 'stopped', ...stop }));
    return 1;
  }
}
