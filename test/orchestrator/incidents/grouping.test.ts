import { describe, expect, it } from 'vitest';
import { normalizeError } from '../../../orchestrator/incidents/cause.js';
import { KeyReusedError } from '../../../orchestrator/incidents/dispatcher-api.js';
import { runHousekeeping } from '../../../orchestrator/incidents/housekeeping.js';
import { STORES } from '../../support/postgres.js';
import { alert, deployment } from '../../support/service.js';

const MINUTE = 60_000;
const ORDERS = { node: 'model.shop.orders', error: 'Binder Error: Referenced column "total" not found' };
const USERS = { node: 'model.shop.users', error: "Conversion Error: Could not convert string 'x' to INT32" };
const found = (others = [] as { node: string; error: string }[], covers = ['orders']) => ({
  symptom: { ...ORDERS, node: 'orders' },
  extent: { commit: 'aaa', stale: [{ name: 'revenue', kind: 'model' }], covers, others },
});

it.each([
  ["Could not convert string 'N/A' to INT32", "Could not convert string 'it's' to INT32", true],
  ['Got 1 result, configured to fail if != 0', 'Got 1,204 results, configured to fail if != 0', true],
  [
    '01b2c3d4-0001-9f3a-0000-12ab34cd at 2030-01-01T01:00:00Z: timeout',
    '01ffc3d4-0001-9f3a-0000-12ab34ee at 2030-01-02 04:00:01: timeout',
    true,
  ],
  ['\u001B[31mRuntime Error in model a (a.sql)\u001B[0m\r\n  Oops\r\n LINE 4: x', 'oops', true],
  ["invalid identifier 'EMAIL'", "invalid identifier 'PHONE'", false],
  ['Referenced column "line_1" not found', 'Referenced column "line_2" not found', false],
])('%j and %j are one error: %s', (a, b, isSame) => {
  expect(normalizeError(a) === normalizeError(b)).toBe(isSame);
});

describe.each(STORES)('on %s', (store) => {
  it('gives 200 simultaneous alerts for one cause one run and one message', async () => {
    const { replicas, tick, launched, notices } = await deployment(store, {}, store === 'SQLite' ? 1 : 2);
    const replies = await Promise.all(
      Array.from(
        { length: 200 },
        (_, n) =>
          replicas
            .at(n % replicas.length)
            ?.dispatcherApi.accept(
              alert({ failures: [{ ...USERS, error: `Could not convert string '${n}x'` }] }),
            ) ?? Promise.reject(),
      ),
    );
    await tick();
    expect(new Set(replies.flatMap(({ run_ids }) => run_ids))).toEqual(new Set([launched[0]?.run_id]));
    expect(launched).toHaveLength(1);
    expect(await notices()).toMatchObject([{ count: 200 }]);
  });

  it('starts no more runs for a failure that repeats after an escalation', async () => {
    const { send, finish, clock, launched, stores, notices } = await deployment(store);
    const id = await send({ failures: [ORDERS] });
    await finish(id, found());
    for (let repeat = 0; repeat < 144; repeat++) {
      clock.now += 5 * MINUTE;
      expect(await send({ failures: [ORDERS] })).toBe(id);
      await runHousekeeping(stores);
    }
    expect(launched).toHaveLength(1);
    expect(await notices()).toMatchObject([{ count: 145, report: { outcome: 'escalate' } }]);

    clock.now += 31 * 60 * MINUTE;
    await runHousekeeping(stores);
    expect(await notices()).toMatchObject([{ closed: 'cooldown' }]);
    expect(await send({ failures: [ORDERS] })).not.toBe(id);
  });

  it('groups downstream failures with their broken upstream, and keeps another cause apart', async () => {
    const { dispatcherApi } = await deployment(store);
    const victim = { node: 'model.shop.revenue', error: 'no such table', upstream: [ORDERS.node] };
    const { run_ids } = await dispatcherApi.accept(
      alert({ failures: [victim, ORDERS, USERS, { ...ORDERS, error: 'Out of memory' }] }),
    );
    const runs = await Promise.all(run_ids.map((id) => dispatcherApi.run(id)));
    expect(runs.map((run) => run?.request.failure.error)).toEqual([
      ORDERS.error,
      USERS.error,
      'Out of memory',
    ]);
  });

  it('drops a queued run whose failure an earlier run has covered', async () => {
    const { send, finish, launched, dispatcherApi } = await deployment(store);
    const [first, second] = [await send({ failures: [ORDERS] }), await send({ failures: [USERS] })];
    await finish(first, { outcome: 'pull_request', ...found([], ['orders', 'users']) });
    expect(launched).toHaveLength(1);
    expect(await dispatcherApi.run(second)).toMatchObject({
      report: { outcome: 'nothing_to_do', same_as: { run_id: first } },
    });
    expect(await send({ failures: [USERS] })).toBe(first);
  });

  it('rechecks once, with no model, for any number of alerts that name only the pipeline', async () => {
    const { send, finish, launched, clock, tick, dispatcherApi } = await deployment(store);
    const id = await send({ failures: [ORDERS] });
    for (let n = 0; n < 20; n++) expect(await send()).toBe(id);
    await finish(id, found());
    expect(launched.map(({ mode }) => mode)).toEqual([undefined, 'recheck']);

    await finish(launched[1]?.run_id ?? '', found([{ ...USERS, node: 'users' }]));
    expect(launched[2]).toMatchObject({
      failure: { node: 'users' },
      instructions: expect.stringContaining('etl-shop'),
    });
    expect(await send({ failures: [USERS] })).toBe(launched[2]?.run_id);
    await finish(launched[2]?.run_id ?? '');
    clock.now += 120 * MINUTE;
    await tick();
    expect(launched).toHaveLength(3);
    expect(await dispatcherApi.runs({ limit: 10 })).toHaveLength(2);
  });

  it('closes an incident on a success that covers it, and on no other', async () => {
    const { send, finish, notices, launched } = await deployment(store);
    const id = await send({ failures: [ORDERS], at: '2030-01-01T00:30:00Z', invocation: { target: 'prod' } });
    await finish(id, found());
    const status = 'succeeded';
    await send({ status, at: '2030-01-01T00:10:00Z' });
    await send({ status, passed: [USERS.node] });
    await send({ status, invocation: { select: ['users'] } });
    await send({ status, invocation: { target: 'dev' } });
    await send({ status, pipeline_id: 'etl-other' });
    expect((await notices())[0]?.closed).toBeUndefined();
    await send({ status, pipeline_id: 'ETL-Shop' });
    expect(await notices()).toMatchObject([{ closed: 'success' }]);
    expect(await send({ failures: [ORDERS] })).not.toBe(id);
    expect(launched.map(({ recurrences }) => recurrences)).toEqual([0, 1]);
  });

  it.each([
    ['escalate', 2],
    ['pull_request', 1],
  ] as const)('after %s, a new commit gives %i runs in all', async (outcome, runs) => {
    const { send, finish, launched } = await deployment(store);
    await finish(await send({ failures: [ORDERS], invocation: { commit: 'aaa' } }), { outcome, ...found() });
    const id = await send({ failures: [ORDERS], invocation: { commit: 'bbb' } });
    await finish(id, found());
    expect(await send({ failures: [ORDERS], invocation: { commit: 'aaa' } })).toBe(id);
    expect(launched).toHaveLength(runs);
  });

  it('reports an unknown pipeline once, and launches nothing', async () => {
    const { send, launched, notices } = await deployment(store);
    const id = await send({ pipeline_id: 'nobody\0knows', failures: [ORDERS] });
    expect(await send({ pipeline_id: 'nobody\0knows', failures: [USERS] })).toBe(id);
    expect(launched).toEqual([]);
    expect(await notices()).toMatchObject([
      { count: 2, report: { root_cause: expect.stringContaining('There is no pipeline') } },
    ]);
  });

  it('counts a key once, and refuses it with other content', async () => {
    const { send, notices } = await deployment(store);
    expect(await send({ key: 'k' })).toBe(await send({ key: 'k' }));
    await expect(send({ key: 'k', failures: [ORDERS] })).rejects.toThrow(KeyReusedError);
    expect(await notices()).toMatchObject([{ count: 1 }]);
  });

  it('prunes old transcripts and keeps the report', async () => {
    const { send, report, finish, clock, stores, dispatcherApi } = await deployment(store, {
      limits: { transcript_days: 1 },
    });
    const id = await send({ failures: [ORDERS] });
    await report(id, { type: 'transcript', role: 'user', content: 'rows' });
    await finish(id);
    const counts = [];
    for (const hours of [23, 2]) {
      clock.now += hours * 60 * MINUTE;
      await runHousekeeping(stores);
      counts.push((await stores.db.selectFrom('run_events').selectAll().execute()).length);
    }
    expect(counts).toEqual([2, 0]);
    expect(await dispatcherApi.run(id)).toMatchObject({ report: { outcome: 'escalate' } });
  });
});

it.each(STORES)(
  'refuses one trigger of a burst, and stores each of the others once, on %s',
  async (store) => {
    const { dispatcherApi, stores } = await deployment(store);
    const keys = ['a', 'b', 'a', 'c'];
    const answers = await Promise.allSettled(
      keys.map((key, at) => dispatcherApi.accept(alert({ key, pipeline_id: `etl-${at}` }))),
    );
    expect(answers.map(({ status }) => status)).toEqual(['fulfilled', 'fulfilled', 'rejected', 'fulfilled']);
    const notified = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value.run_ids : []));
    const stored = await stores.db.selectFrom('runs').select('id').execute();
    expect(stored.map(({ id }) => id).toSorted()).toEqual(notified.toSorted());
  },
);
