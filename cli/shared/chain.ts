import { UsageError } from '../../lib/util/errors.js';
import { type Chain, listApprovers } from '../../orchestrator/chains/chain.js';
import { Chains } from '../../orchestrator/chains/chains.js';
import type { Config } from '../../orchestrator/config/config.js';
import { openStore } from '../../orchestrator/store/open-store.js';
import type { EndedRun } from '../../orchestrator/store/run.js';
import { execute } from './execute.js';
import type { RunOptions } from './options.js';
import { printable } from './terminal.js';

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
  const { request, configError: refusal } = await withChains(config, options, (chains) =>
    chains.nextInvocation(chain),
  );
  if (refusal) throw new UsageError(refusal);
  return followChain(await execute(request, config.limits), config, options);
}
