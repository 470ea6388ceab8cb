import type { Config } from '../config/config.js';
import { addUpdate, appendOnce, type Incident } from '../store/incident.js';
import type { Update } from '../store/notice.js';
import { enqueueNotice } from '../store/outbox.js';
import {
  findPullRequest,
  followPullRequest,
  listUnfollowedRuns,
  type PullRequest,
} from '../store/pull-requests.js';
import type { Destination, EndedRun, Run } from '../store/run.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';

/**
 * Posts an update in the thread of the pull request's incident, once for each id. `status` changes the thread's heading.
 * After a scan or a manual run there is no thread: only an update with a `title` is sent, and the caller must save `pr`.
 */
export async function notify(
  tx: Transaction,
  pr: Pick<PullRequest, 'run_id' | 'destination' | 'sent_alerts'>,
  { title, ...update }: Update & { title?: string },
  status: Pick<Incident, 'pull_request'> = {},
): Promise<void> {
  const { incident_id, audience } = pr.destination;
  if (!audience) {
    const incident = await tx.incidents.get(incident_id);
    addUpdate(incident, update);
    return tx.incidents.save({ ...incident, ...status });
  }
  const sent = appendOnce(pr.sent_alerts, { id: update.id });
  if (!title || sent === pr.sent_alerts) return;
  pr.sent_alerts = sent;
  const { pipeline } = (await tx.runs.get(pr.run_id)).request;
  const text = [update.text, update.url, update.command].filter(Boolean).join('\n');
  const heading = `${pipeline.id}: ${title}`;
  await enqueueNotice(tx, { kind: 'alert', id: update.id, audience, title: heading, text });
}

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
