import { describe, expect, it } from 'vitest';
import { toPipelineInvocation } from '../../../orchestrator/incidents/invocation.js';
import { dbt } from '../../../orchestrator/triggers/dbt.js';
import { alert, deployment } from '../../support/service.js';

const failed = (name: string) => ({
  unique_id: `model.shop.${name}`,
  status: 'error',
  message: `no ${name}`,
});
const [ORDERS, USERS] = [failed('orders'), failed('users')];
const found = (...others: string[]) => ({
  symptom: { node: 'orders', error: ORDERS.message },
  extent: {
    commit: 'aaa',
    stale: [],
    covers: ['orders'],
    others: others.map((node) => ({ node, error: `no ${node}` })),
  },
});

async function read(body: object | string) {
  const text =
    typeof body === 'string'
      ? body
      : JSON.stringify({ args: { which: 'build' }, results: [ORDERS], ...body });
  const [reading] = await dbt.read(text, { env: {}, log: () => {} });
  return { ...reading, pipeline_id: 'etl-shop' };
}

describe("a run is given all of dbt's failures", () => {
  it('for each incident of one result', async () => {
    const { dispatcherApi } = await deployment('SQLite');
    const { run_ids } = await dispatcherApi.accept(alert(await read({ results: [ORDERS, USERS] })));
    const runs = await Promise.all(run_ids.map((id) => dispatcherApi.run(id)));
    const nodes = [ORDERS.unique_id, USERS.unique_id];
    expect(runs.map((run) => run?.request.failure)).toMatchObject(nodes.map((node) => ({ node, nodes })));
  });

  const node_info = { unique_id: ORDERS.unique_id, node_status: 'error' };
  const log = JSON.stringify({ info: { name: 'LogModelResult', invocation_id: 'a' }, data: { node_info } });
  it.each([
    ['--fail-fast', { args: { which: 'build', fail_fast: true } }],
    ['-x, from an older report', { args: { which: 'build', invocation_command: 'dbt build -x' } }],
    ['a command that builds nothing', { args: { which: 'compile' } }],
    ['an error outside any node', { error: 'The connection was lost.' }],
    ['a failed hook', { results: [ORDERS, { unique_id: 'operation.shop.start', status: 'error' }] }],
    ['an unknown status', { results: [ORDERS, { ...USERS, status: 'cancelled' }] }],
    ['too many to store', { results: Array.from({ length: 101 }, (_, n) => failed(`m${n}`)) }],
    ['a log', log],
  ])('but not after %s', async (_, body) => {
    const { send, launched } = await deployment('SQLite');
    await send(await read(body));
    expect(launched[0]?.failure).toMatchObject({ node: expect.stringMatching(/^model\.shop\./) });
    expect(launched[0]?.failure.nodes).toBeUndefined();
  });
});

it('rechecks everything for a later alert, even one that came before the run started', async () => {
  const { dispatcherApi, tick, finish, launched } = await deployment('SQLite');
  await dispatcherApi.accept(alert(await read({})));
  await dispatcherApi.accept(alert());
  await tick();
  await finish(launched[0]?.run_id ?? '', found());
  await finish(launched[1]?.run_id ?? '', found('users'));
  expect(launched.map(({ mode, failure }) => [mode, failure.node, failure.nodes])).toEqual([
    [undefined, ORDERS.unique_id, [ORDERS.unique_id]],
    ['recheck', 'orders', undefined],
    [undefined, 'users', undefined],
  ]);
});

it('needs no recheck for a guess from the same result, nor for a repeat', async () => {
  const { send, finish, launched } = await deployment('SQLite');
  const result = await read({
    results: [ORDERS, USERS],
    parent_map: { [USERS.unique_id]: [ORDERS.unique_id] },
  });
  await finish(await send(result), found());
  await send(result);
  expect(launched).toHaveLength(1);
});

it('rechecks for an alert that joined an incident whose run was then dropped', async () => {
  const { send, finish, launched, clock, tick } = await deployment('SQLite');
  const first = await send(await read({}));
  clock.now += 1000;
  await send(await read({ results: [USERS] }));
  await send();
  const { symptom, extent } = found();
  await finish(first, { symptom, extent: { ...extent, covers: ['orders', 'users'] } });
  await tick();
  expect(launched.map(({ mode }) => mode)).toEqual([undefined, 'recheck']);
});

it("does not hand an earlier run's list to the next of a chain", async () => {
  const { config } = await deployment('SQLite');
  const invocation = { target: 'prod', nodes: [ORDERS.unique_id] };
  const { request } = await toPipelineInvocation(config, {}, alert({ invocation }));
  expect(request.failure).toEqual({ target: 'prod' });
});

it.each([
  [{ select: ['state:modified+'] }, 'selection used state:modified+, which this run left out'],
  [{ selector: 'changed' }, 'the selector "changed", which this run did not'],
])('says that it does not repeat %j', async (selection, caveat) => {
  const { send, launched } = await deployment('SQLite');
  await send(await read({ args: { which: 'build', ...selection } }));
  expect(launched).toMatchObject([
    { failure: { nodes: [ORDERS.unique_id] }, caveats: [expect.stringContaining(caveat)] },
  ]);
});
