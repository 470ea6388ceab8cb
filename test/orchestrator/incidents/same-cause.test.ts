import { describe, expect, it } from 'vitest';
import type { Diagnosis } from '../../../lib/contracts/run-report.js';
import { runHousekeeping } from '../../../orchestrator/incidents/housekeeping.js';
import { groupIntoCases } from '../../../orchestrator/server/scorecard/cases.js';
import { readHistory } from '../../../orchestrator/store/run-history.js';
import { STORES } from '../../support/postgres.js';
import { DIAGNOSIS } from '../../support/runs.js';
import { alert, deployment } from '../../support/service.js';

const MINUTE = 60_000;
const ERROR = 'Binder Error: Referenced column "total" not found';
const ORDERS = { failures: [{ node: 'orders', error: ERROR }] };
const TASK = { failures: [{ node: 'load_orders', error: 'The task exited with code 1' }] };
const FIX = { outcome: 'pull_request', branch: 'midwatch/first' } as const;
const locked = (node: string) => ({
  node,
  error: `IO Error: Could not set lock on file "w.duckdb" (PID ${node.length})`,
});
const models = (length: number) => Array.from({ length }, (_, n) => `model_${n}`);

function found(node = 'orders', more: Partial<Diagnosis> = {}, others = []): Diagnosis {
  const extent = { commit: 'aaa', stale: [], covers: [node], others };
  return { ...DIAGNOSIS, symptom: { node, error: ERROR }, extent, ...more };
}

describe.each(STORES)('on %s', (store) => {
  async function start(settings = {}) {
    const site = await deployment(store, settings);
    /** Whether the Job may go on. */
    async function checkpoint(id: string, diagnosis: Diagnosis, patch_id?: string) {
      const mayGoOn = await site.report(id, { type: 'checkpoint', diagnosis, patch_id });
      await site.tick();
      return mayGoOn;
    }
    const noticeOf = async (id: string) => (await site.notices()).find(({ run_id }) => run_id === id);
    return { ...site, checkpoint, noticeOf };
  }

  it('makes one incident of an outage, from one trigger or from one for each model', async () => {
    const { send, dispatcherApi, launched, notices } = await start();
    const failures = models(100).map((node) => ({ ...locked(node), upstream: [`raw_${node}`] }));
    expect((await dispatcherApi.accept(alert({ failures }))).run_ids).toHaveLength(1);
    const pipeline_id = 'etl-other';
    for (const node of models(5))
      await send({ pipeline_id, failures: [{ node, error: `Table "${node}__dbt_tmp" is locked by 7` }] });
    expect(launched).toHaveLength(2);
    expect(await notices()).toHaveLength(2);
  });

  it('keeps failed tests, and errors about different names, apart', async () => {
    const { dispatcherApi } = await start();
    const failures = ['orders', 'users'].flatMap((node) => [
      { node: `unique_${node}`, error: 'Got 3 results, configured to fail if != 0' },
      { node, error: `Table with name ${node} does not exist` },
    ]);
    expect((await dispatcherApi.accept(alert({ failures }))).run_ids).toHaveLength(4);
  });

  it('resolves an outage only when every model that it hit has passed', async () => {
    const { send, finish, noticeOf } = await start();
    const id = await send({ failures: models(3).map(locked) });
    await finish(id, { outcome: 'retry' });
    expect(await send({ failures: [locked('model_1')], passed: ['model_0'] })).toBe(id);
    await send({ status: 'succeeded', passed: ['model_1'] });
    expect((await noticeOf(id))?.closed).toBeUndefined();
    await send({ status: 'succeeded', passed: ['model_2'] });
    expect(await noticeOf(id)).toMatchObject({ closed: 'success' });
  });

  it('is resolved only by the nodes that its run saw fail, or by the task that ran them', async () => {
    const { send, finish, noticeOf } = await start();
    const failures = ['revenue', 'orders', 'users'].map((node) => ({ node, error: ERROR }));
    const extent = {
      commit: 'aaa',
      stale: [{ name: 'revenue', kind: 'model' }],
      covers: ['orders', 'users'],
      others: [],
    };
    const id = await send({ failures, is_complete: true });
    await finish(id, found('orders', { extent }));
    const closings = [];
    for (const { node } of failures) {
      await send({ status: 'succeeded', passed: [node] });
      closings.push((await noticeOf(id))?.closed);
    }
    expect(closings).toEqual([undefined, undefined, 'success']);

    const task = await send(TASK);
    await finish(task, found());
    await send({ status: 'succeeded', passed: ['load_orders'] });
    expect(await noticeOf(task)).toMatchObject({ closed: 'success' });
  });

  it.each([
    [true, 2],
    [undefined, 1],
  ])('checks a guess that came before a run, if is_partial_build is %s', async (is_partial_build, runs) => {
    const { send, finish, launched, dispatcherApi, tick, clock } = await start();
    const { run_ids } = await dispatcherApi.accept(alert(ORDERS));
    await send();
    await finish(run_ids[0] ?? '', found('orders', { is_partial_build }));
    clock.now += 3_600_000;
    await tick();
    expect(launched).toHaveLength(runs);
  });

  it('ignores a success that began before the failure did', async () => {
    const { send, noticeOf } = await start();
    const id = await send({ ...ORDERS, invocation: { started_at: '2030-01-01T00:30:00Z' } });
    await send({ status: 'succeeded', invocation: { started_at: '2029-12-31T00:30:00Z' } });
    expect((await noticeOf(id))?.closed).toBeUndefined();
  });

  it.each([
    [['orders'], ['orders', 'orders', 'users']],
    [undefined, ['orders', 'orders']],
  ])('after a success of %j, still checks a guess', async (passed, nodes) => {
    const { send, finish, launched, dispatcherApi, tick, clock } = await start();
    await finish(await send(ORDERS), found());
    await send();
    await finish(launched[1]?.run_id ?? '', found());
    await dispatcherApi.accept(alert({ failures: [{ node: 'users', error: ERROR }] }));
    await send({ status: 'succeeded', passed });
    clock.now += 31 * MINUTE;
    await tick();
    await finish(launched[2]?.run_id ?? '', found('users'));
    const started = launched.filter(({ mode }, at) => at < 2 || mode !== 'recheck');
    expect(started.map(({ failure }) => failure.node)).toEqual(nodes);
  });

  it('tells a run which failures other incidents have reproduced', async () => {
    const { send, finish, launched } = await start();
    await finish(await send(ORDERS), found());
    await send(TASK);
    expect(launched.map(({ known_failures }) => known_failures)).toEqual([undefined, ['orders']]);
  });

  it('needs no second run for an alert that quotes the error of the first', async () => {
    const { send } = await start();
    const id = await send(ORDERS);
    expect(await send({ failures: [{ node: 'orders', error: `Task load failed: ${ERROR}` }] })).toBe(id);
  });

  it('ends a run that reproduces an open failure, and gives its alerts to that incident', async () => {
    const { send, finish, checkpoint, noticeOf, launched, dispatcherApi, stores } = await start();
    const first = await send(ORDERS);
    await finish(first, { ...found(), ...FIX });
    const second = await send(TASK);
    expect(await checkpoint(second, found())).toBe(false);

    expect(await dispatcherApi.run(second)).toMatchObject({
      report: { outcome: 'nothing_to_do', same_as: { run_id: first, branch: FIX.branch } },
    });
    expect(await noticeOf(second)).toMatchObject({ closed: 'merged' });
    expect(await send(TASK)).toBe(first);
    expect(await noticeOf(first)).toMatchObject({
      count: 3,
      updates: [{ text: expect.stringContaining('load_orders (The task exited with code 1)') }],
    });
    expect(await groupIntoCases(readHistory(stores.db, {}))).toMatchObject([
      { alerts: 3, outcome: 'pull_request' },
    ]);
    expect(launched).toHaveLength(2);
  });

  it('still gives a run to another failure that the ended run saw', async () => {
    const { send, finish, checkpoint, launched } = await start();
    await finish(await send(ORDERS), found());
    await checkpoint(await send(TASK), found('orders', {}, [{ node: 'users', error: 'No column "email"' }]));
    expect(launched.map(({ failure }) => failure.node)).toEqual(['orders', 'load_orders', 'users']);
  });

  it.each([
    ['escalate', false],
    ['pull_request', true],
  ] as const)('after %s, a run for another failure of that origin goes on: %s', async (outcome, goesOn) => {
    const { send, finish, checkpoint } = await start();
    const origin = 'raw.shops has duplicate rows';
    await finish(await send(ORDERS), { ...found('orders', { origin }), outcome });
    const second = await send(TASK);
    expect(await checkpoint(second, found('users'))).toBe(true);
    expect(await checkpoint(second, found('users', { origin }))).toBe(goesOn);
  });

  it('lets one of two simultaneous runs go on', async () => {
    const { send, report } = await start({ limits: { runs_per_pipeline: 2 } });
    const ids = [await send(ORDERS), await send(TASK)];
    const answers = await Promise.all(
      ids.map(async (id) => report(id, { type: 'checkpoint', diagnosis: found() })),
    );
    expect(answers.filter(Boolean)).toHaveLength(1);
  });

  it("keeps another pipeline's incident open, and runs it again once the first has closed", async () => {
    const { send, finish, checkpoint, noticeOf, clock } = await start();
    const hourly = { ...ORDERS, pipeline_id: 'etl-hourly' };
    await finish(await send(ORDERS), found());
    const second = await send(hourly);
    expect(await checkpoint(second, found())).toBe(false);
    expect((await noticeOf(second))?.closed).toBeUndefined();
    clock.now += 31 * MINUTE;
    expect(await send(hourly)).toBe(second);

    await send({ status: 'succeeded' });
    const third = await send(hourly);
    expect(third).not.toBe(second);
    expect(await checkpoint(third, found())).toBe(true);
  });

  it('does not join a failure on another target', async () => {
    const { send, finish, checkpoint } = await start();
    await finish(await send({ ...ORDERS, invocation: { target: 'prod' } }), found());
    expect(await checkpoint(await send({ ...TASK, invocation: { target: 'staging' } }), found())).toBe(true);
  });

  it('lets one run publish a patch, for as long as it is open', async () => {
    const { send, finish, checkpoint } = await start();
    const [first, second, third] = [
      await send(ORDERS),
      await send({ pipeline_id: 'etl-2' }),
      await send({ pipeline_id: 'etl-3' }),
    ];
    expect(await checkpoint(first, DIAGNOSIS, 'patch')).toBe(true);
    expect(await checkpoint(first, DIAGNOSIS, 'patch')).toBe(true);
    expect(await checkpoint(second, DIAGNOSIS, 'patch')).toBe(false);
    expect(await checkpoint(third, DIAGNOSIS, 'another patch')).toBe(true);
    await finish(first, FIX);
    expect(await checkpoint(await send(TASK), DIAGNOSIS, 'patch')).toBe(false);

    await send({ status: 'succeeded' });
    expect(await checkpoint(await send(ORDERS), DIAGNOSIS, 'patch')).toBe(true);
  });

  it('finds and closes an old incident among many, even one that an older midwatch stored', async () => {
    const { send, dispatcherApi, stores, noticeOf, clock } = await start();
    const id = await send(ORDERS);
    await stores.db.deleteFrom('incident_keys').execute();
    await runHousekeeping(stores);
    clock.now += MINUTE;
    const failures = models(60).map((node) => ({ node, error: `No column ${node}_id` }));
    expect((await dispatcherApi.accept(alert({ failures }))).run_ids).toHaveLength(60);
    expect((await dispatcherApi.accept(alert(ORDERS))).run_ids).toEqual([id]);
    await dispatcherApi.accept(alert({ failures }));
    await dispatcherApi.accept(alert({ status: 'succeeded', passed: ['orders'] }));
    expect(await noticeOf(id)).toMatchObject({ closed: 'success' });
  });
});
