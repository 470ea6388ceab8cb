// An index of the open incidents, so that an alert reads only those that may be its own.
import type { Kysely } from 'kysely';
import { type Cause, type Incident, parseIncident } from './incident.js';
import { hashParts, type Tables } from './tables.js';

/** A statement takes only so many values. */
const KEYS_AT_ONCE = 5000;

export const causeKey = (scope: string, { node, error }: Cause) => hashParts(scope, node, error);
/** Without a node: the key of the incidents whose alerts named none. */
export const nodeKey = (scope: string, node?: string) => hashParts(scope, node);

export function listKeys({ scope, causes, guesses, origins = [], closed }: Incident): string[] {
  if (closed) return [];
  const failures = [...causes, ...guesses];
  const keys = failures.flatMap((cause) => [causeKey(scope, cause), nodeKey(scope, cause.node)]);
  return [...new Set([...keys, ...origins, ...(causes.length === 0 ? [nodeKey(scope)] : [])])];
}

/** Most saves change only the count of alerts, and this shows it without hashing each key. */
export function digestKeys({ causes, guesses, origins, closed }: Incident): string {
  const failures = [...causes, ...guesses].map(({ node, error }) => [node, error]);
  return hashParts(failures, causes.length, origins, closed);
}

export async function writeKeys(db: Kysely<Tables>, incident: Incident): Promise<void> {
  const rows = listKeys(incident).map((key) => ({ key, incident_id: incident.id }));
  await db.deleteFrom('incident_keys').where('incident_id', '=', incident.id).execute();
  if (rows.length > 0) await db.insertInto('incident_keys').values(rows).execute();
}

export async function listIncidentsByKeys(db: Kysely<Tables>, keys: string[]): Promise<Incident[]> {
  const found = new Map<string, Incident>();
  for (let start = 0; start < keys.length; start += KEYS_AT_ONCE) {
    const ids = db
      .selectFrom('incident_keys')
      .select('incident_id')
      .where('key', 'in', keys.slice(start, start + KEYS_AT_ONCE));
    const rows = await db.selectFrom('incidents').selectAll().where('id', 'in', ids).execute();
    // An older midwatch closes an incident and leaves its keys.
    for (const row of rows) if (!row.closed_at) found.set(row.id, parseIncident(row));
  }
  return [...found.values()];
}

/** Indexes the incidents that an older midwatch opened. */
export async function addMissingKeys({ db }: { db: Kysely<Tables> }): Promise<void> {
  const keys = db.selectFrom('incident_keys').select('incident_id');
  const rows = await db
    .selectFrom('incidents')
    .selectAll()
    .where('closed_at', 'is', null)
    .where('cause', '!=', 'scan')
    .where((eb) => eb.not(eb.exists(keys.where('incident_id', '=', eb.ref('incidents.id')))))
    .execute();
  for (const row of rows) await writeKeys(db, parseIncident(row));
}
