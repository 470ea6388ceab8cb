import type { Incident } from '../store/incident-store.js';
import type { Update } from '../store/notice.js';
import { enqueueNotice } from '../store/outbox.js';
import type { PullRequest } from '../store/pull-requests.js';
import type { Transaction } from '../store/transaction.js';

const MAX_UPDATES = 50;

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
  const append = <T extends { id: string }>(sent: T[], next: T) =>
    sent.some(({ id }) => id === next.id) ? sent : [...sent, next].slice(-MAX_UPDATES);
  const { incident_id, audience } = pr.destination;
  if (!audience) {
    const incident = await tx.incidents.get(incident_id);
    return tx.incidents.save({ ...incident, ...status, updates: append(incident.updates ?? [], update) });
  }
  const sent = append(pr.sent_alerts, { id: update.id });
  if (!title || sent === pr.sent_alerts) return;
  pr.sent_alerts = sent;
  const { pipeline } = (await tx.runs.get(pr.run_id)).request;
  const text = [update.text, update.url, update.command].filter(Boolean).join('\n');
  await enqueueNotice(tx, {
    kind: 'alert',
    id: update.id,
    audience,
    title: `${pipeline.id}: ${title}`,
    text,
  });
}
