import type { Kysely, Updateable } from 'kysely';
import {
  runEventSchema,
  type Report,
  type RunEvent,
  type Stage,
  type Stop,
} from '../../lib/contracts/run-report.js';
import { mayUseModel, newRunId, stoppedReport, type Run, type RunRequest } from './run.js';
import { iso, runOf, type Tables } from './tables.js';

/** A dispatcher's claim on a run. `until` is in milliseconds since the epoch. */
export interface Lease {
  holder: string;
  until: number;
}

export interface StoredEvent {
  at: string;
  stage: Stage;
  event: RunEvent;
}

type Change = Updateable<Tables['runs']>;

/**
 * Runs and their events. A run goes queued, running, ended. Every step is a conditional update, so that
 * it can be repeated, and so that the first of two racing endings wins.
 */
export class RunStore {
  constructor(
    private readonly db: Kysely<Tables>,
    private readonly now: () => number = Date.now,
  ) {}

  /** A run belongs either to the dispatcher that made it, or to an incident, whose run waits to be admitted. */
  async create(request: RunRequest, owner: Lease | { incident_id: string }): Promise<string> {
    const id = newRunId(this.now());
    await this.db
      .insertInto('runs')
      .values({
        id,
        workflow: request.workflow,
        pipeline_id: request.pipeline.id,
        request: JSON.stringify(request),
        state: 'queued',
        created_at: iso(this.now()),
        turns: 0,
        cost_usd: 0,
        event_count: 0,
        mode: request.mode,
        earlier_id: request.earlier?.run_id,
        max_cost_usd: mayUseModel(request) ? request.max_cost_usd : 0,
        ...('holder' in owner ? leaseColumns(owner) : { ...owner, settled: 0 }),
      })
      .execute();
    // Rechecks and follow-ups copy their first run's request, and lead to nothing.
    if (request.next && !/^(recheck|follow_up|verify)$/.test(request.mode ?? ''))
      await this.db.insertInto('chains').values({ run_id: id, state: 'running', facts: '{}' }).execute();
    return id;
  }

  async start(id: string, lease?: Lease, request?: RunRequest): Promise<void> {
    await this.db
      .updateTable('runs')
      .set({
        state: 'running',
        started_at: iso(this.now()),
        waiting: null,
        ...(request && { request: JSON.stringify(request) }),
        ...(lease && leaseColumns(lease)),
      })
      .where('id', '=', id)
      .where('state', '=', 'queued')
      .execute();
  }

  async markLaunched(id: string): Promise<void> {
    await this.whileRunning(id, { launched_at: iso(this.now()) });
  }

  async handToPod(id: string, pod: string): Promise<void> {
    await this.whileRunning(id, { pod });
  }

  /** Stores a stage's event and applies it to the run. `false` when the run is not running. */
  record(id: string, stage: Stage, sent: RunEvent): Promise<boolean> {
    const event = withinAuthority(stage, sent);
    return this.atomically(async (tx) => {
      const row = await lockRun(tx, id, ['running']);
      if (!row) return false;
      const seq = row.event_count + 1;
      await tx
        .insertInto('run_events')
        .values({ run_id: id, seq, at: iso(this.now()), stage, event: JSON.stringify(event) })
        .execute();
      const change = { ...this.changeFor(runOf(row), event), event_count: seq };
      await tx.updateTable('runs').set(change).where('id', '=', id).execute();
      return true;
    });
  }

  /** Ends a run without its Job's help. `false` when it had already ended. */
  stop(id: string, stop: Stop): Promise<boolean> {
    return this.atomically(async (tx) => {
      const row = await lockRun(tx, id, ['queued', 'running']);
      if (!row) return false;
      const ending = this.stopping(runOf(row), stop);
      await tx.updateTable('runs').set(ending).where('id', '=', id).execute();
      return true;
    });
  }

  /** Ends a queued run that needs no Job. */
  async conclude(id: string, report: Report): Promise<void> {
    await this.db
      .updateTable('runs')
      .set(this.ending(report))
      .where('id', '=', id)
      .where('state', '=', 'queued')
      .execute();
  }

  async get(id: string): Promise<Run> {
    return runOf(await this.runs().where('id', '=', id).executeTakeFirstOrThrow());
  }

  /** Reads them in one statement, and returns what looks each up. */
  async getAll(ids: string[]): Promise<(id: string) => Run> {
    const rows = ids.length > 0 ? await this.runs().where('id', 'in', ids).execute() : [];
    return (id) => {
      const row = rows.find((other) => other.id === id);
      if (!row) throw new Error(`There is no run ${id}.`);
      return runOf(row);
    };
  }

  async find(id: string): Promise<Run | undefined> {
    const row = /^[0-9a-z]+$/.test(id)
      ? await this.runs().where('id', '=', id).executeTakeFirst()
      : undefined;
    return row && runOf(row);
  }

  /** Newest first, from just below the id `before`. Rechecks are found only by their id. */
  async list({
    limit,
    idPrefix = '',
    before,
  }: {
    limit: number;
    idPrefix?: string;
    before?: string;
  }): Promise<Run[]> {
    if (!/^[0-9a-z]*$/.test(idPrefix + (before ?? ''))) return [];
    let query = idPrefix
      ? this.runs().where('id', 'like', `${idPrefix}%`)
      : this.runs().where('mode', '!=', 'recheck');
    if (before) query = query.where('id', '<', before);
    return (await query.orderBy('id', 'desc').limit(limit).execute()).map(runOf);
  }

  async events(id: string): Promise<StoredEvent[]> {
    const rows = await this.db
      .selectFrom('run_events')
      .selectAll()
      .where('run_id', '=', id)
      .orderBy('seq')
      .execute();
    return rows.map(({ at, stage, event }) => ({
      at,
      stage,
      event: runEventSchema.parse(JSON.parse(event)),
    }));
  }

  /** Oldest first. */
  async heldBy(holder: string): Promise<Run[]> {
    return (await this.runs().where('holder', '=', holder).orderBy('id').execute()).map(runOf);
  }

  async renew(lease: Lease): Promise<void> {
    await this.db.updateTable('runs').set(leaseColumns(lease)).where('holder', '=', lease.holder).execute();
  }

  /** Takes the runs whose holder has stopped renewing. Those of incidents are only for one that `serves`. */
  async takeExpired(lease: Lease, serves = false): Promise<Run[]> {
    const rows = await this.db
      .updateTable('runs')
      .set(leaseColumns(lease))
      .where('held_until', '<', iso(this.now()))
      .where('holder', '!=', lease.holder)
      .$if(!serves, (query) => query.where('incident_id', 'is', null))
      .returningAll()
      .execute();
    return rows.map(runOf);
  }

  async release(id: string, holder: string): Promise<void> {
    await this.db
      .updateTable('runs')
      .set({ holder: null, held_until: null })
      .where('id', '=', id)
      .where('holder', '=', holder)
      .execute();
  }

  private whileRunning(id: string, change: Change) {
    return this.db
      .updateTable('runs')
      .set(change)
      .where('id', '=', id)
      .where('state', '=', 'running')
      .execute();
  }

  private runs() {
    return this.db.selectFrom('runs').selectAll();
  }

  private changeFor(run: Run, event: RunEvent): Change {
    switch (event.type) {
      case 'spend':
        // Cost may fall, from a turn's worst case to its real price. Fewer turns means a stale event.
        return event.turns < run.spent.turns ? {} : { turns: event.turns, cost_usd: event.cost_usd };
      case 'checkpoint':
        return { checkpoint: JSON.stringify(event.diagnosis) };
      case 'finished':
        return this.ending(event.report);
      case 'stopped':
        return this.stopping(run, event);
      default:
        return {};
    }
  }

  /** A fault of the deployment says nothing about an incident, so its run waits until that is mended. */
  private stopping(run: Run, stop: Stop): Change {
    const mayWait =
      run.incident_id &&
      run.request.mode !== 'scan' &&
      (run.request.mode === 'recheck' || mayUseModel(run.request));
    if (stop.reason !== 'deployment' || !mayWait) return this.ending(stoppedReport(run, stop));
    // Requests that were all turned away were no turns.
    const turns = run.spent.cost_usd === 0 ? 0 : run.spent.turns;
    return {
      state: 'queued',
      started_at: null,
      launched_at: null,
      pod: null,
      fault: JSON.stringify(stop.message),
      turns,
    };
  }

  private atomically<T>(work: (tx: Kysely<Tables>) => Promise<T>): Promise<T> {
    return this.db.isTransaction ? work(this.db) : this.db.transaction().execute(work);
  }

  private ending(report: Report): Change {
    return {
      state: 'ended',
      ended_at: iso(this.now()),
      outcome: report.outcome,
      report: JSON.stringify(report),
    };
  }
}

/** A write that changes nothing: it takes the row's lock on PostgreSQL, and the file's on SQLite. */
function lockRun(tx: Kysely<Tables>, id: string, states: Run['state'][]) {
  return tx
    .updateTable('runs')
    .set((row) => ({ state: row.ref('state') }))
    .where('id', '=', id)
    .where('state', 'in', states)
    .returningAll()
    .executeTakeFirst();
}

/** `repair` runs code that a model wrote, so its word that a pull request exists is worth nothing. */
function withinAuthority(stage: Stage, event: RunEvent): RunEvent {
  if (event.type !== 'finished' || stage === 'publish') return event;
  const { outcome, branch, pull_request_url, pull_request_body } = event.report;
  if (outcome !== 'pull_request' && !branch && !pull_request_url && !pull_request_body) return event;
  const message = `The ${stage} stage reported a pull request, which only publish may do.`;
  return { type: 'stopped', reason: 'fault', message };
}

function leaseColumns({ holder, until }: Lease) {
  return { holder, held_until: iso(until) };
}
