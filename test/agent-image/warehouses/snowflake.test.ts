import { expect, it, onTestFinished } from 'vitest';
import { dropExpiredSandboxes, sandboxPrefix } from '../../../lib/warehouses/snowflake/sandboxes.js';
import { Session } from '../../../lib/warehouses/snowflake/session.js';
import { useSnowflakeSandbox } from '../../support/snowflake-sandbox.js';

const { open, server } = useSnowflakeSandbox();
const sandboxes = async () =>
  (await server().admin("show terse schemas like 'RUN%' in database midwatch_sandbox")).map((row) => row[1]);

it('clones only what is named, tags every statement, tries no write elsewhere, and drops it all', async () => {
  const { warehouse, schema } = await open([
    'create table a (x int)',
    'create table b (x int)',
    'create table unused (x int)',
  ]);
  const from = (await server().statements()).length;
  await warehouse.run(`use role accountadmin; use database shop; insert into ${schema}.a select * from ${schema}.b;
    grant select on ${schema}.a to role public; alter table ${schema}.a swap with ${schema}.b; drop table identifier('${schema}.b')`);
  await expect(warehouse.run(`call ${schema}.load()`)).rejects.toThrow("with its owner's rights");
  await expect(warehouse.run('drop table midwatch_sandbox.other.t')).rejects.toThrow('Permission Error');
  expect(await sandboxes()).not.toEqual([]);
  await warehouse.close();

  const log = (await server().statements()).slice(from).filter(({ user }) => user === 'MIDWATCH_REPAIR');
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
  const session = await Session.open(server().adminLogin);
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

it('reads a view from production when the role cannot use what is under it', async () => {
  await server().admin([
    'create database vault',
    'create table vault.public.users as select 1 as id',
    "create function vault.public.coded(x int) returns int as 'x + 6'",
  ]);
  const { warehouse, production, rows, spots } = await open([
    'create table t as select 1 as id',
    'create table listed as select 5 as id',
    'revoke select on table listed from role midwatch_repair',
    'grant references on table listed to role midwatch_repair',
    'create view users_v as select id from vault.public.users',
    'create view coded_v as select vault.public.coded(id) as id from t',
    'create view listed_v as select id from listed',
    'create view joined as select u.id + t.id as n from users_v as u, t',
    'create table gone (id int)',
    'create view broken as select id from gone',
  ]);
  await production('drop table gone');
  await warehouse.run('update t set id = 10');
  expect(await rows('select n, c.id, l.id from joined, coded_v as c, listed_v as l')).toEqual([
    ['11', '7', '5'],
  ]);
  await expect(rows('select * from broken')).rejects.toThrow("GONE' does not exist");
  expect(spots().filter((spot) => spot.includes('view'))).toEqual(
    ['USERS_V', 'CODED_V', 'LISTED_V'].map(
      (name) => `The inputs of the view ${name}, which is read from production`,
    ),
  );
  // What a build drops is not made up for.
  await warehouse.keep('base');
  await warehouse.run('drop table t');
  await expect(rows('select * from joined')).rejects.toThrow("T' does not exist");
});

it('runs the valid statements whose options a transient table or a plain view would refuse', async () => {
  const { warehouse, rows } = await open([
    'create table o as select 1 as id, \'2026-03-04\'::date as at_day, parse_json(\'{"from": "a"}\') as v',
  ]);
  await warehouse.run(`create table kept data_retention_time_in_days = 30 as select date_part(year from o.at_day) as y from o;
    create table ruled (id int with projection policy p) with aggregation policy a entity key (id) with contact (steward = c);
    alter table ruled add column note text with masking policy m;
    create dynamic table d target_lag = '1 hour' warehouse = w execute as user svc as select o.v:from::string as a, o.id from o;
    create materialized view m cluster by (id) as select id from d`);
  expect(await rows('select y, a, m.id from kept, d, m')).toEqual([['2026', 'a', '1']]);
});

it('clones a table with a long retention, and copies no large table that it cannot clone', async () => {
  const { rows, production } = await open([
    'create table kept data_retention_time_in_days = 30 as select 1 as x',
    'create iceberg table small as select 2 as x',
    'create iceberg table large as select 3 as x',
  ]);
  for (const name of ['kept', 'large']) await production(`standin resize ${name} 50000000000`);
  expect(await rows('select kept.x, small.x from kept, small')).toEqual([['1', '2']]);
  await expect(rows('select x from large')).rejects.toThrow(
    /Permission Error: .*LARGE cannot be cloned.*20 GB/,
  );
});

it("reads production's history for AT and BEFORE, since a clone has none", async () => {
  const { warehouse, production, rows, spots } = await open(['create table t as select 1 as x']);
  const [[time] = []] = await production('select date_part(epoch_millisecond, current_timestamp())');
  await production('update t set x = 2');
  const past = `t at(timestamp => to_timestamp_ltz(${time}, 3))`;
  await warehouse.run(`create view was as select x from ${past}`);
  expect(await rows(`select old.x, was.x, t.x from ${past} as old, was, t`)).toEqual([['1', '1', '2']]);
  const history = () => spots().filter((spot) => spot.includes('history'));
  expect(history()).toEqual([]);
  await warehouse.run('delete from t');
  expect(history()).toEqual(['The history of T, which AT and BEFORE read from production']);
});

it('reports aggregation, projection and join policies, and the keys of a hybrid table', async () => {
  const { warehouse, rows, spots } = await open([
    'create table t as select 1 as x',
    'create hybrid table h (id int primary key)',
    ...['aggregation', 'projection', 'join'].map((kind) => `create ${kind} policy p as () returns c -> c()`),
    'alter table t set aggregation policy p',
    'alter table t set join policy p',
    'alter table t modify column x set projection policy p',
  ]);
  await rows('select count(*) from t, h');
  expect(spots().sort()).toEqual([
    'The rows that a join policy hides in T',
    'The rows that an aggregation policy hides in T',
    'The values that a projection policy may hide in T.X',
  ]);
  await warehouse.run('insert into h values (1), (1)');
  expect(spots()).toContain('The keys that the hybrid table H enforces, which its copy does not');
});

it('answers SHOW about what only the sandbox has, and leaves the rest to production', async () => {
  const { warehouse, asDbt, schema } = await open(['create table old (x int)', 'create table older (x int)']);
  await warehouse.run('create table made as select 1 as y; drop table older; create table fresh.t (z int)');
  const column = async (sql: string, at: number) => (await asDbt(sql)).map((row) => row[at]);
  expect(await column(`show grants on ${schema}.made`, 1)).toEqual(['OWNERSHIP']);
  expect(await column('show grants on table old', 1)).toContain('SELECT');
  expect(await column('show columns in table made', 1)).toEqual(['Y']);
  expect(await column(`show tables in schema ${schema}`, 2)).toEqual(['MADE', 'OLD']);
  expect(await column("show terse tables like 'm_d%'", 2)).toEqual(['MADE']);
  expect(await asDbt(`show views in ${schema}`)).toEqual([]);
  expect(await column(`show objects in ${schema} starts with 'O' limit 1`, 2)).toEqual(['OLD']);
  expect(await column(`show objects in ${schema} limit 5 from 'MADE'`, 2)).toEqual(['OLD']);
  for (const what of ['user functions', 'dynamic tables'])
    expect(await asDbt(`show ${what} in shop.fresh`)).toEqual([]);
  for (const sql of [
    "show parameters like 'query_tag' in session",
    'show terse schemas in database shop',
    "show tables like 'old'",
  ])
    expect(await warehouse.rewrite(sql)).toBe(sql);
});

it('sends no agent task, from a script or from dbt', async () => {
  const { warehouse, asDbt } = await open([]);
  await expect(warehouse.run('begin select 1; execute agent task t; end')).rejects.toThrow(
    'uses an agent task',
  );
  await expect(asDbt("execute immediate 'create agent task t'")).rejects.toThrow('uses an agent task');
  expect((await server().statements()).filter(({ sql }) => /agent/i.test(sql))).toEqual([]);
});
