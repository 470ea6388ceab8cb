import { DAY_MS, HOUR_MS } from '../../lib/util/time.js';
import { addMissingKeys } from '../store/incident-keys.js';
import { convertOldRows } from '../store/migrate.js';
import { pruneBefore } from '../store/prune.js';
import { listCountedPullRequests, upsertPullRequest } from '../store/pull-requests.js';
import type { Run } from '../store/run.js';
import { iso } from '../store/tables.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';

const UNREADABLE_SCAN_HOURS = 30 * 24;

/** Time-based clean-up. Every replica may run it, at any time. */
export async function runHousekeeping(stores: StoreContext): Promise<void> {
  await withLock(stores, convertOldRows);
  await withLock(stores, addMissingKeys);
  await withLock(stores, closeQuietIncidents);
  await pruneBefore(stores.db, iso(stores.now() - stores.limits.transcript_days * DAY_MS));
  await markStalePullRequests(stores);
}

async function closeQuietIncidents({ incidents, limits, now }: Transaction): Promise<void> {
  for (const incident of await incidents.listQuietSince(iso(now - limits.cooldown_hours * HOUR_MS))) {
    if (!incident.is_busy && !(await incidents.isKeptOpen(incident.id, 'cooldown')))
      await incidents.close(incident, 'cooldown');
  }
}

/**
 * Stops counting the pull requests that the dispatcher cannot follow, such as a local branch. One counts as open
 * for as long as its incident is. A scan has no incident, so its pull request expires by age.
 */
export async function markStalePullRequests(
  { db, limits, now }: StoreContext,
  isOpenOnGithub?: (run: Run) => Promise<boolean | undefined>,
): Promise<void> {
  for (const { run, phase, isIncidentOpen } of await listCountedPullRequests(db)) {
    const hours = run.request.publish ? UNREADABLE_SCAN_HOURS : limits.cooldown_hours;
    const isRecent = run.state === 'ended' && run.ended_at > iso(now() - hours * HOUR_MS);
    const seemsOpen = phase === 'open' || (run.destination?.incident_id ? isIncidentOpen : isRecent);
    if (!((await isOpenOnGithub?.(run)) ?? seemsOpen)) await upsertPullRequest(db, run.id, { is_stale: 1 });
  }
}
