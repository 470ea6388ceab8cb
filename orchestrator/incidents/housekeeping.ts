import { HOUR_MS } from '../../lib/util/time.js';
import { isHeld } from '../pull-requests/updates.js';
import type { Run } from '../store/run.js';
import { pruneOutbox } from '../store/outbox.js';
import { iso, runOf } from '../store/tables.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';

const UNREADABLE_SCAN_HOURS = 30 * 24;

/** What time alone makes due. Every replica may do it, as often as it likes. */
export async function keepHouse(stores: StoreContext): Promise<void> {
  await withIncidentStore(stores, closeQuietIncidents);
  await prune(stores);
  await releasePullRequests(stores);
}

async function closeQuietIncidents(incidentStore: IncidentStore): Promise<void> {
  const quietSince = iso(incidentStore.now - incidentStore.limits.cooldown_hours * HOUR_MS);
  const open = incidentStore.tx.selectFrom('incidents').select('id').where('closed_at', 'is', null);
  for (const { id } of await open.where('last_alert_at', '<', quietSince).execute()) {
    const incident = await incidentStore.get(id);
    if (!incident.is_busy && !(await isHeld(incidentStore.tx, id, 'cooldown')))
      await incidentStore.close(incident, 'cooldown');
  }
}

/** Reports stay. Transcripts go, since they quote production's rows. */
async function prune({ db, limits, now }: StoreContext): Promise<void> {
  const before = iso(now() - limits.transcript_days * 24 * HOUR_MS);
  const old = db.selectFrom('runs').select('id').where('ended_at', '<', before).where('event_count', '>', 0);
  for (const { id } of await old.execute()) {
    await db.deleteFrom('run_events').where('run_id', '=', id).execute();
    await db.updateTable('runs').set({ event_count: 0 }).where('id', '=', id).execute();
  }
  await db.deleteFrom('triggers').where('received_at', '<', before).execute();
  await pruneOutbox(db, before);
}

/**
 * For the pull requests that the dispatcher cannot follow, such as a local branch. One counts as open for as long
 * as its incident is. A scan leaves no open incident, so its pull request goes by age.
 */
export async function releasePullRequests(
  { db, limits, now }: StoreContext,
  isOpenOnForge?: (run: Run) => Promise<boolean | undefined>,
): Promise<void> {
  const rows = await db
    .selectFrom('runs')
    .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
    .leftJoin('pull_requests', 'pull_requests.run_id', 'runs.id')
    .selectAll('runs')
    .select(['incidents.closed_at', 'pull_requests.phase'])
    .where('pull_request', '=', 'open')
    .execute();
  for (const row of rows) {
    const run = runOf(row);
    const hours = run.request.publish ? UNREADABLE_SCAN_HOURS : limits.cooldown_hours;
    const seemsOpen =
      row.mode === 'scan' ? (row.ended_at ?? '') > iso(now() - hours * HOUR_MS) : !row.closed_at;
    if ((await isOpenOnForge?.(run)) ?? (row.phase === 'open' || seemsOpen)) continue;
    await db.updateTable('runs').set({ pull_request: 'closed' }).where('id', '=', row.id).execute();
  }
}
