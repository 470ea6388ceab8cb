import { expect, it } from 'vitest';
import { folderGraph } from '../../../agent-image/pipelines/sql-folder/folder-graph.js';
import { snowflakeSteps } from '../../../agent-image/warehouses/snowflake/folder-steps.js';
import { useSnowflakeSandbox } from '../../support/snowflake-sandbox.js';

const { open, server } = useSnowflakeSandbox();
const define = (name: string, body: string, args = 'x int') =>
  `create or replace function ${name}(${args}) returns int as $$ ${body} $$`;
const python = (name: string, code: string) =>
  `create or replace function ${name}(x int) returns int language python handler = 'f' as $$${code}$$`;

it('gives each build its own version of a function, in tables, views and other functions', async () => {
  const { warehouse, production, rows, spots } = await open([
    'create table t as select 2 as x',
    define('scaled', 'x * 10'),
    'create view v as select scaled(x) as y from t',
  ]);
  const from = (await server().statements()).length;
  await warehouse.run(`${define('scaled', 'x * 100')}; ${define('outer_one', 'scaled(x) + 1')};
    create table built as select outer_one(x) as y from t`);
  await warehouse.keep('base');
  await warehouse.run(
    "create or replace temporary secure function scaled(x number) returns int as 'x * length(''it\\'\\'s'') // four'",
  );
  expect(await rows('select y, outer_one(1), (select y from built) from v')).toEqual([['8', '5', '201']]);
  expect(await rows(`select y from ${warehouse.sqlName('base', { ...warehouse.home, name: 'v' })}`)).toEqual([
    ['200'],
  ]);
  await warehouse.reset();
  expect(await rows('select y from v')).toEqual([['20']]);
  expect(await production('select scaled(1)')).toEqual([['10']]);
  expect(spots()).toEqual([]);
  const attempted = (await server().statements()).slice(from).flatMap((statement) => statement.attempted);
  expect(attempted.filter((name) => !name.startsWith('MIDWATCH_SANDBOX.'))).toEqual([]);
});

it("lets a function read the sandbox's tables, even one that is built after it", async () => {
  const { warehouse, rows, spots } = await open(['create table t as select 2 as x']);
  await warehouse.run(`create function above(n int) returns table (x int) as 'select x from t where x > n';
    ${define('total', 'select sum(x) from later;', '')}`);
  expect(spots()).toEqual(['The function TOTAL, which nothing called once its inputs existed']);
  await warehouse.keep('base');
  await warehouse.run('insert into t values (5); create table later as select * from table(above(1))');
  expect(await rows('select total()')).toEqual([['7']]);
  expect(spots()).toEqual([]);
});

it("keeps production's other overloads, and its function where the project says IF NOT EXISTS", async () => {
  const { warehouse, rows } = await open([
    define('f', 'x'),
    define('f', 'x + y', 'x int, y int'),
    define('g', '1'),
  ]);
  await warehouse.run(
    `${define('f', '-x', 'x bigint')}; create function if not exists g(x int) returns int as '2'`,
  );
  expect(await rows('select f(1), f(1, 2), g(0)')).toEqual([['-1', '3', '1']]);
});

it('keeps the old function when a new definition fails', async () => {
  const { warehouse, rows, asDbt } = await open([define('f', 'x')]);
  await expect(asDbt(define('f', 'y'))).rejects.toThrow("invalid identifier 'Y'");
  await expect(warehouse.run(define('f', 'select 1 from midwatch_sandbox.s.t'))).rejects.toThrow(
    'Permission Error',
  );
  expect(await rows('select f(1)')).toEqual([['1']]);
});

it("finds production's functions from a view in the sandbox, however they are named", async () => {
  const { warehouse, production, rows, schema } = await open([
    'create table t as select 2 as x',
    define('cents', 'x * 100'),
    "create function spread(n int) returns table (y int) as 'select n union all select n + 1'",
  ]);
  const own = warehouse.home.schema;
  const query = `select cents(x) as a, ${own}.cents(x) as b, ${schema}.cents(x) as c, s.y from t, table(${own}.spread(7)) as s`;
  await production(`create view theirs as ${query}`);
  await production('create view stacked as select cents(a) as a from theirs');
  await warehouse.run(
    `create view ours as ${query}; create temporary view staged as ${query}; update t set x = 3`,
  );
  for (const view of ['theirs', 'ours', 'staged'])
    expect(await rows(`select max(a), max(b), max(c), sum(y) from ${view}`)).toEqual([
      ['300', '300', '300', '15'],
    ]);
  expect(await rows('select max(a) from stacked')).toEqual([['30000']]);
});

it("reports each call that could not show the build's changes", async () => {
  const { warehouse, rows, spots } = await open([
    'create table t as select 2 as x',
    ...['inner_one', 'late', 'same'].map((name) => define(name, 'x')),
    define('outer_one', 'inner_one(x)'),
    define('total', 'select sum(x) from t', ''),
    python('edited', 'old'),
    python('kept', 'old'),
  ]);
  await warehouse.run(`${define('inner_one', '-x')}; ${python('edited', 'newer')}; ${python('kept', 'old')}`);
  await rows('select outer_one(1), late(1), same(1), total(), edited(1), kept(1)');
  await warehouse.run(
    `${define('late', '-x')}; ${define('same', 'x')}; delete from t; ${python('added', 'new')}`,
  );
  expect(spots()).toEqual([
    "The new definition of the function INNER_ONE, since production's OUTER_ONE calls production's",
    "The new definition of the function LATE, since a statement called production's",
    'What the function TOTAL reads of T, which it reads from production',
    "The new definition of the function EDITED, since a statement called production's",
  ]);
  await expect(rows('select added(1)')).rejects.toThrow('creates only plain SQL functions');
  expect((await warehouse.objects('sandbox')).skippedFunctions).toEqual(['EDITED', 'KEPT', 'ADDED']);
});

it("does not blame a script for a bare call that its task's own schema would have answered", async () => {
  const { warehouse } = await open([]);
  await server().admin([
    'create schema shop.jobs',
    define('shop.jobs.hidden', 'x'),
    'create table shop.jobs.t (x int)',
  ]);
  const error = await warehouse.run('insert into jobs.t select hidden(1)').catch(String);
  expect(warehouse.findLimit(String(error))).toContain('Write it as JOBS.HIDDEN');
  expect(warehouse.findLimit(String(await warehouse.run('select typo(1)').catch(String)))).toBeUndefined();
});

it("runs a folder's steps after the functions that they call, and after the tables that those read", () => {
  const home = { database: 'SHOP', schema: 'MARTS' };
  const files = new Map([
    ['a.sql', 'create task jobs.load as insert into totals select doubled(abs(1))'],
    ['b.sql', define('jobs.doubled', 'x * marts.rate()')],
    ['c.sql', define('rate', 'select max(rate) from rates', '')],
    ['d.sql', 'create or replace table rates as select rate() + 1 as rate'],
  ]);
  const steps = snowflakeSteps(files, home);
  const { nodes, unordered } = folderGraph({
    path: '.',
    steps,
    home,
    grammar: 'snowflake',
    folded: (name) => name.toUpperCase(),
  });
  expect(unordered).toEqual([]);
  expect(nodes.map(({ file }) => file)).toEqual(['c.sql', 'b.sql', 'd.sql', 'a.sql']);
  expect(nodes.at(-1)?.script).toContain('"SHOP"."JOBS"."DOUBLED"(abs(1))');
});
