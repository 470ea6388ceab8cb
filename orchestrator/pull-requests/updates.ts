// A pull request's news goes to the thread of the incident that it came from.
import type { Kysely } from 'kysely';
import { hashOf, type Incident, type IncidentStore } from '../store/incident-store.js';
import type { Audience, Update } from '../notify/notice.js';
import type { Run } from '../store/run.js';
import { SCAN_CAUSE } from '../scans/requests.js';
import { enqueueNotice } from '../store/outbox.js';
import type { Tables } from '../store/tables.js';

const MAX_UPDATES = 50;

/** Only an incident's runs are queued, so a run that a person started gets a silent one, as a scan has. */
export async function incidentFor(
  incidentStore: IncidentStore,
  run: Run,
  audience: Audience,
): Promise<string> {
  if (run.incident_id) return run.incident_id;
  const scope = hashOf('by hand', run.id);
  const known = await incidentStore.tx
    .selectFrom('incidents')
    .select('id')
    .where('scope', '=', scope)
    .executeTakeFirst();
  if (known) return known.id;
  const nothing = { failure: {}, alerts: 0, causes: [], guesses: [], covers: [], commits: [] };
  const incident = await incidentStore.insert(scope, SCAN_CAUSE, async () => ({
    ...nothing,
    pipeline_id: run.request.pipeline.id,
    run_id: run.id,
    audience,
    is_busy: false,
    is_scan: true,
    closed: 'superseded',
  }));
  await incidentStore.save(incident);
  return incident.id;
}

export interface News extends Update {
  /** With one, it is also sent where there is no thread: after a scan, or a run that a person started. */
  title?: string;
}

/** Says it once, however often it is called with the same id. */
export async function tell(
  incidentStore: IncidentStore,
  incidentId: string,
  { title, ...update }: News,
  change: Partial<Pick<Incident, 'pull_request' | 'closed'>> = {},
): Promise<void> {
  const incident = await incidentStore.get(incidentId);
  const told = incident.updates ?? [];
  const isNew = !told.some(({ id }) => id === update.id);
  const updates = isNew ? [...told, update].slice(-MAX_UPDATES) : told;
  await incidentStore.save({ ...incident, ...(!incident.is_scan && change), updates });
  if (!incident.is_scan || !title || !isNew) return;
  const text = [update.text, update.url, update.command].filter(Boolean).join('\n');
  const { audience, pipeline_id } = incident;
  const alert = { kind: 'alert', id: update.id, audience, title: `${pipeline_id}: ${title}`, text } as const;
  await enqueueNotice(incidentStore.tx, alert, incidentStore.now);
}

/** Opens it again, unless a newer incident has its cause. */
export async function reopen(incidentStore: IncidentStore, incidentId: string): Promise<void> {
  const incident = await incidentStore.get(incidentId);
  if (incident.is_scan) return;
  const rival = await incidentStore.tx
    .selectFrom('incidents as own')
    .innerJoin('incidents as other', (join) =>
      join.onRef('other.scope', '=', 'own.scope').onRef('other.cause', '=', 'own.cause'),
    )
    .select('other.id')
    .where('own.id', '=', incidentId)
    .where('other.id', '!=', incidentId)
    .where('other.closed_at', 'is', null)
    .executeTakeFirst();
  if (!rival) await incidentStore.save({ ...incident, closed: undefined, last_alert_at: incidentStore.time });
}

/** The phases in which a pull request keeps its incident from closing for each reason. */
const HOLDS = {
  success: ['merged', 'worse'],
  new_commit: ['open', 'merged'],
  cooldown: ['open', 'merged', 'worse'],
} as const;

export async function isHeld(
  db: Kysely<Tables>,
  incidentId: string,
  against: keyof typeof HOLDS,
): Promise<boolean> {
  const holder = await db
    .selectFrom('pull_requests')
    .select('run_id')
    .where('incident_id', '=', incidentId)
    .where('phase', 'in', HOLDS[against])
    .executeTakeFirst();
  return holder !== undefined;
}
