import { writeFile } from 'node:fs/promises';
import { isAtLeast, type Verdict } from '../../lib/contracts/proof.js';
import type { Diff, RunEvent } from '../../lib/contracts/run-report.js';
import { UsageError } from '../../lib/util/errors.js';
import { type Chain, Chains, listApprovers } from '../../orchestrator/chains/chains.js';
import type { Config } from '../../orchestrator/config/config.js';
import type { DispatchLimits } from '../../orchestrator/config/schemas.js';
import type { Dispatcher } from '../../orchestrator/dispatch/dispatcher.js';
import { withLocalDispatcher } from '../../orchestrator/dispatch/local-dispatcher.js';
import { submitOnce } from '../../orchestrator/pull-requests/revert.js';
import { runWithScanHistory } from '../../orchestrator/scans/findings.js';
import { openStore } from '../../orchestrator/store/open-store.js';
import { addRejectedPatches } from '../../orchestrator/store/pull-requests.js';
import type { EndedRun, RunRequest } from '../../orchestrator/store/run.js';
import { loadDiff } from '../../orchestrator/store/run-diff.js';
import { pullRequestFile, runDocument } from '../../orchestrator/store/run-document.js';
import type { StoreContext } from '../../orchestrator/store/transaction.js';
import type { RunOptions } from './options.js';
import { printRun } from './print-run.js';
import { onInterrupt, printable, printJson, progressPrinter } from './terminal.js';

/** Runs the request on this machine, with progress on stderr, until nothing of its Job is left. */
export async function execute(
  request: RunRequest,
  limits: DispatchLimits,
): Promise<EndedRun & { diff?: Diff }> {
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
    const ended = await runWithScanHistory(stores, prepared, say, (ready) =>
      runOn(stores, dispatcher, ready),
    );
    return { ...ended, diff: await loadDiff(db, ended.id) };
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

export async function withChains<T>(
  config: Config,
  options: RunOptions,
  use: (chains: Chains) => Promise<T>,
): Promise<T> {
  const db = await openStore();
  const chains = new Chains({ db, limits: config.limits, now: Date.now }, config, options);
  return use(chains).finally(() => db.destroy());
}

/** Runs the next workflows after a manual run, until the chain ends or needs approval. Returns the last run. */
export async function followChain(run: EndedRun, config: Config, options: RunOptions): Promise<EndedRun> {
  if (!run.request.next) return run;
  const chain = await withChains(config, options, (chains) => chains.advanceOne(run.id));
  if (chain?.state === 'continued') return runNext(chain, config, options);
  const waiting =
    chain?.state === 'waiting' &&
    `${chain.step?.workflow} waits for ${listApprovers(chain).join(' or ')} until ${chain.expires_at}: midwatch approve ${run.id}`;
  if (waiting || chain?.reason) console.error(printable(waiting || (chain?.reason ?? '')));
  return run;
}

export async function runNext(chain: Chain, config: Config, options: RunOptions): Promise<EndedRun> {
  const { request, configError } = await withChains(config, options, (chains) =>
    chains.nextInvocation(chain),
  );
  if (configError) throw new UsageError(configError);
  return followChain(await execute(request, config.limits), config, options);
}
