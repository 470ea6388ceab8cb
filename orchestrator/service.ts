import { setTimeout as sleep } from 'node:timers/promises';
import type { Kysely } from 'kysely';
import { messageOf } from '../lib/util/errors.js';
import type { Log } from '../lib/util/log.js';
import { DISPATCHER_KEY } from '../lib/warehouses/snowflake/access.js';
import { Chains } from './chains/chains.js';
import { actOnClicks } from './server/slack-actions.js';
import type { Config } from './config/config.js';
import { Dispatcher, type DispatcherOptions } from './dispatch/dispatcher.js';
import type { DispatcherApi } from './incidents/dispatcher-api.js';
import { admit } from './dispatch/queue.js';
import { breakerOf, probeNow } from './dispatch/breaker.js';
import { groupCommit } from './incidents/group-commit.js';
import { keepHouse } from './incidents/housekeeping.js';
import { takeIn } from './triggers/intake.js';
import { withIncidentStore } from './store/incident-store.js';
import { statsOf } from './store/stats.js';
import { OutboxWorker } from './notify/outbox-worker.js';
import { Follower } from './pull-requests/follower.js';
import type { Overrides } from './dispatch/requests.js';
import { queueDueScans } from './scans/schedule.js';
import { hasKey } from './warehouses/snowflake/account.js';
import { Watcher } from './warehouses/snowflake/watcher.js';
import { RunStore } from './store/run-store.js';
import type { Tables } from './store/tables.js';

const DELIVER_EVERY_MS = 250;
const CLICKS_EVERY_MS = 1000;
const FOLLOW_EVERY_MS = 500;
const WATCH_AGAIN_MS = 1000;
const KEEP_HOUSE_EVERY_MS = 60_000;
/** While the store is down, every loop fails several times a second. */
const REPEAT_ERROR_AFTER_MS = 60_000;

export interface ServiceOptions {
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
    admit: (lease) => admit(stores, lease),
    onEvent(event, run_id) {
      if (event.type === 'progress') log('info', event.message, { run_id });
      if (event.type === 'finished') log('info', 'Run ended', { run_id, outcome: event.report.outcome });
      if (event.type === 'stopped')
        log('warn', 'Run stopped', { run_id, reason: event.reason, error: event.message });
    },
  });
  const commit = groupCommit(stores);
  const dispatcherApi: DispatcherApi = {
    accept: (trigger) => takeIn(stores, commit, config, overrides, trigger).finally(() => dispatcher.wake()),
    run: (id) => store.find(id),
    runs: (page) => store.list(page),
    ping: () => breakerOf({ tx: db }).then(() => {}),
    stats: () => statsOf(stores),
  };

  const chains = new Chains(stores, config, overrides);

  let lastError = { message: '', at: 0 };
  function onError(error: unknown): void {
    const message = messageOf(error);
    if (message === lastError.message && now() - lastError.at < REPEAT_ERROR_AFTER_MS) return;
    lastError = { message, at: now() };
    log('error', message);
  }

  /** Separate loops, so that no slow forge, Slack or Snowflake delays a run. */
  async function run(signal: AbortSignal): Promise<void> {
    const outboxWorker = new OutboxWorker({ db, log, env: process.env, leaseMs, now });
    const follower = new Follower(stores, config, log, process.env, signal);
    const watcher = snowflakeWatcher();
    async function every(pauseMs: number, work: () => Promise<void>): Promise<void> {
      while (!signal.aborted) {
        await work().catch(onError);
        await sleep(pauseMs, undefined, { signal }).catch(() => {});
      }
    }
    await withIncidentStore(stores, probeNow).catch(onError);
    await Promise.all([
      dispatcher.serve(signal, onError),
      every(DELIVER_EVERY_MS, () => outboxWorker.deliverDue(signal)),
      every(KEEP_HOUSE_EVERY_MS, () => keepHouse(stores)),
      every(FOLLOW_EVERY_MS, () => follower.pollDue()),
      every(KEEP_HOUSE_EVERY_MS, () => queueDueScans(stores, config, overrides)),
      every(DELIVER_EVERY_MS, () => chains.advance()),
      every(CLICKS_EVERY_MS, () => actOnClicks(stores, chains, process.env)),
      // It returns early only when the store is down as it starts.
      watcher && every(WATCH_AGAIN_MS, () => watcher.run(signal)),
    ]);
  }

  function snowflakeWatcher(): Watcher | undefined {
    const isKeyed = hasKey(DISPATCHER_KEY, process.env);
    if (isKeyed && config.snowflake?.account)
      return new Watcher({ config, stores, dispatcherApi, log }, process.env);
    if (isKeyed || config.snowflake)
      log('warn', `Not watching Snowflake: that needs "snowflake.account" and ${DISPATCHER_KEY}`);
    return undefined;
  }

  return { stores, store, dispatcherApi, dispatcher, chains, run };
}
