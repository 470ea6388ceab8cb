import type { Config } from '../config/config.js';
import { findPullRequest, followPullRequest, listUnfollowedRuns } from '../store/pull-requests.js';
import type { Destination, EndedRun, Run } from '../store/run.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';
import { notify } from './updates.js';

/** Where updates on this run's pull request go. For a manual run, that is its workflow's audience. */
export async function findDestination(tx: Transaction, config: Config, run: Run): Promise<Destination> {
  const workflow = config.workflows.find(({ name }) => name === run.request.workflow);
  const audience = { ...workflow?.notifications, owner: run.request.pipeline.owner };
  return (await findPullRequest(tx.db, run.id))?.destination ?? run.destination ?? { audience };
}

/** Follows the run's pull request, and announces it if it is a revert. It is safe to repeat. */
export async function trackPullRequest(
  tx: Transaction,
  run: EndedRun,
  destination: Destination,
): Promise<void> {
  if (!(await followPullRequest(tx, run, destination)) || run.request.mode !== 'revert') return;
  const text = 'A pull request that reverts the fix is open.';
  const title = 'a revert is ready for review';
  const update = { id: run.id, title, text, url: run.report.pull_request_url };
  await notify(tx, { run_id: run.id, destination, sent_alerts: [] }, update);
}

/** Manual runs skip the queue, so no `onEnd` has tracked their pull requests. */
export async function trackManualRuns(stores: StoreContext, config: Config): Promise<void> {
  for (const run of await listUnfollowedRuns(stores.db)) {
    if (run.state !== 'ended') continue;
    const { mode, earlier } = run.request;
    await withLock(stores, async (tx) => {
      const reverted = mode === 'revert' && earlier ? await tx.runs.find(earlier.run_id) : undefined;
      await trackPullRequest(tx, run, await findDestination(tx, config, reverted ?? run));
    });
  }
}
