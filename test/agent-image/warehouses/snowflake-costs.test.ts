import { afterAll, beforeAll, expect, it } from 'vitest';
import { snowflakeCosts } from '../../../agent-image/warehouses/snowflake/costs.js';
import { literal } from '../../../lib/warehouses/snowflake/names.js';
import { Session } from '../../../lib/warehouses/snowflake/session.js';
import { grantRepairAccess, type Snowflake, startSnowflake } from '../../support/snowflake.js';
import { node } from '../catalogs/project.js';

const model = (id: string, name: string, rest = {}) =>
  node('model', name, { id, relation: { database: 'SHOP', schema: 'MARTS', name }, ...rest });
const MODELS = [
  model('model.shop.orders', 'ORDERS'),
  model('model.shop.wide', 'WIDE', { materialization: 'view' }),
  model('load.sql#LOAD', 'LOADED', { task: 'SHOP.MARTS.LOAD' }),
  model('live.sql#LIVE', 'LIVE', { task: 'SHOP.MARTS.LIVE' }),
  model('plain.sql', 'PLAIN'),
];
const table = (name: string) => [{ objectName: name.includes('.') ? name : `SHOP.MARTS.${name}` }];
const dbt = (id: string) => ({ query_text: `select 1 /* {"app": "dbt", "node_id": "${id}"} */` });
const build = { ...dbt('model.shop.orders'), session_id: 1, objects_modified: table('ORDERS') };
const read = { direct_objects_accessed: table('ORDERS'), base_objects_accessed: table('ORDERS') };
const hour = { execution_time: 3_600_000, warehouse_size: 'Medium' };
const HISTORY = [
  {
    ...build,
    credits_attributed_compute: 2,
    bytes_scanned: 500,
    partitions_scanned: 9,
    partitions_total: 10,
  },
  { ...build, credits_attributed_compute: 1, objects_modified: table('ORDERS__DBT_TMP') },
  { ...build, credits_attributed_compute: 3, session_id: 2, bytes_spilled_to_remote_storage: 7 },
  { ...build, credits_attributed_compute: 50, objects_modified: table('DEV.ADA.ORDERS') },
  { ...build, credits_attributed_compute: 50, days_ago: 31 },
  { ...build, ...read, credits_attributed_compute: 50, query_tag: '{"app":"midwatch"}' },
  { query_id: 'call', query_type: 'CALL', task: 'SHOP.MARTS.LOAD', ...hour },
  { root_query_id: 'call', credits_attributed_compute: 5, ...read, objects_modified: table('LOADED') },
  { dynamic_table: 'SHOP.MARTS.LIVE', credits_attributed_compute: 8 },
  { objects_modified: table('PLAIN'), ...hour },
  { ...read, ...dbt('test.shop.unique_orders_id.1') },
  { ...read, ...dbt('model.finance.ledger') },
  { ...read, query_text: 'select * from orders' },
].map((row, at) => ({ query_id: `q${at}`, ...row }));

let server: Snowflake;
let privateKey: string;
beforeAll(async () => {
  server = await startSnowflake();
  await server.admin('create database shop');
  privateKey = await grantRepairAccess(server, ['SHOP']);
  await server.admin([
    'create schema shop.marts',
    'create table orders as select * from (values (1), (2)) as t (id)',
    `set mock history = ${literal(JSON.stringify(HISTORY))}`,
  ]);
});
afterAll(() => server.close());

async function costsAfter(...statements: string[]) {
  await server.admin(statements);
  const user = 'MIDWATCH_REPAIR';
  const session = await Session.open({
    ...server.adminLogin,
    user,
    role: user,
    warehouse: 'MIDWATCH',
    privateKey,
  });
  const { costs, rows, outsideReads, unknown } = await snowflakeCosts({ session }, MODELS);
  await session.close();
  const reads = Object.fromEntries(outsideReads);
  return { costs: Object.fromEntries(costs), rows: Object.fromEntries(rows), reads, unknown };
}

it("charges production's queries to models, tasks and dynamic tables, and counts outside readers", async () => {
  const { costs, ...rest } = await costsAfter(
    'grant database role snowflake.usage_viewer to role midwatch_repair',
  );
  expect(rest).toEqual({
    unknown: [],
    rows: { 'model.shop.orders': 2 },
    reads: { 'model.shop.orders': 2, 'load.sql#LOAD': 0, 'live.sql#LIVE': 0, 'plain.sql': 0 },
  });
  expect(costs).toMatchObject({
    'model.shop.orders': { credits: 6, runs: 2, is_estimate: false, bytes_scanned: 500, bytes_spilled: 7 },
    'load.sql#LOAD': { credits: 5, runs: 1, is_estimate: false },
    'live.sql#LIVE': { credits: 8, runs: 1 },
    'plain.sql': { credits: 4, is_estimate: true },
  });
  expect(costs).not.toHaveProperty(['model.shop.wide']);
});

it('names each view that it cannot read, and uses the rest', async () => {
  const { costs, reads, unknown } = await costsAfter(
    'revoke database role snowflake.usage_viewer from role midwatch_repair',
    'set mock edition = standard',
  );
  expect(unknown.map((sentence) => sentence.split(' ')[0])).toEqual(
    ['TASK_HISTORY', 'DYNAMIC_TABLE_REFRESH_HISTORY', 'ACCESS_HISTORY'].map(
      (view) => `ACCOUNT_USAGE.${view}`,
    ),
  );
  expect(reads).toEqual({});
  expect(costs).toEqual({ 'model.shop.orders': expect.objectContaining({ credits: 56 }) });

  const blind = await costsAfter(
    'revoke database role snowflake.governance_viewer from role midwatch_repair',
  );
  expect(blind).toMatchObject({
    rows: { 'model.shop.orders': 2 },
    unknown: [expect.stringContaining('no cost is known')],
  });
});
