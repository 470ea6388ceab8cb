import type { Kysely, Updateable } from 'kysely';
import {
  type Diff,
  type Report,
  type RunEvent,
  runEventSchema,
  type Stage,
  type Stop,
} from '../../lib/contracts/run-report.js';
import { type Lease, NO_LEASE } from './lease.js';
import {
  buildStoppedReport,
  countUsedTurns,
  type Destination,
  newRunId,
  type Run,
  type RunRequest,
} from './run.js';
import { destinationColumns, IS_LISTED_RUN, IS_SERVICE_RUN, iso, parseRun, type Tables } from './tables.js';

export interface StoredEvent {
  at: string;
  stage: Stage;
  event: RunEvent;
}

type Change = Updateable<Tables['runs']>;
/** Whether a deployment fault sends the run back to the queue, instead of ending it. */
type MayRequeue = (run: Run) => boolean;

/**
 * Runs and their events. A run goes queued, running, ended. Every step is a conditional update, so that
 * it can be repeated, and so that the first of two racing endings wins.
 */
export class RunStore {
  constructor(
    private readonly db: Kysely<Tables>,
    private readonly now: () => number = Date.now,
  ) {}

  /** A manual run is leased to its dispatcher at once. One with a destination waits in the queue. */
  async create(request: RunRequest, owner: Lease | Destination, usesModel = true): Promise<string> {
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
        max_cost_usd: usesModel ? request.max_cost_usd : 0,
        ...('holder' in owner ? owner.columns() : { ...destinationColumns(owner), settled: 0 }),
      })
      .execute();
    if (request.next)
      await this.db.insertInto('chains').values({ run_id: id, state: 'running', facts: '{}' }).execute();
    return id;
  }

  async start(id: string, lease?: Lease, request?: RunRequest): Promise<void> {
    await this.updateInState(id, 'queued', {
      state: 'running',
      started_at: iso(this.now()),
      waiting: null,
      ...(request && { request: JSON.stringify(request) }),
      ...lease?.columns(),
    });
  }

  async markLaunched(id: string): Promise<void> {
    await this.updateInState(id, 'running', { launched_at: iso(this.now()) });
  }

  async assignPod(id: string, pod: string): Promise<void> {
    await this.updateInState(id, 'running', { pod });
  }

  /** Stores a stage's event and applies it to the run. `false` when the run is not running. */
  record(id: string, stage: Stage, sent: RunEvent, mayRequeue?: MayRequeue): Promise<boolean> {
    const event = rejectForgedPullRequest(stage, sent);
    return this.atomically(async (tx) => {
      const row = await lockRun(tx, id, ['running']);
      if (!row) return false;
      const seq = row.event_count + 1;
      await tx
        .insertInto('run_events')
        .values({ run_id: id, seq, at: iso(this.now()), stage, event: JSON.stringify(event) })
        .execute();
      const change = { ...this.applyEvent(parseRun(row), event, mayRequeue), event_count: seq };
      await tx.updateTable('runs').set(change).where('id', '=', id).execute();
      return true;
    });
  }

  /** Ends a run without its Job's help. `false` when it had already ended. */
  stop(id: string, stop: Stop, mayRequeue?: MayRequeue): Promise<boolean> {
    return this.atomically(async (tx) => {
      const row = await lockRun(tx, id, ['queued', 'running']);
      if (!row) return false;
      const ending = this.stopping(parseRun(row), stop, mayRequeue);
      await tx.updateTable('runs').set(ending).where('id', '=', id).execute();
      return true;
    });
  }

  /** Ends a run whose answer the dispatcher already has. */
  async conclude(id: string, report: Report): Promise<void> {
    const open = this.db.updateTable('runs').where('id', '=', id).where('state', '!=', 'ended');
    await open.set(this.ending(report)).execute();
  }

  async get(id: string): Promise<Run> {
    return parseRun(await this.runs().where('id', '=', id).executeTakeFirstOrThrow());
  }

  /** Reads them in one statement, and returns a lookup function. */
  async getAll(ids: string[]): Promise<(id: string) => Run> {
    const rows = ids.length > 0 ? await this.runs().where('id', 'in', ids).execute() : [];
    return (id) => {
      const row = rows.find((other) => other.id === id);
      if (!row) throw new Error(`There is no run ${id}.`);
      return parseRun(row);
    };
  }

  async find(id: string): Promise<Run | undefined> {
    if (!/^[0-9a-z]+$/.test(id)) return undefined;
    const row = await this.runs().where('id', '=', id).executeTakeFirst();
    return row && parseRun(row);
  }

  /** Newest first, from just below the id `before`. With `idPrefix`, unlisted runs are found too. */
  async list(page: { limit: number; idPrefix?: string; before?: string }): Promise<Run[]> {
    const { limit, idPrefix = '', before } = page;
    if (!/^[0-9a-z]*$/.test(idPrefix + (before ?? ''))) return [];
    let query = idPrefix ? this.runs().where('id', 'like', `${idPrefix}%`) : this.runs().where(IS_LISTED_RUN);
    if (before) query = query.where('id', '<', before);
    return (await query.orderBy('id', 'desc').limit(limit).execute()).map(parseRun);
  }

  async events(id: string): Promise<StoredEvent[]> {
    const own = this.db.selectFrom('run_events').selectAll().where('run_id', '=', id);
    const rows = await own.orderBy('seq').execute();
    return rows.map(({ at, stage, event }) => ({
      at,
      stage,
      event: runEventSchema.parse(JSON.parse(event)),
    }));
  }

  /** Oldest first. */
  async heldBy(lease: Lease): Promise<Run[]> {
    return (await this.runs().where(lease.isHeld()).orderBy('id').execute()).map(parseRun);
  }

  async renew(lease: Lease, until?: number): Promise<void> {
    await lease.renew(this.db, until);
  }

  /** Takes over the runs whose holder has stopped renewing. */
  async takeExpired(lease: Lease, { manualOnly }: { manualOnly: boolean }): Promise<Run[]> {
    const rows = await this.db
      .updateTable('runs')
      .set(lease.columns())
      .where('held_until', '<', iso(this.now()))
      .where('holder', '!=', lease.holder)
      .$if(manualOnly, (query) => query.where((eb) => eb.not(IS_SERVICE_RUN)))
      .returningAll()
      .execute();
    return rows.map(parseRun);
  }

  async release(id: string, lease: Lease): Promise<void> {
    await this.db.updateTable('runs').set(NO_LEASE).where('id', '=', id).where(lease.isHeld()).execute();
  }

  private updateInState(id: string, state: Run['state'], change: Change) {
    return this.db.updateTable('runs').set(change).where('id', '=', id).where('state', '=', state).execute();
  }

  private runs() {
    return this.db.selectFrom('runs').selectAll();
  }

  private applyEvent(run: Run, event: RunEvent, mayRequeue?: MayRequeue): Change {
    switch (event.type) {
      case 'spend':
        // Cost may fall, from a turn's worst case to its real price. Fewer turns means a stale event.
        return event.turns < run.spent.turns ? {} : { turns: event.turns, cost_usd: event.cost_usd };
      case 'checkpoint':
        return { checkpoint: JSON.stringify(event.diagnosis) };
      case 'finished':
        return this.ending(event.report, event.diff);
      case 'stopped':
        return this.stopping(run, event, mayRequeue);
      default:
        return {};
    }
  }

  private stopping(run: Run, stop: Stop, mayRequeue?: MayRequeue): Change {
    if (stop.reason !== 'deployment' || !mayRequeue?.(run)) return this.ending(buildStoppedReport(run, stop));
    return {
      state: 'queued',
      started_at: null,
      launched_at: null,
      pod: null,
      fault: JSON.stringify(stop.message),
      turns: countUsedTurns(run),
    };
  }

  private atomically<T>(work: (tx: Kysely<Tables>) => Promise<T>): Promise<T> {
    return this.db.isTransaction ? work(this.db) : this.db.transaction().execute(work);
  }

  private ending(report: Report, diff?: Diff): Change {
    return {
      state: 'ended',
      ended_at: iso(this.now()),
      waiting: null,
      outcome: report.outcome,
      report: JSON.stringify(report),
      pull_request_url: report.pull_request_url ? JSON.stringify(report.pull_request_url) : null,
      diff: diff && JSON.stringify(diff),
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

/** `repair` runs code that a model wrote, so it is not trusted to report a pull request. */
function rejectForgedPullRequest(stage: Stage, event: RunEvent): RunEvent {
  if (event.type !== 'finished' || stage === 'publish') return event;
  const { outcome, branch, pull_request_url, pull_request_body, same_as } = event.report;
  if (
    outcome !== 'pull_request' &&
    ![branch, pull_request_url, pull_request_body, same_as, event.diff].some(Boolean)
  )
    return event;
  const message = `The ${stage} stage reported a pull request, which only publish may do.`;
  return { type: 'stopped', reason: 'fault', message };
}
