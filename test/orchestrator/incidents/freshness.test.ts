import { utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import type { Trigger } from '../../../orchestrator/incidents/trigger.js';
import { dbt } from '../../../orchestrator/triggers/dbt.js';
import { midwatch } from '../../support/cli.js';
import { startApi } from '../../support/http.js';
import { dbtProject } from '../../support/projects.js';
import { tempDir } from '../../support/repo.js';
import { alert, deployment } from '../../support/service.js';

const checked = (table: string, status: string) => ({
  unique_id: `source.shop.${table}`,
  status,
  max_loaded_at: '2029-12-30T04:00:00+00:00',
});
const ORDERS = { unique_id: 'model.shop.orders', status: 'success' };
const BUILD = { args: { which: 'build' }, results: [ORDERS] };

async function read(body: object): Promise<Partial<Trigger>> {
  const [reading] = await dbt.read(JSON.stringify(body), { env: {}, log: () => {} });
  return { ...reading, source: 'dbt', pipeline_id: 'etl-shop' };
}

it('opens an incident for each source, with its own stale tables', async () => {
  const { dispatcherApi } = await deployment('SQLite');
  const results = ['till.sales', 'till.refunds', 'crm.people'].map((table) => checked(table, 'error'));
  const { run_ids } = await dispatcherApi.accept(alert(await read({ results })));
  const runs = await Promise.all(run_ids.map((id) => dispatcherApi.run(id)));
  expect(runs.map((run) => run?.request.failure)).toMatchObject([
    {
      node: 'source.shop.till.sales',
      error: expect.stringContaining('2029-12-30'),
      sources: ['source.shop.till.sales', 'source.shop.till.refunds'],
    },
    { node: 'source.shop.crm.people', sources: ['source.shop.crm.people'] },
  ]);
});

it('closes a freshness incident when the check passes, and not when a build does', async () => {
  const { send, finish, notices } = await deployment('SQLite');
  await finish(await send(await read({ results: [checked('till.sales', 'error')] })));
  await send(await read(BUILD));
  await send({ source: 'dbt-cloud', status: 'succeeded', failures: [] });
  await send(await read({ results: [checked('crm.people', 'pass')] }));
  expect((await notices()).map(({ closed }) => closed)).toEqual([undefined]);
  await send(await read({ results: [checked('till.sales', 'pass')] }));
  expect(await notices()).toMatchObject([{ closed: 'success' }]);
});

it('keeps a failed build apart from a stale source, and open when the check passes', async () => {
  const { send, notices } = await deployment('SQLite');
  const stale = await send(await read({ results: [checked('till.sales', 'error')] }));
  const parent_map = { [ORDERS.unique_id]: ['source.shop.till.sales'] };
  const results = [{ ...ORDERS, status: 'error', message: 'no total' }];
  const broken = await send(await read({ ...BUILD, results, parent_map }));
  await send(await read({ results: [checked('till.sales', 'pass')] }));
  const closings = Object.fromEntries((await notices()).map(({ run_id, closed }) => [run_id, closed]));
  expect(closings).toEqual({ [stale]: 'success', [broken]: undefined });
  expect(broken).not.toBe(stale);
});

it.each([
  ['just before the build', 1, 'failed', ['source.shop.till.sales']],
  ['two days before it', 48, 'succeeded', []],
])('midwatch report, with a failed check %s', async (_, hours, status, failures) => {
  const api = await startApi();
  const cwd = tempDir({
    ...dbtProject(),
    'target/run_results.json': JSON.stringify(BUILD),
    'target/sources.json': JSON.stringify({ results: [checked('till.sales', 'error')] }),
  });
  const at = new Date(Date.now() - hours * 3_600_000);
  utimesSync(join(cwd, 'target/sources.json'), at, at);
  const { json } = await midwatch(['report', 'target', '--exit-code', '0', '--json'], { cwd, env: api.env });
  expect(json()).toMatchObject({ status, failures });
  expect(api.dispatcherApi.triggers).toHaveLength(failures.length + 1);
});
