import { randomUUID } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import { DAY_MS, MINUTE_MS } from '../../lib/util/time.js';
import type { DispatchLimits } from '../config/schemas.js';
import { type Facts, factsSchema, type Incident, parseIncident } from './incident.js';
import { digestKeys, listIncidentsByKeys, writeKeys } from './incident-keys.js';
import { buildNotice } from './incident-notice.js';
import type { Audience } from './notice.js';
import { enqueueNotices, listChannels } from './outbox.js';
import type { Destination } from './run.js';
import { RunStore } from './run-store.js';
import { iso, type Tables } from './tables.js';

const RECURRENCE_MS = 30 * DAY_MS;
/** A failure that no incident knows is compared with this many of its pipeline's. */
const MAX_RECENT = 25;
/** The phases in which a pull request keeps its incident from closing, for each reason to close. */
const KEPT_OPEN_BY = {
  success: ['merged', 'worse'],
  new_commit: ['open', 'merged'],
  cooldown: ['open', 'merged', 'worse'],
} as const;

/** Change incidents only inside `withLock`. Saving one also queues its notice, so the two cannot disagree. */
export class IncidentStore {
  private readonly runs: RunStore;
  private readonly time: string;

  constructor(
    protected readonly db: Kysely<Tables>,
    private readonly limits: DispatchLimits,
    private readonly now: number,
  ) {
    this.runs = new RunStore(db, () => now);
    this.time = iso(now);
  }

  async get(id: string): Promise<Incident> {
    return parseIncident(await incidents(this.db).where('id', '=', id).executeTakeFirstOrThrow());
  }

  async loadAudience({ audience, incident_id }: Destination): Promise<Audience> {
    return audience ?? (await this.get(incident_id)).audience;
  }

  listOpen(scope: string): Promise<Incident[]> {
    return listOpenIncidents(this.db, scope);
  }

  /** The open incidents that were alerted last, in that order. */
  listRecent(scope: string): Promise<Incident[]> {
    return listOpenIncidents(this.db, scope, MAX_RECENT);
  }

  /** The open incidents with one of these keys, from incident-keys.ts. */
  listByKeys(keys: string[]): Promise<Incident[]> {
    return listIncidentsByKeys(this.db, keys);
  }

  /** The open incidents with no alert since `time`. */
  async listQuietSince(time: string): Promise<Incident[]> {
    const open = incidents(this.db).where('closed_at', 'is', null);
    return (await open.where('last_alert_at', '<', time).execute()).map(parseIncident);
  }

  /** How many incidents with this cause were fixed recently. */
  async countRecurrences(scope: string, cause: string): Promise<number> {
    const rows = await incidents(this.db)
      .where('scope', '=', scope)
      .where('cause', '=', cause)
      .where('closed_at', '>', iso(this.now - RECURRENCE_MS))
      .execute();
    return rows.map(parseIncident).filter(({ closed }) => closed === 'success' || closed === 'cooldown')
      .length;
  }

  /** Whether its pull request keeps it from closing for this reason. */
  async isKeptOpen(id: string, reason: keyof typeof KEPT_OPEN_BY): Promise<boolean> {
    const own = this.db.selectFrom('pull_requests').select('run_id').where('incident_id', '=', id);
    return Boolean(await own.where('phase', 'in', KEPT_OPEN_BY[reason]).executeTakeFirst());
  }

  async insert(scope: string, cause: string, buildFacts: (id: string) => Promise<Facts>): Promise<Incident> {
    const row = { id: randomUUID(), scope, last_alert_at: this.time };
    await this.db
      .insertInto('incidents')
      .values({ ...row, cause, facts: '{}' })
      .execute();
    return { ...row, ...(await buildFacts(row.id)) };
  }

  save(incident: Incident): Promise<void> {
    return this.write([incident]);
  }

  /** Cancels its queued runs. One that has started may still explain what happened. */
  async close(incident: Incident, reason: NonNullable<Facts['closed']>): Promise<void> {
    const queued = await this.db
      .selectFrom('runs')
      .select('id')
      .where('settled', '=', 0)
      .where('state', '=', 'queued')
      .where('incident_id', '=', incident.id)
      // Runs about its pull request only share its thread.
      .where('mode', 'not in', ['follow_up', 'verify', 'revert'])
      .execute();
    const message =
      reason === 'success'
        ? 'What failed had passed before this run started.'
        : 'Its incident closed before this run started.';
    for (const { id } of queued) await this.runs.stop(id, { reason: 'cancel', message });
    Object.assign(incident, { closed: reason, retry_at: undefined, alert_retries_at: undefined });
    await this.save(incident);
  }

  /** Does nothing if a newer open incident has its cause. */
  async reopen(id: string): Promise<void> {
    const newer = await this.db
      .selectFrom('incidents as own')
      .innerJoin('incidents as other', (join) =>
        join.onRef('other.scope', '=', 'own.scope').onRef('other.cause', '=', 'own.cause'),
      )
      .select('other.id')
      .where('own.id', '=', id)
      .where('other.id', '!=', id)
      .where('other.closed_at', 'is', null)
      .executeTakeFirst();
    if (!newer) await this.save({ ...(await this.get(id)), closed: undefined, last_alert_at: this.time });
  }

  /** Those that have only had another alert take three statements, however many there are. */
  protected async write(changed: Incident[]): Promise<void> {
    for (const incident of changed) {
      const digest = digestKeys(incident);
      if (digest !== incident.keys_digest) await writeKeys(this.db, incident);
      incident.keys_digest = digest;
    }
    const rows = changed.map((incident) => {
      const { id, last_alert_at, closed } = incident;
      const facts = JSON.stringify(factsSchema.parse(incident));
      return sql`(${id}, ${last_alert_at}, ${facts}, ${this.recheckAt(incident)}, ${closed ? this.time : null})`;
    });
    // Both stores name the columns of a list of values by position.
    await sql`update incidents set last_alert_at = column2, facts = column3, recheck_at = column4,
        closed_at = case when column5 is not null then coalesce(closed_at, column5) end
      from (values ${sql.join(rows)}) as saved where id = column1`.execute(this.db);

    const notified = changed.filter(({ audience }) => listChannels(audience).length > 0);
    const getRun = await this.runs.getAll(notified.map(({ run_id }) => run_id));
    const notices = notified.map((incident) => buildNotice(incident, getRun(incident.run_id)));
    await enqueueNotices(this.db, notices, this.now);
  }

  /** When it is due a retry or a recheck. */
  private recheckAt(incident: Incident): string | null {
    const { doubted_at, is_busy, rechecked_at, closed, retry_at, alert_retries_at, retries } = incident;
    // The success of one node says nothing about the alerts that joined on a guess.
    if (is_busy || (closed && closed !== 'success')) return null;
    // After a run that could not finish, the next try sees all that a recheck would.
    const awaitsRetry = alert_retries_at && retries !== undefined;
    if (awaitsRetry || !doubted_at) return retry_at ?? null;
    return iso(rechecked_at ? Date.parse(rechecked_at) + this.limits.recheck_minutes * MINUTE_MS : this.now);
  }
}

/** The most recently alerted first. */
export async function listOpenIncidents(
  db: Kysely<Tables>,
  scope: string,
  limit?: number,
): Promise<Incident[]> {
  const open = incidents(db)
    .where('closed_at', 'is', null)
    .where('scope', '=', scope)
    .orderBy('last_alert_at', 'desc');
  return (await (limit ? open.limit(limit) : open).execute()).map(parseIncident);
}

export async function listDueRechecks(db: Kysely<Tables>, now: number): Promise<Incident[]> {
  return (await incidents(db).where('recheck_at', '<=', iso(now)).execute()).map(parseIncident);
}

function incidents(db: Kysely<Tables>) {
  return db.selectFrom('incidents').selectAll();
}
