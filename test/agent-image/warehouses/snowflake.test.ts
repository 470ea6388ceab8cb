import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { dropExpiredSandboxes, sandboxPrefix } from '../../../lib/warehouses/snowflake/sandboxes.js';
import { Session } from '../../../lib/warehouses/snowflake/session.js';
import { mocked } from '../../support/engines.js';

let engine: Awaited<ReturnType<typeof mocked>>;
beforeAll(async () => {
  engine = await mocked();
});
afterAll(() => engine.close());

async function open(...args: Parameters<typeof engine.open>) {
  const { warehouse, production } = await engine.open(...args);
  onTestFinished(() => warehouse.close());
  const rows = async (sql: string) => (await warehouse.query(sql)).rows;
  const spots = () =>
    warehouse.blindSpots().map(({ what }) => what.replaceAll(`${warehouse.home.schema}.`, ''));
  return { warehouse, production, rows, spots, schema: `SHOP.${warehouse.home.schema}` };
}
const sandboxes = async () =>
  (await engine.server.admin("show terse schemas like 'RUN%' in database midwatch_sandbox")).map(
    (row) => row[1],
  );

it('clones only what is named, tags every statement, tries no write elsewhere, and drops it all', async () => {
  const { warehouse, schema } = await open([
    'create table a (x int)',
    'create table b (x int)',
    'create table unused (x int)',
  ]);
  const from = (await engine.server.statements()).length;
  await warehouse.run(`use role accountadmin; use database shop; insert into ${schema}.a select * from ${schema}.b;
    grant select on ${schema}.a to role public; alter table ${schema}.a swap with ${schema}.b; drop table identifier('${schema}.b')`);
  await expect(warehouse.run(`call ${schema}.load()`)).rejects.toThrow("with its owner's rights");
  await expect(warehouse.run('drop table midwatch_sandbox.other.t')).rejects.toThrow('Permission Error');
  expect(await sandboxes()).not.toEqual([]);
  await warehouse.close();

  const log = (await engine.server.statements()).slice(from).filter(({ user }) => user === 'MIDWATCH_REPAIR');
  expect(log.filter(({ sql }) => /unused/i.test(sql))).toEqual([]);
  expect(log.filter(({ sql }) => / clone "SHOP"/.test(sql))).toHaveLength(2);
  expect(
    log.flatMap(({ attempted }) => attempted).filter((name) => !name.startsWith('MIDWATCH_SANDBOX.')),
  ).toEqual([]);
  expect(log.every(({ query_tag }) => JSON.parse(query_tag).app === 'midwatch')).toBe(true);
  expect(await sandboxes()).toEqual([]);
});

it('builds on the inputs that it first saw, even if production changes', async () => {
  const { warehouse, production, rows } = await open(['create table t as select 1 as x']);
  expect(await rows('select x from t')).toEqual([['1']]);
  await production('update t set x = 2');
  await warehouse.reset();
  expect(await rows('select x from t')).toEqual([['1']]);
});

it('sweeps the schemas of runs that have expired, and no other', async () => {
  const [dead, alive] = [sandboxPrefix(Date.now() - 3_600_000), sandboxPrefix(Date.now())].map(
    (prefix) => `${prefix}1`,
  );
  const session = await Session.open(engine.server.adminLogin);
  onTestFinished(() => session.close());
  for (const name of [dead, alive, 'RUNBOOKS'])
    await session.execute(`create schema midwatch_sandbox.${name}`);
  expect(await dropExpiredSandboxes(session, 'MIDWATCH_SANDBOX', Date.now())).toEqual([dead]);
  expect(new Set(await sandboxes())).toEqual(new Set([alive, 'RUNBOOKS']));
});

it('keeps a mask that a clone would lose, and reports what policies hide', async () => {
  const { warehouse, production, rows, spots, schema } = await open([
    "create table people as select 1 as id, 'ada@example.com' as email",
    "create masking policy stars as (v varchar) returns varchar -> '***'",
    'create tag private',
    'alter tag private set masking policy stars',
    'create row access policy none as (v int) returns boolean -> false',
    'create table secrets as select 1 as id',
    'alter table secrets add row access policy none on (id)',
  ]);
  await production(`alter schema ${schema} set tag private = 'yes'`);
  await warehouse.run('update people set id = 2');
  expect(await rows('select email, (select count(*) from secrets) from people')).toEqual([['***', '0']]);
  expect(spots()).toEqual(
    expect.arrayContaining([
      'The values that a masking policy may hide in PEOPLE.EMAIL',
      'The rows that a row access policy hides in SECRETS',
    ]),
  );
});

it('never consumes a stream, and reports its rows as not checked', async () => {
  const { warehouse, production, rows, spots } = await open([
    'create table t (x int)',
    'create table copied (x int)',
    'create stream changes on table t',
    'insert into t values (1)',
  ]);
  await warehouse.run("insert into copied select x from changes where metadata$action = 'INSERT'");
  expect(await rows('select count(*) from copied')).toEqual([['0']]);
  expect(await production('select x from changes')).toEqual([['1']]);
  expect(spots()).toEqual(['The unconsumed rows of the stream CHANGES, which is empty in the sandbox']);
});

it('shows tables as they were before the failed run, where Time Travel can', async () => {
  const { warehouse, production, rows } = await open(
    ['create table merged as select 1 as x', 'create table replaced as select 1 as x'],
    () => new Promise((resolve) => setTimeout(() => resolve(new Date().toISOString()), 20)),
  );
  await production('update merged set x = 2');
  await production('create or replace table replaced as select 2 as x');
  const earlier = await warehouse.tables('earlier');
  expect(earlier.map(({ name }) => name)).toEqual(['MERGED']);
  expect(
    await rows(
      `select x, (select x from merged) from ${warehouse.sqlName('earlier', { ...warehouse.home, name: 'merged' })}`,
    ),
  ).toEqual([['1', '2']]);
});

it("stops a slow query, and names production's tables in its errors", async () => {
  const digits = `create table d as select * from (values ${Array.from({ length: 100 }, (_, n) => `(${n})`).join()}) as t (n)`;
  const { warehouse, schema } = await open([digits, 'create table gone (x int)']);
  const slow = 'select sum(hash(a.n, b.n, c.n, e.n, f.n, g.n)) from d a, d b, d c, d e, d f, d g';
  await expect(warehouse.query(slow, { seconds: 1 })).rejects.toThrow('ran for over 1 seconds');
  await expect(warehouse.run('drop table gone; select * from gone')).rejects.toThrow(
    `'${schema}.GONE' does not exist`,
  );
});
