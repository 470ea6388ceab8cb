import { writeFile } from 'node:fs/promises';
import { isAtLeast, type Verdict } from '../../lib/contracts/proof.js';
import type { RunEvent } from '../../lib/contracts/run-report.js';
import type { DispatchLimits } from '../../orchestrator/config/schemas.js';
import type { Dispatcher } from '../../orchestrator/dispatch/dispatcher.js';
import { withLocalDispatcher } from '../../orchestrator/dispatch/local-dispatcher.js';
import { submitOnce } from '../../orchestrator/pull-requests/revert.js';
import { runWithScanHistory } from '../../orchestrator/scans/manual.js';
import { addRejectedPatches } from '../../orchestrator/store/pull-requests.js';
import type { EndedRun, RunRequest } from '../../orchestrator/store/run.js';
import { pullRequestFile, runDocument } from '../../orchestrator/store/run-document.js';
import type { StoreContext } from '../../orchestrator/store/transaction.js';
import type { RunOptions } from './options.js';
import { printRun } from './print-run.js';
import { onInterrupt, printJson, progressPrinter } from './terminal.js';

/** Runs the request on this machine, with progress on stderr, until nothing of its Job is left. */
export async function execute(request: RunRequest, limits: DispatchLimits): Promise<EndedRun> {
  const say = progressPrinter();
  let turns = 0;
  const onEvent = (event: RunEvent) => {
    if (event.type === 'progress') say(event.message);
    if (event.type !== 'spend' || event.turns <= turns) return;
    turns = event.turns;
    say(`Turn ${turns} of at most ${request.max_turns}`);
  };

  async function runOn(stores: StoreContext, dispatcher: Dispatcher, ready: RunRequest): Promise<EndedRun> {
    const submitted = submitOnce(stores, dispatcher, ready);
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
  }
  const run = await withLocalDispatcher(async (dispatcher, _, db) => {
    const stores = { db, limits, now: Date.now };
    const prepared = request.mode === 'revert' ? request : await addRejectedPatches(db, request);
    return runWithScanHistory(stores, prepared, say, (ready) => runOn(stores, dispatcher, ready));
  }, onEvent);

  const file = pullRequestFile(run);
  if (file) await writeFile(file, `${run.report.pull_request_body?.trimEnd()}\n`, { mode: 0o600 });
  return run;
}

/** Prints the run as the options ask, and sets the exit code. */
export function conclude(run: EndedRun, { json, failOn }: RunOptions): void {
  if (json) printJson(runDocument(run));
  else printRun(run);
  process.exitCode = chooseExitCode(run, failOn);
}

export function chooseExitCode({ report }: EndedRun, failOn?: Verdict): number {
  if (report.stopped?.reason === 'usage') return 2;
  if (report.outcome === 'capped' || report.outcome === 'failed') return 1;
  return failOn && report.verdict && isAtLeast(report.verdict, failOn) ? 1 : 0;
}
