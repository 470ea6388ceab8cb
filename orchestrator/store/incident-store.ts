import { hash, randomUUID } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import { z } from 'zod';
import { isAtLeast } from '../../lib/contracts/proof.js';
import { failureSchema, pageOf } from '../../lib/contracts/run-spec.js';
import type { DispatchLimits } from '../config/schemas.js';
import {
  audienceSchema,
  closingSchema,
  type IncidentNotice,
  pullRequestNewsSchema,
  toldReportSchema,
  updateSchema,
} from '../notify/notice.js';
import type { Run } from './run.js';
import { channelsOf, enqueueNotices } from './outbox.js';
import { RunStore } from './run-store.js';
import { iso, type Tables } from './tables.js';
import { causeSchema } from '../incidents/cause.js';

const RECURRENCE_MS = 30 * 86_400_000;

const factsSchema = z.object({
  pipeline_id: z.string(),
  run_id: z.string(),
  audience: audienceSchema,
  /** The first alert, as it came. */
  failure: failureSchema,
  alerts: z.number(),
  /** When the latest failure happened, by its source's clock. */
  failed_at: z.string().optional(),
  /** Failures known to be this incident, and those that only look like it. */
  causes: z.array(causeSchema),
  guesses: z.array(causeSchema),
  /** Nodes that its run found to fail with it. */
  covers: z.array(z.string()),
  commits: z.array(z.string()),
  /** When an alert last joined that may hide another cause. */
  doubted_at: z.string().optional(),
  /** The latest run, of any mode, has yet to be settled. */
  is_busy: z.boolean(),
  rechecked_at: z.string().optional(),
  /** It is about midwatch's configuration, and no run was made. */
  is_refused: z.boolean().optional(),
  /** How often it has failed since the dispatcher took it for a transient fault. */
  transient_failures: z.number().optional(),
  /** Nothing failed, and it has no thread. It only queues a scan, or what follows a run that a person started. */
  is_scan: z.boolean().optional(),
  closed: closingSchema.optional(),
  pull_request: pullRequestNewsSchema.optional(),
  updates: z.array(updateSchema).optional(),
});
export type Facts = z.infer<typeof factsSchema>;
export type Incident = Facts & { id: string; scope: string; last_alert_at: string };

export function hashOf(...parts: unknown[]): string {
  return hash('sha256', JSON.stringify(parts));
}

export function scopeOf(workflow: string, pipelineId: string): string {
  return hashOf(workflow, pipelineId.toLowerCase());
}

export interface StoreContext {
  db: Kysely<Tables>;
  limits: DispatchLimits;
  now: () => number;
}

/** Runs `work` in a transaction that no other replica's can overlap. */
export function withIncidentStore<T>(
  { db, limits, now }: StoreContext,
  work: (incidentStore: IncidentStore) => Promise<T>,
): Promise<T> {
  return db.transaction().execute(async (tx) => {
    await tx.updateTable('dispatch').set({ id: 1 }).execute();
    return work(new IncidentStore(tx, limits, now()));
  });
}

/** The incidents. Saving one also queues its message, so the two cannot disagree. */
export class IncidentStore {
  readonly runs: RunStore;
  readonly time: string;

  constructor(
    readonly tx: Kysely<Tables>,
    readonly limits: DispatchLimits,
    readonly now: number,
  ) {
    this.runs = new RunStore(tx, () => now);
    this.time = iso(now);
  }

  async get(id: string): Promise<Incident> {
    return incidentOf(
      await this.tx.selectFrom('incidents').selectAll().where('id', '=', id).executeTakeFirstOrThrow(),
    );
  }

  /** The most recently alerted first. */
  async openIn(scope: string): Promise<Incident[]> {
    return (await openIncidents(this.tx, [scope])).map(incidentOf);
  }

  /** Those that were mended and came back. */
  async recurrencesOf(scope: string, cause: string): Promise<number> {
    const since = iso(this.now - RECURRENCE_MS);
    const rows = await this.tx
      .selectFrom('incidents')
      .selectAll()
      .where('scope', '=', scope)
      .where('cause', '=', cause)
      .where('closed_at', '>', since)
      .execute();
    return rows.map(incidentOf).filter(({ closed }) => closed === 'success' || closed === 'cooldown').length;
  }

  async insert(scope: string, cause: string, factsOf: (id: string) => Promise<Facts>): Promise<Incident> {
    const id = randomUUID();
    const row = { id, scope, last_alert_at: this.time };
    await this.tx
      .insertInto('incidents')
      .values({ ...row, cause, facts: '{}' })
      .execute();
    return { ...row, ...(await factsOf(id)) };
  }

  save(incident: Incident): Promise<void> {
    return this.write([incident]);
  }

  /** A run that has not started is no longer needed. One that has may still explain what happened. */
  async close(incident: Incident, reason: NonNullable<Facts['closed']>): Promise<void> {
    const queued = this.tx
      .selectFrom('runs')
      .select('id')
      .where('settled', '=', 0)
      .where('state', '=', 'queued')
      .where('mode', 'not in', ['follow_up', 'verify', 'revert']);
    for (const { id } of await queued.where('incident_id', '=', incident.id).execute()) {
      const why =
        reason === 'merged'
          ? 'An earlier run found the same cause.'
          : 'The pipeline passed before this run started.';
      await this.runs.stop(id, { reason: 'cancel', message: why });
    }
    incident.closed = reason;
    await this.save(incident);
  }

  /** In three statements, however many there are. */
  protected async write(incidents: Incident[]): Promise<void> {
    const rows = incidents.map((incident) => {
      const { id, last_alert_at, closed } = incident;
      const facts = JSON.stringify(factsSchema.parse(incident));
      return sql`(${id}, ${last_alert_at}, ${facts}, ${this.recheckAt(incident)}, ${closed ? this.time : null})`;
    });
    // Both stores name the columns of a list of values by their place.
    await sql`update incidents set last_alert_at = column2, facts = column3, recheck_at = column4,
        closed_at = case when column5 is not null then coalesce(closed_at, column5) end
      from (values ${sql.join(rows)}) as saved where id = column1`.execute(this.tx);

    const told = incidents.filter(({ is_scan, audience }) => !is_scan && channelsOf(audience).length > 0);
    const runOf = await this.runs.getAll(told.map(({ run_id }) => run_id));
    await enqueueNotices(
      this.tx,
      told.map((incident) => noticeOf(incident, runOf(incident.run_id))),
      this.now,
    );
  }

  private recheckAt({ doubted_at, is_busy, rechecked_at, closed }: Incident): string | null {
    if (!doubted_at || is_busy || closed) return null;
    return iso(rechecked_at ? Date.parse(rechecked_at) + this.limits.recheck_minutes * 60_000 : this.now);
  }
}

function noticeOf(incident: Incident, run: Run): IncidentNotice {
  const { id, audience, pipeline_id, failure, alerts, run_id, closed, pull_request, updates } = incident;
  const report = run.state === 'ended' ? run.report : undefined;
  const findings = (report?.proof?.findings ?? []).toSorted(
    (a, b) => Number(isAtLeast(b.verdict, a.verdict)) - Number(isAtLeast(a.verdict, b.verdict)),
  );
  return {
    kind: 'incident',
    id,
    audience,
    pipeline_id,
    node: report?.symptom?.node ?? failure.node,
    error: failure.error ?? report?.symptom?.error,
    count: alerts,
    run_id,
    url: pageOf(run_id, run.request),
    waiting: run.state === 'queued' ? run.waiting : undefined,
    report: report && toldReportSchema.parse(report),
    findings: findings.map(({ message }) => message),
    severity: report?.proof?.severity,
    affected: report?.proof?.consumers?.filter(({ impact }) => impact === 'broken' || impact === 'distorted'),
    closed,
    pull_request,
    updates,
  };
}

/** The most recently alerted first. */
export function openIncidents(db: Kysely<Tables>, scopes: string[]): Promise<Tables['incidents'][]> {
  const open = db.selectFrom('incidents').selectAll().where('closed_at', 'is', null);
  return open.where('scope', 'in', scopes).orderBy('last_alert_at', 'desc').execute();
}

export function incidentOf({ id, scope, last_alert_at, facts }: Tables['incidents']): Incident {
  return { id, scope, last_alert_at, ...factsSchema.parse(JSON.parse(facts)) };
}
