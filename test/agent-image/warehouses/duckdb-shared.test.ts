import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { catchSqlError, type Warehouse } from '../../../agent-image/sandbox/warehouse.js';
import { type Release, runOn, sandboxOn } from '../../support/duckdbs.js';
import { tempDir } from '../../support/repo.js';

const SHOP = `create schema raw; create sequence ids; create type mood as enum ('a', 'b');
  create table a (id int primary key default nextval('ids'), n int not null, twice int as (2 * n), m mood);
  insert into a (n) values (1), (2); create table raw.b as select range::int as n from range(5);
  create unique index b_n on raw.b (n); create table "C c" as select 7 as n; create view v as select sum(n) as n from raw.b;
  create macro top() as (select max(n) from raw.b);
  create table gone as select 1 as old; create view broken as select old from gone; alter table gone rename old to new`;

const STATEMENTS = [
  'insert into a (n) values (5)',
  'insert into a (id, n) values (1, 1)',
  'insert into shop.main.a (n) values (null)',
  'insert into raw.b values (1)',
  'insert into raw.b select max(n) + 1 from raw.b',
  'update "c C" set n = n + top()',
  'with doomed as (select 1 as n) delete from raw.b where n in (from doomed)',
  'truncate "C c"',
  'alter table "C c" rename to d',
  'alter table d rename to "C c"',
  'insert into d values (8)',
  'drop table if exists d',
  'drop table "C c"; create table "C c" as select 1 as n',
  'create or replace table "C c" as select n + 1 as n from "C c" -- last',
  'create or replace table "C c" as select nothing',
  'create or replace view "C c" as select 1 as n',
  'create table if not exists "C c" (n int)',
  'begin; insert into "C c" values (0); rollback',
  'alter table a add column extra int default 3',
  'drop index raw.b_n',
  'create index c_n on "C c" (n)',
  "comment on column raw.b.n is 'A number'",
  'create or replace table e as select max(rowid) as n from "C c"',
  "create or replace table e as select n from query_table('raw.b')",
  "create or replace table e as select table_schema, table_name, table_type from information_schema.tables t where t.table_name <> 'e'",
  "create or replace table e as select count(*) from information_schema.columns where table_name = 'b'",
  'create or replace table e as from v',
  'prepare p as delete from raw.b where n = $1; execute p(3)',
  'explain analyze delete from "C c"',
  "create or replace table e as select name, pk, dflt_value from pragma_table_info('main.a')",
  "create or replace table e as select column_name, is_nullable from information_schema.columns where table_schema = 'main' and table_name <> 'e'",
  "create or replace table e as select index_name from duckdb_indexes() where database_name = 'shop' and table_name = 'b'",
  'create or replace table e as select column_name, "key" from (describe a)',
  "create or replace table e as select constraint_type from information_schema.table_constraints where table_name = 'a'",
  "create or replace table e as select database, name from (show all tables) where name <> 'e'",
];

async function dumpContents(warehouse: Warehouse, side: 'sandbox' | 'production') {
  const contents = [];
  for (const table of await warehouse.tables(side)) {
    const sql = `from ${warehouse.sqlName(side, table)} order by all`;
    contents.push([table, table.name === 'broken' ? [] : (await warehouse.query(sql)).rows]);
  }
  return contents;
}

async function open(release: Release, script: string, sharedFromBytes = 0) {
  const [file, folder] = [join(tempDir(), 'shop.duckdb'), tempDir()];
  await runOn(release, file, script);
  const warehouse = await sandboxOn(release, file, { sharedFromBytes, folder });
  onTestFinished(() => warehouse.close());
  const share = () =>
    (Number.parseInt(execFileSync('du', ['-sk', folder], { encoding: 'utf8' })) * 1024) / statSync(file).size;
  return { warehouse, file, share };
}

const bulk = (name: string) =>
  `create table ${name} as select hash(i, '${name}') as h, repeat(md5(i::text), if(i % 50000 = 0, 9000, 1)) as s from range(300000) t (i);`;

describe.each(['shipped 1', 'older', 'newest'] as const)('shared tables on the %s DuckDB', (release) => {
  it('behave like whole copies', async () => {
    const [{ warehouse: shared }, { warehouse: whole }] = [
      await open(release, SHOP),
      await open(release, SHOP, Infinity),
    ];
    expect([shared.interceptor.shared.snapshots.length, whole.interceptor.shared.snapshots.length]).toEqual([
      1, 0,
    ]);
    const production = await dumpContents(whole, 'production');
    const tryStatements = async (warehouse: Warehouse, statements: string[]) => {
      await warehouse.reset();
      const errors = [];
      for (const sql of statements) errors.push((await catchSqlError(warehouse.run(sql))).split(':')[0]);
      return [errors, await dumpContents(warehouse, 'sandbox')];
    };
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.constantFrom(...STATEMENTS), { minLength: 6, maxLength: 10 }),
        async (statements) => {
          expect(await tryStatements(shared, statements)).toEqual(await tryStatements(whole, statements));
        },
      ),
      {
        seed: 1,
        numRuns: 12,
        examples: [[STATEMENTS], [STATEMENTS.toReversed()], ...STATEMENTS.slice(-8).map((sql) => [[sql]])],
      },
    );
    expect(await dumpContents(shared, 'production')).toEqual(production);
  });

  it('take disk only for what is read, and once for all sides', async () => {
    const { warehouse, file, share } = await open(
      release,
      `${bulk('x')} ${bulk('y')} ${bulk('z')} create table t as select 1 as n`,
    );
    const digest = 'select sum(hash(h, s)) from';
    await warehouse.run('update t set n = 2; create or replace table z as select 1 as h');
    await warehouse.run('create view draft as from x; alter view draft rename to over_x');
    // As dbt replaces a table.
    await warehouse.run('alter table y rename to backup');
    await warehouse.run("from duckdb_indexes() where table_name = 'backup'");
    await warehouse.keep('base');
    const before = share();
    const { rows } = await warehouse.query(`${digest} over_x union all ${digest} base.main.over_x`);
    const [expected] = await runOn(release, file, '', `${digest} x`);
    expect(rows).toEqual([expected, expected]);
    expect(before).toBeLessThan(0.15);
    expect(share() - before).toBeGreaterThan(0.25);
    expect(share() - before).toBeLessThan(0.4);
  });
});

it('copies little more than a table of many packed blocks, which DuckDB 1 reads to list them', async () => {
  const packed = (name: string) =>
    `create table ${name} as select hash(i) >> 8 as h from range(9000000) t (i); checkpoint;`;
  const { warehouse, share } = await open('shipped 1', packed('x') + packed('y'));
  expect((await warehouse.query('select count(distinct h % 10) from x')).rows).toEqual([['10']]);
  expect(share()).toBeLessThan(0.6);
});

it('never reads blocks that production has overwritten since the snapshot', async () => {
  const { warehouse, file } = await open('shipped 1', `${bulk('x')} create table t as select 1 as n`);
  await runOn(
    'shipped 1',
    file,
    `insert into t values (2); checkpoint; drop table x; checkpoint; ${bulk('w')} checkpoint`,
  );
  await expect(warehouse.query('select max(h) from x')).rejects.toThrow(
    'was rewritten during the run, before midwatch had copied main.x',
  );
});

it('copies a warehouse with foreign keys whole, and says so', async () => {
  const { warehouse } = await open(
    'shipped 1',
    'create table p (id int primary key); create table c (id int references p (id))',
  );
  expect(warehouse.notices).toEqual([expect.stringContaining('it has foreign keys')]);
  await expect(warehouse.run('insert into c values (1)')).rejects.toThrow('foreign key');
});

it("includes the commits that are only in production's log", async () => {
  const { warehouse } = await open(
    'newest',
    `${bulk('x')} create table k (id int primary key); insert into k from range(200000); checkpoint;
    pragma disable_checkpoint_on_shutdown; delete from k where id < 10; insert into k values (-1); update x set h = 0 where rowid = 7`,
  );
  const sql = 'select (select count(*) from k), (select id from k where id = -1), (select min(h) from x)';
  expect((await warehouse.query(sql)).rows).toEqual([['199991', '-1', '0']]);
  expect(warehouse.notices).toEqual([]);
});
