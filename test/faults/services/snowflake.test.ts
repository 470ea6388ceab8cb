import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { connect } from '../../../agent-image/warehouses/snowflake/driver.js';
import { Outage } from '../../../lib/util/errors.js';
import { accessSchema, REPAIR_KEY } from '../../../lib/warehouses/snowflake/access.js';
import { fastClock } from '../../support/fast-clock.js';
import { type Fault, faultProxy, FAULTS } from '../../support/fault-proxy.js';
import { REQUEST } from '../../support/runs.js';
import { grantRepairAccess, type Snowflake, startSnowflake } from '../../support/snowflake.js';

const QUERY = /query-request/;
/** The driver's own limit for one request. */
const SILENCE_MS = 90_000;
const FIRST_BACK_OFF_MS = 3000;
const clock = fastClock(1);

let server: Snowflake;
beforeAll(async () => {
  server = await startSnowflake();
  await server.admin(['create database shop', 'create table shop.public.t as select 1 as x']);
  vi.stubEnv(REPAIR_KEY, await grantRepairAccess(server, ['SHOP']));
});
afterAll(() => server.close());

const sandboxes = () => server.admin("show terse schemas like 'RUN%' in database midwatch_sandbox");

async function behindProxy() {
  const proxy = await faultProxy(server.url, () => clock.skip(SILENCE_MS));
  const snowflake = accessSchema.parse({ account: server.account, url: proxy.url });
  const spec = {
    ...REQUEST,
    version: 1 as const,
    run_id: 'run1',
    started_at: new Date().toISOString(),
    timeout_minutes: 600,
    spent: { turns: 0, cost_usd: 0 },
    pipeline: { ...REQUEST.pipeline, snowflake },
  };
  const job = { spec, workDir: '', signal: new AbortController().signal, report: async () => {} };
  const open = async () => (await connect(job, { database: 'SHOP', schema: 'PUBLIC' })).warehouse;
  return { proxy, open };
}

/** The mock is another process, which a clock that ran fast all the time would make late. */
async function quickly<T>(work: Promise<T>): Promise<T> {
  clock.setSpeed(200);
  return work.finally(() => clock.setSpeed(1));
}

// After its own silent 90 seconds, which no fake clock shortens, the driver takes a hang mid-body for a cut.
const TRANSIENT = FAULTS.filter((fault) => fault !== 'hang mid-body');

it.each(TRANSIENT)(
  'writes once, and drops its sandbox, through a %s of a write and of the drop',
  async (fault) => {
    const { proxy, open } = await behindProxy();
    async function through(work: () => Promise<void>) {
      const before = proxy.injected();
      proxy.fail(QUERY, fault);
      const working = work();
      await vi.waitUntil(() => proxy.injected() > before, 60_000);
      clock.skip(FIRST_BACK_OFF_MS);
      await working;
    }
    const warehouse = await open();
    await warehouse.run('insert into t values (2)');
    await through(() => warehouse.run('insert into t values (3)'));
    expect((await warehouse.query('select x from t order by x')).rows).toEqual([['1'], ['2'], ['3']]);
    await through(() => warehouse.close());
    expect(await sandboxes()).toEqual([]);
  },
);

it.each<Fault>(['429', 'hang mid-body', 'cut mid-body'])(
  'calls a lasting %s an outage, not a failure of the SQL',
  async (fault) => {
    const { proxy, open } = await behindProxy();
    const warehouse = await open();
    await warehouse.run('insert into t values (2)');
    proxy.keepFailing(QUERY, fault);
    const error = await quickly(warehouse.run('insert into t values (3)').catch((thrown: unknown) => thrown));
    expect(error).toBeInstanceOf(Outage);
    expect(String(error)).toMatch(/Snowflake (is out of reach|did not answer)/);
    proxy.recover();
    await warehouse.close();
    expect(await sandboxes()).toEqual([]);
  },
);

it('logs in through a 503, and calls a lasting one an outage', async () => {
  const { proxy, open } = await behindProxy();
  proxy.fail(/login/, '503');
  await (await open()).close();
  proxy.keepFailing(/login/, '503');
  await expect(quickly(open())).rejects.toBeInstanceOf(Outage);
});

it('does not blame the role for an outage, and ends the session', async () => {
  const { proxy, open } = await behindProxy();
  // The session's two settings go through, and the sweep does not.
  proxy.fail(QUERY, undefined, undefined, ...Array.from({ length: 8 }, (): Fault => '503'));
  const opening = open();
  await vi.waitUntil(proxy.injected, 60_000);
  await expect(quickly(opening)).rejects.toBeInstanceOf(Outage);
  await expect.poll(() => proxy.requests.at(-1)).toMatch(/session\?delete/);
});
