import { afterAll, beforeAll, expect, it } from 'vitest';
import type { Job } from '../../../agent-image/job.js';
import { snowflakeCatalog } from '../../../agent-image/warehouses/snowflake/catalog/catalog.js';
import { literal } from '../../../lib/warehouses/snowflake/names.js';
import { Session } from '../../../lib/warehouses/snowflake/session.js';
import { grantRepairAccess, type Snowflake, startSnowflake } from '../../support/snowflake.js';
import { checkOn } from '../../support/snowflake-check.js';
import { node } from '../catalogs/project.js';

const SECRET = 'ada@example.com';
const ORDERS = { database: 'SHOP', schema: 'MARTS', name: 'ORDERS' };
const files = (columns: string) => ({
  'orders.sql': `create or replace table orders as select ${columns} from raw.orders`,
});
const BASE = files('id, email, amount, note');

let server: Snowflake;
let key: string;
beforeAll(async () => {
  server = await startSnowflake();
  await server.admin('create database shop');
  key = await grantRepairAccess(server, ['SHOP']);
  await server.admin([
    'grant database role snowflake.object_viewer to role midwatch_repair',
    'create schema shop.raw',
    `create table orders as select * from (values (1, '${SECRET}', 10, 'a'), (2, 'b', 20, 'b')) as t (id, email, amount, note)`,
    'create schema shop.marts',
    BASE['orders.sql'],
    'create schema shop.bi',
    'create view revenue as select id, amount from marts.orders',
    'create view total as select sum(amount) as amount from revenue',
  ]);
});
afterAll(() => server.close());

const object = (objectName: string, columns: string[], objectDomain = 'Table') => ({
  objectName,
  objectDomain,
  columns: columns.map((columnName) => ({ columnName })),
});
function ran(id: string, user: string, sql: string, columns: string[], rest = {}) {
  const read = [object('SHOP.MARTS.ORDERS', columns)];
  return {
    query_id: id,
    user_name: user,
    role_name: 'ANALYST',
    query_type: 'SELECT',
    query_text: sql,
    query_parameterized_hash: id,
    database_name: 'SHOP',
    schema_name: 'MARTS',
    direct_objects_accessed: read,
    base_objects_accessed: read,
    ...rest,
  };
}
const record = (history: object[], edition = 'enterprise') =>
  server.admin([`set mock history = ${literal(JSON.stringify(history))}`, `set mock edition = ${edition}`]);

async function searchReaders(table = ORDERS, role = 'MIDWATCH_REPAIR') {
  const login = {
    ...server.adminLogin,
    user: 'MIDWATCH_REPAIR',
    role,
    warehouse: 'MIDWATCH',
    privateKey: key,
  };
  const session = await Session.open(login);
  const job = { spec: { pipeline: {} }, signal: new AbortController().signal } as Job;
  const project = [node('model', 'orders', { relation: ORDERS }), node('test', 'test.shop.unique_id')];
  const { readers, unknown } = await snowflakeCatalog(session, job).findReaders([table], project);
  await session.close();
  return { users: readers.filter(({ kind }) => kind === 'user'), unknown: unknown.join('\n') };
}

it("judges outside readers by their columns, replays their queries, and shows no query's text", async () => {
  const spend = `select sum(iff(email = '${SECRET}', amount, 0)) from orders`;
  const filling = (table: string) => ({ query_type: 'INSERT', objects_modified: [object(table, [])] });
  await record([
    ran('q-spend', 'LOOKER', spend, ['EMAIL', 'AMOUNT']),
    ran('q-older', 'LOOKER', spend, ['EMAIL', 'AMOUNT'], {
      query_parameterized_hash: 'q-spend',
      days_ago: 2,
    }),
    ran('q-note', 'GRACE', `select note from marts.orders where email = '${SECRET}'`, ['NOTE', 'EMAIL'], {
      schema_name: 'RAW',
    }),
    ran('q-ids', 'ALAN', 'select id from orders', ['ID']),
    ran('q-total', 'BOARD', 'select amount from total', ['AMOUNT'], {
      schema_name: 'BI',
      direct_objects_accessed: [object('SHOP.BI.TOTAL', ['AMOUNT'], 'View')],
    }),
    ran(
      'q-export',
      'ETL',
      'insert into bi.export select amount from orders',
      ['AMOUNT'],
      filling('SHOP.BI.EXPORT'),
    ),
    ran('q-build', 'ETL', 'insert into orders select * from orders', ['NOTE'], filling('SHOP.MARTS.ORDERS')),
    ran('q-ours', 'MIDWATCH_REPAIR', 'select note from orders', ['NOTE'], {
      query_tag: '{"app":"midwatch"}',
    }),
    ran('q-ancient', 'GONE', 'select note from orders', ['NOTE'], { days_ago: 31 }),
  ]);
  const proof = await checkOn(server, key, 'shop.marts', BASE, files('id, email, amount * 2 as amount'));
  const impacts = proof.consumers?.map(({ name, kind, impact }) => `${name} ${kind} ${impact}`);
  expect(impacts?.toSorted()).toEqual([
    'ALAN user safe',
    'BOARD user distorted',
    'GRACE user broken',
    'LOOKER user distorted',
    'SHOP.BI.EXPORT table distorted',
    'SHOP.BI.REVENUE view distorted',
    'SHOP.BI.TOTAL view distorted',
  ]);
  expect(proof.consumers?.find(({ name }) => name === 'GRACE')).toMatchObject({
    evidence: 'derived',
    reason: 'It reads orders.note, which the table loses. Its observed query q-note no longer runs.',
    owners: ['role ANALYST'],
  });
  expect(Object.fromEntries(proof.replay?.map(({ query, outcome }) => [query, outcome]) ?? [])).toEqual({
    'q-spend': 'changed',
    'q-note': 'broken',
    'q-ids': 'same',
    'q-total': 'changed',
    'all of SHOP.BI.REVENUE': 'changed',
    'all of SHOP.BI.TOTAL': 'changed',
  });
  expect(proof.findings.filter(({ rule }) => rule === 'broken-consumer')).toHaveLength(1);
  expect(proof.unchecked.join()).toContain('30 days');
  expect(proof.output.toLowerCase()).not.toContain(SECRET);
});

it("replays only plain SELECTs, and leaves out the project's own tests", async () => {
  await record([
    ran('q-bound', 'APP', 'select id from orders where id = ?', ['ID']),
    ran('q-two', 'APP', 'select id from orders; delete from orders', ['ID']),
    ran('q-call', 'APP', 'select notify(id) from orders', ['ID'], {
      base_objects_accessed: [object('SHOP.BI.NOTIFY', [], 'FUNCTION')],
    }),
    ran('q-test', 'DBT', 'select id from orders /* {"app": "dbt", "node_id": "test.shop.unique_id"} */', [
      'ID',
    ]),
  ]);
  const { users, unknown } = await searchReaders();
  expect(users).toMatchObject([{ name: 'APP', queries: [] }]);
  expect(unknown).toContain('A replay of 3 observed queries');
});

it('reports what was truncated', async () => {
  await record([
    ran('q-wide', 'WIDE', 'select * from orders', ['TRUNCATED'], { days_ago: 0.5 }),
    ran('q-huge', 'HUGE', 'select 1', [], {
      days_ago: 0.5,
      direct_objects_accessed: [object('TRUNCATED', [])],
      base_objects_accessed: [],
    }),
    ...Array.from({ length: 1000 }, (_, at) => ran(`q${at}`, 'BUSY', 'select id from orders', ['ID'])),
  ]);
  const { users, unknown } = await searchReaders();
  expect(users.find(({ name }) => name === 'WIDE')?.reads).toEqual([{ table: ORDERS, columns: undefined }]);
  expect(unknown).toContain('only 1,000 rows of ACCESS_HISTORY');
  expect(unknown).toContain('truncated their record');
});

it('falls back on the text of queries on Standard Edition, and says so', async () => {
  await record(
    [
      ran('q-marts', 'GRACE', 'select id from orders', []),
      ran('q-raw', 'ALAN', 'select id from orders', [], { schema_name: 'RAW' }),
    ],
    'standard',
  );
  const { users, unknown } = await searchReaders();
  expect(users).toMatchObject([{ name: 'GRACE', reads: [{ table: ORDERS }], queries: [{ id: 'q-marts' }] }]);
  expect(unknown).toMatch(/ACCESS_HISTORY is unavailable \(error 002003\).*Enterprise/);
});

it('does not mistake an empty or forbidden history view for a table that nobody reads', async () => {
  await record([]);
  expect((await searchReaders()).unknown).toContain('ACCESS_HISTORY is unavailable (it is empty)');
  await record([ran('q', 'GRACE', 'select id from orders', ['ID'])]);
  expect((await searchReaders({ ...ORDERS, name: "it's \\ odd?" })).unknown).not.toContain('is unavailable');
  await server.admin('grant usage on warehouse midwatch to role public');
  const { unknown } = await searchReaders(ORDERS, 'PUBLIC');
  expect(unknown.match(/\w+(?= is unavailable)/g)).toEqual([
    'OBJECT_DEPENDENCIES',
    'ACCESS_HISTORY',
    'QUERY_HISTORY',
  ]);
});
