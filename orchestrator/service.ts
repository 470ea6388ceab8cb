import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { errorMessage } from '../lib/util/errors.js';
import type { Log } from '../lib/util/log.js';
import { Chains } from './chains/chains.js';
import type { Config } from './config/config.js';
import { probeNow } from './dispatch/breaker.js';
import { Dispatcher, type DispatcherOptions } from './dispatch/dispatcher.js';
import { RunQueue } from './dispatch/queue.js';
import type { DispatcherApi } from './incidents/dispatcher-api.js';
import { runHousekeeping } from './incidents/housekeeping.js';
import type { Overrides } from './incidents/requests.js';
import { INCIDENT_KINDS } from './incidents/run-kinds.js';
import { OutboxWorker } from './notify/outbox-worker.js';
import { Follower } from './pull-requests/follower.js';
import { PULL_REQUEST_KINDS } from './pull-requests/run-kinds.js';
import { SCAN_KIND } from './scans/run-kind.js';
import { queueDueScans } from './scans/schedule.js';
import { processClicks } from './server/slack-actions.js';
import { createReadiness } from './store/readiness.js';
import { RunStore } from './store/run-store.js';
import { queryStats } from './store/stats.js';
import type { Tables } from './store/tables.js';
import { withLock } from './store/transaction.js';
import { createIntake } from './triggers/intake.js';
import { createWatchers } from './warehouses/registry.js';

const DELIVER_EVERY_MS = 250;
const CLICKS_EVERY_MS = 1000;
const FOLLOW_EVERY_MS = 500;
const WATCH_AGAIN_MS = 1000;
const HOUSEKEEPING_EVERY_MS = 60_000;
/** While the store is down, every loop fails several times a second. */
const REPEAT_ERROR_AFTER_MS = 60_000;

const RUN_KINDS = { ...INCIDENT_KINDS, ...PULL_REQUEST_KINDS, scan: SCAN_KIND };

interface ServiceOptions {
  db: Kysely<Tables>;
  config: Config;
  overrides: Overrides;
  launcher: DispatcherOptions['launcher'];
  log: Log;
  now?: () => number;
}

/** One replica of the long-running dispatcher, without its HTTP server. */
export function createService({ db, config, overrides, launcher, log, now = Date.now }: ServiceOptions) {
  const stores = { db, limits: config.limits, now };
  const leaseMs = config.limits.failover_seconds * 1000;
  const store = new RunStore(db, now);
  const dispatcher = new Dispatcher({
    store,
    launcher,
    leaseMs,
    now,
    queue: new RunQueue(stores, RUN_KINDS),
    onEvent(event, run_id) {
      if (event.type === 'progress') log('info', event.message, { run_id });
      if (event.type === 'finished') log('info', 'Run ended', { run_id, outcome: event.report.outcome });
      if (event.type === 'stopped')
        log('warn', 'Run stopped', { run_id, reason: event.reason, error: event.message });
    },
  });
  const accept = createIntake(stores, config, overrides);
  const readiness = createReadiness(db);
  const dispatcherApi: DispatcherApi = {
    accept: (trigger) =>
      accept(trigger)
        .catch((error: unknown) => {
          readiness.noteError(error);
          throw error;
        })
        .finally(() => dispatcher.wakeIfIdle()),
    run: (id) => store.find(id),
    runs: (page) => store.list(page),
    ping: readiness.check,
    stats: () => queryStats(stores),
  };

  const chains = new Chains(stores, config, overrides);

  let lastError = { message: '', at: 0 };
  function onError(error: unknown): void {
    readiness.noteError(error);
    const message = errorMessage(error);
    if (message === lastError.message && now() - lastError.at < REPEAT_ERROR_AFTER_MS) return;
    lastError = { message, at: now() };
    log('error', message);
  }

  /** Separate loops, so that no slow git host, notifier or warehouse delays a run. */
  async function run(signal: AbortSignal): Promise<void> {
    const outboxWorker = new OutboxWorker({ db, log, env: process.env, leaseMs, now });
    const follower = new Follower(stores, config, log, process.env, signal);
    const watchers = createWatchers({ config, stores, dispatcherApi, log }, process.env);
    async function every(pauseMs: number, work: () => Promise<void>): Promise<void> {
      while (!signal.aborted) {
        await work().catch(onError);
        await sleep(pauseMs, undefined, { signal }).catch(() => {});
      }
    }
    await withLock(stores, probeNow).catch(onError);
    await Promise.all([
      dispatcher.serve(signal, onError),
      every(DELIVER_EVERY_MS, () => outboxWorker.deliverDue(signal)),
      every(HOUSEKEEPING_EVERY_MS, () => runHousekeeping(stores)),
      every(FOLLOW_EVERY_MS, () => follower.pollDue()),
      every(HOUSEKEEPING_EVERY_MS, () => queueDueScans(stores, config, overrides)),
      every(DELIVER_EVERY_MS, () => chains.advance()),
      every(CLICKS_EVERY_MS, () => processClicks(stores, chains, process.env)),
      ...watchers.map((watcher) => every(WATCH_AGAIN_MS, () => watcher.run(signal))),
    ]);
  }

  return { stores, store, dispatcherApi, dispatcher, chains, run };
}
