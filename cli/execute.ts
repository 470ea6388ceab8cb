import { writeFile } from 'node:fs/promises';
import { isAtLeast, type Verdict } from '../lib/proof.js';
import type { RunEvent } from '../lib/run-report.js';
import { withLocalDispatcher } from '../orchestrator/local-dispatcher.js';
import type { EndedRun, RunRequest } from '../orchestrator/run.js';
import { printRun } from './print.js';
import { pullRequestFile, runDocument } from '../orchestrator/run-document.js';
import type { RunOptions } from './run-options.js';
import { duration, oneLine, printJson, styled } from './terminal.js';

const INTERRUPTS = { SIGINT: 'Ctrl-C', SIGTERM: 'SIGTERM', SIGHUP: 'the closing of its terminal' };

/** Runs the request on this machine, with progress on stderr, until nothing of its Job is left. */
export async function execute(request: RunRequest): Promise<EndedRun> {
  const say = progressPrinter();
  let turns = 0;
  const onEvent = (event: RunEvent) => {
    if (event.type === 'progress') say(event.message);
    if (event.type !== 'spend' || event.turns <= turns) return;
    turns = event.turns;
    say(`Turn ${turns} of at most ${request.max_turns}`);
  };

  const run = await withLocalDispatcher(async (dispatcher) => {
    const submitted = dispatcher.submit(request);
    const stopListening = onInterrupt(async (by) => {
      if (await dispatcher.cancel(await submitted, by)) say('Cancelled; cleaning up');
    });
    try {
      const id = await submitted;
      say(`Run ${id}: ${request.workflow} on ${request.pipeline.id}`);
      request.caveats.forEach(say);
      return await dispatcher.runToEnd(id);
    } finally {
      stopListening();
    }
  }, onEvent);

  const file = pullRequestFile(run);
  if (file) await writeFile(file, `${run.report.pull_request_body?.trimEnd()}\n`, { mode: 0o600 });
  return run;
}

/** Prints the run as the options ask, and sets the exit code. */
export function conclude(run: EndedRun, { json, failOn }: RunOptions): void {
  if (json) printJson(runDocument(run));
  else printRun(run);
  process.exitCode = exitCodeOf(run, failOn);
}

export function exitCodeOf({ report }: EndedRun, failOn?: Verdict): number {
  if (report.stopped?.reason === 'usage') return 2;
  if (report.outcome === 'capped' || report.outcome === 'failed') return 1;
  return failOn && report.verdict && isAtLeast(report.verdict, failOn) ? 1 : 0;
}

function progressPrinter(): (message: string) => void {
  const start = Date.now();
  return (message) => {
    const elapsed = styled('dim', duration(Date.now() - start).padStart(7), process.stderr);
    console.error(`${elapsed}  ${oneLine(message)}`);
  };
}

/** Every signal is caught, not only the first: npm passes on a Ctrl-C that the terminal has already sent. */
function onInterrupt(cancel: (by: string) => Promise<void>): () => void {
  const removers = Object.entries(INTERRUPTS).map(([signal, by]) => {
    // A store that refuses this fails the run's own loop too, which cleans up and reports it.
    const listener = () => void cancel(by).catch(() => {});
    process.on(signal, listener);
    return () => process.off(signal, listener);
  });
  return () => removers.forEach((remove) => remove());
}
