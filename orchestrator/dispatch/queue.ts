import type { Kysely } from 'kysely';
import { z } from 'zod';
import { count } from '../../lib/util/text.js';
import { adopt } from '../pull-requests/tracking.js';
import { withRejections } from '../pull-requests/rejections.js';
import { isAftercare, settleAftercare } from '../pull-requests/run-kinds.js';
import { mayUseModel } from '../store/run.js';
import { obstacleToScan } from '../scans/limits.js';
import { openScanPullRequests, withMemory } from '../scans/findings.js';
import { settleScan } from '../scans/run-kind.js';
import type { Lease } from '../store/run-store.js';
import { iso, type Tables } from '../store/tables.js';
import { breakerOf, resetBreaker, tripBreaker } from './breaker.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';
import { queueRecheck, settle } from '../incidents/run-kinds.js';

/** Sums of prices are floats. */
const ROUNDING_USD = 1e-9;

/** Takes in the runs that have ended, then starts as many queued ones as the limits allow: oldest first, but reverts before all and scans last. */
export async function admit(stores: StoreContext, lease: Lease): Promise<void> {
  const { db, now } = stores;
  const idle = unsettled(db).where('state', '!=', 'running').limit(1);
  // Most of the time there is nothing to do, and looking takes no lock.
  if (!(await idle.executeTakeFirst()) && !(await dueRechecks(db, now()).executeTakeFirst())) return;
  await withIncidentStore(stores, async (incidentStore) => {
    await takeInEndings(incidentStore);
    for (const { id } of await dueRechecks(incidentStore.tx, incidentStore.now).execute())
      await queueRecheck(incidentStore, await incidentStore.get(id));
    await startQueued(incidentStore, lease);
  });
}

function unsettled(db: Kysely<Tables>) {
  return db
    .selectFrom('runs')
    .select([
      'id',
      'incident_id',
      'pipeline_id',
      'state',
      'mode',
      'holder',
      'waiting',
      'fault',
      'cost_usd',
      'max_cost_usd',
    ])
    .where('settled', '=', 0)
    .$narrowType<{ incident_id: string }>()
    .orderBy('id');
}
type Pending = Awaited<ReturnType<ReturnType<typeof unsettled>['execute']>>[number];

function dueRechecks(db: Kysely<Tables>, now: number) {
  return db.selectFrom('incidents').select('id').where('recheck_at', '<=', iso(now));
}

async function takeInEndings(incidentStore: IncidentStore): Promise<void> {
  for (const { id, incident_id, state, fault } of await unsettled(incidentStore.tx)
    .where('holder', 'is', null)
    .execute()) {
    if (fault) {
      await tripBreaker(incidentStore, z.string().parse(JSON.parse(fault)), incident_id);
      await incidentStore.tx.updateTable('runs').set({ fault: null }).where('id', '=', id).execute();
    }
    const run = state === 'ended' && (await incidentStore.runs.get(id));
    if (!run || run.state !== 'ended') continue;
    if (run.request.mode === 'scan') {
      await settleScan(incidentStore, run, await incidentStore.get(incident_id));
      await adopt(incidentStore, run);
      continue;
    }
    const isAfter = isAftercare(run.request.mode);
    if (isAfter) await settleAftercare(incidentStore, run, incident_id);
    if (isAfter && !mayUseModel(run.request)) continue;
    const { stopped } = run.report;
    if (stopped?.reason === 'deployment') await tripBreaker(incidentStore, stopped.message, incident_id);
    else if (run.started_at) await resetBreaker(incidentStore, run.started_at);
    if (isAfter) continue;
    await settle(incidentStore, run, incident_id);
    await adopt(incidentStore, run);
  }
}

/** What the model has cost today. A run counts on the day that it ends. */
export async function spentToday(db: Kysely<Tables>, now: number): Promise<number> {
  const { total } = await db
    .selectFrom('runs')
    .select((eb) => eb.fn.sum('cost_usd').as('total'))
    .where('incident_id', 'is not', null)
    .where((eb) => eb.or([eb('ended_at', '>=', iso(now).slice(0, 10)), eb('ended_at', 'is', null)]))
    .executeTakeFirstOrThrow();
  return Number(total ?? 0);
}

export async function openPullRequests(db: Kysely<Tables>): Promise<number> {
  return (await db.selectFrom('runs').select('id').where('pull_request', '=', 'open').execute()).length;
}

async function startQueued(incidentStore: IncidentStore, lease: Lease): Promise<void> {
  const { tx, limits } = incidentStore;
  // Read before the total, so that a turn reported in between is counted twice and never missed.
  const pending = await unsettled(tx).execute();
  const spent = await spentToday(tx, incidentStore.now);
  const scanPullRequests = await openScanPullRequests(tx);
  const pullRequests = (await openPullRequests(tx)) - scanPullRequests;
  const breaker = await breakerOf(incidentStore);
  // A run keeps its place until its Job is gone and its incident has heard of it.
  const active = pending.filter(({ state, holder }) => state !== 'queued' || holder);
  const reserve = ({ mode, max_cost_usd, cost_usd }: Pending) =>
    mode === 'recheck' ? 0 : Math.max(0, max_cost_usd - cost_usd);

  function obstacleTo(run: Pending): string | undefined {
    const isScan = run.mode === 'scan';
    const repairs = active.filter(({ mode }) => mode !== 'scan');
    const mayProbe =
      repairs.length === 0 && run.mode !== 'recheck' && (breaker.probe_at ?? '') <= incidentStore.time;
    // Most scans never call the model, so one says nothing about the breaker.
    const needsNoModel = isAftercare(run.mode) && run.max_cost_usd === 0;
    if (breaker.fault && !mayProbe && !isScan && !needsNoModel)
      return 'midwatch has paused its runs, for a fault that each would hit.';
    const promised = [...active, run].reduce((total, other) => total + reserve(other), spent);
    if (reserve(run) > 0 && promised > limits.usd_per_day + ROUNDING_USD)
      return `It could pass the day's budget of ${limits.usd_per_day} USD.`;
    const load = {
      activeScans: active.length - repairs.length,
      openPullRequests: scanPullRequests,
      promisedUsd: promised - ROUNDING_USD,
    };
    const scanObstacle = isScan && obstacleToScan(limits, load);
    if (scanObstacle) return scanObstacle;
    const proposing = active.filter(({ mode }) => mode === 'repair').length;
    if (run.mode === 'repair' && pullRequests + proposing >= limits.open_pull_requests) {
      return `It could pass the limit of ${count(limits.open_pull_requests, 'open pull request')}.`;
    }
    const neighbours = (isScan ? active : repairs).filter(
      ({ pipeline_id }) => pipeline_id === run.pipeline_id,
    ).length;
    if (neighbours >= limits.runs_per_pipeline) return 'Another run is working on this pipeline.';
    return active.length >= limits.concurrent_runs
      ? `The limit of ${count(limits.concurrent_runs, 'run')} at once is reached.`
      : undefined;
  }

  const queued = pending.filter((other) => !active.includes(other));
  const rank = ({ mode }: Pending) => Number(mode === 'scan') - Number(mode === 'revert');
  for (const run of queued.toSorted((a, b) => rank(a) - rank(b))) {
    const waiting = obstacleTo(run);
    if (waiting === run.waiting) continue;
    if (waiting) {
      await tx.updateTable('runs').set({ waiting }).where('id', '=', run.id).execute();
    } else {
      const request = await withRejections(tx, (await incidentStore.runs.get(run.id)).request);
      await incidentStore.runs.start(
        run.id,
        lease,
        run.mode === 'scan' ? await withMemory(tx, limits, request) : request,
      );
      active.push(run);
    }
    await incidentStore.save(await incidentStore.get(run.incident_id));
  }
}
