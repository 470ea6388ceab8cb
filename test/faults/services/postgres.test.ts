import { describe, expect, it, onTestFinished, vi } from 'vitest';
import type { RunEvent } from '../../../lib/contracts/run-report.js';
import { errorMessage } from '../../../lib/util/errors.js';
import { DISPATCHER_KEY } from '../../../lib/warehouses/snowflake/access.js';
import type { Launcher } from '../../../orchestrator/launchers/launcher.js';
import { openStore } from '../../../orchestrator/store/open-store.js';
import { fastClock } from '../../support/fast-clock.js';
import { newDatabase, onPostgres, STORES } from '../../support/postgres.js';
import { postgresProxy, type WireFault } from '../../support/postgres-proxy.js';
import { DIAGNOSIS, REQUEST } from '../../support/runs.js';
import { alert } from '../../support/service.js';
import { replicaOn } from './harness.js';

const QUERY_TIMEOUT_MS = 60_000;
const UNAVAILABLE = 'The PostgreSQL store is unavailable: ';
const SPEND: RunEvent = { type: 'spend', turns: 3, cost_usd: 0.5 };
const FINISHED: RunEvent = { type: 'finished', report: { ...DIAGNOSIS, outcome: 'retry' } };
const clock = fastClock(1);

/** A replica whose Jobs, like child processes, cannot repeat a report. Its role has no rights beyond its database. */
async function behindProxy(settings = {}) {
  const url = new URL(await newDatabase());
  const name = (url.username = url.pathname.slice(1));
  await onPostgres(`create role ${name} login; alter database ${name} owner to ${name}`);
  const proxy = await postgresProxy(url.href, () => clock.skip(QUERY_TIMEOUT_MS));
  const [jobs, launched] = [new Set<string>(), [] as string[]];
  const launcher: Launcher = {
    async ensure({ run_id }) {
      if (!jobs.has(run_id)) launched.push(run_id);
      return Boolean(jobs.add(run_id));
    },
    inspect: async (id) => (jobs.has(id) ? { state: 'running', stage: 'repair' } : { state: 'absent' }),
    remove: async (id) => void jobs.delete(id),
    detach: async () => {},
  };
  const limits = { failover_seconds: 120 };
  const service = await replicaOn(await openStore(proxy.url), () => () => launcher, { limits, ...settings });
  const shutDown = (state = '%') =>
    onPostgres(`select pg_terminate_backend(pid, 5000) from pg_stat_activity
      where usename = '${name}' and state like '${state}'`);
  return { ...service, proxy, jobs, launched, name, shutDown };
}

describe.runIf(STORES.includes('PostgreSQL'))('PostgreSQL', () => {
  const write = /insert into/;
  it.each<[string, RegExp, WireFault | 'shutdown', RegExp]>([
    ['a shutdown in a transaction', write, 'shutdown', /administrator command/],
    ['a hang in a transaction', write, 'hang', /timeout/],
    ['a cut in a transaction', write, 'cut after', /ECONNRESET/],
    ['a cut before the commit', /commit\0/, 'cut before', /ECONNRESET/],
    ['a cut after the commit', /commit\0/, 'cut after', /ECONNRESET/],
  ])('gives one alert one run and one thread through %s at each step', async (_, statement, fault, cause) => {
    const { proxy, shutDown, dispatcherApi, dispatcher, store, launched, jobs, notices } =
      await behindProxy();
    async function through(step: () => Promise<unknown>): Promise<string> {
      proxy.fail(statement, fault === 'shutdown' ? () => shutDown('idle in transaction') : fault);
      const said = await step().then(() => 'done', errorMessage);
      expect(proxy.isPending()).toBe(false);
      return said;
    }
    const outage = new RegExp(`^${UNAVAILABLE}.*${cause.source}`);

    expect(await through(() => dispatcherApi.accept(alert({ key: 'once' })))).toMatch(outage);
    const [id = ''] = (await dispatcherApi.accept(alert({ key: 'once' }))).run_ids;
    expect(await through(() => dispatcher.reconcile())).toMatch(outage);
    await dispatcher.reconcile();
    for (const event of [SPEND, FINISHED])
      expect(await through(() => dispatcher.report(id, 'repair', event))).toBe('done');
    await dispatcher.reconcile();
    expect(await through(() => dispatcher.reconcile())).toMatch(outage);
    await dispatcher.reconcile();

    expect(await store.list({ limit: 5 })).toMatchObject([{ id, spent: { turns: 3, cost_usd: 0.5 } }]);
    expect(await notices()).toMatchObject([{ count: 1, report: { outcome: 'retry' } }]);
    expect([launched, jobs.size]).toEqual([[id], 0]);
    await expect.poll(proxy.hung).toBe(0);
  });

  it('does not reuse a connection that hung outside a transaction', async () => {
    const { proxy, dispatcherApi } = await behindProxy();
    proxy.fail(/select/, 'hang');
    await expect(dispatcherApi.ping()).rejects.toThrow(UNAVAILABLE);
    await expect.poll(proxy.hung).toBe(0);
    await dispatcherApi.ping();
  });

  it('finishes a manual run despite a period of too many connections', async () => {
    const { dispatcher, dispatcherApi, name, shutDown } = await behindProxy();
    const id = await dispatcher.submit(REQUEST);
    await dispatcher.reconcile();
    await onPostgres(`alter role ${name} connection limit 0`);
    await shutDown();
    const [ended, stored] = [dispatcher.runToEnd(id), dispatcher.report(id, 'repair', FINISHED)];
    await expect
      .poll(() => dispatcherApi.ping().catch(errorMessage))
      .toMatch(`${UNAVAILABLE}too many connections`);
    await onPostgres(`alter role ${name} connection limit -1`);
    expect([await stored, (await ended).report.outcome]).toEqual([true, 'retry']);
  });

  it('stops waiting for the store when the lease would be over', async () => {
    const { dispatcher, proxy, jobs } = await behindProxy();
    const id = await dispatcher.submit(REQUEST);
    await dispatcher.reconcile();
    proxy.setDown(true);
    clock.skip(121_000);
    await expect(dispatcher.runToEnd(id)).rejects.toThrow(UNAVAILABLE);
    expect(jobs.size).toBe(0);
  });

  it('starts every loop though the store is down at that moment', async () => {
    // With no usable key, the watcher calls nobody.
    vi.stubEnv(DISPATCHER_KEY, 'no key');
    onTestFinished(() => void vi.unstubAllEnvs());
    const snowflake = { account: 'standin', url: 'http://127.0.0.1:1' };
    const { run, proxy, dispatcherApi, logs, launched } = await behindProxy({ snowflake });
    const { run_ids } = await dispatcherApi.accept(alert());
    const stop = new AbortController();
    proxy.setDown(true);
    const running = run(stop.signal);
    await expect.poll(() => logs, { timeout: 60_000 }).toContain('Cannot use the outbox.');
    proxy.setDown(false);
    await expect.poll(() => launched, { timeout: 60_000 }).toEqual(run_ids);
    await expect.poll(() => logs, { timeout: 60_000 }).toContain('Watching Snowflake');
    stop.abort();
    await running;
  });
});
