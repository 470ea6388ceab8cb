import type { Kysely } from 'kysely';
import { parseIncident } from './incident.js';
import type { Tables } from './tables.js';

/** The incidents whose running run has found the failure's extent, which their notice does not give yet. */
export async function listUnannouncedExtents(db: Kysely<Tables>) {
  const rows = await db
    .selectFrom('runs')
    .innerJoin('incidents', 'incidents.id', 'runs.incident_id')
    .select([
      'runs.id as run_id',
      'incidents.id',
      'incidents.scope',
      'incidents.last_alert_at',
      'incidents.facts',
    ])
    .where('runs.settled', '=', 0)
    .where('runs.state', '=', 'running')
    // Inside a JSON string, the quotes would be escaped.
    .where('runs.checkpoint', 'like', '%"extent":{%')
    .execute();
  return rows.flatMap((row) => {
    const incident = parseIncident(row);
    return incident.run_id === row.run_id && incident.extent_run_id !== row.run_id ? incident : [];
  });
}
