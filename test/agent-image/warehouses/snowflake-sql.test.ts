import fc from 'fast-check';
import { expect, it } from 'vitest';
import { folderGraph } from '../../../agent-image/pipelines/sql-folder/folder-graph.js';
import { snowflakeSteps } from '../../../agent-image/warehouses/snowflake/folder-steps.js';
import { planStatement } from '../../../agent-image/warehouses/snowflake/sql/plan.js';
import { replaceNames } from '../../../agent-image/warehouses/snowflake/sql/references.js';
import { splitScript, unwrapBlock } from '../../../agent-image/warehouses/snowflake/sql/statements.js';
import { literal } from '../../../lib/warehouses/snowflake/names.js';

/** The statement with each name that it writes as W(name), and each that it reads as R(name). */
function marked(sql: string): string {
  const plan = planStatement(splitScript(sql)[0] ?? '');
  if (!('sql' in plan)) return plan.does;
  const marks = (mark: string, names: typeof plan.reads) =>
    names.map((name) => [name, `${mark}(${name.parts.join('.')})`] as const);
  return replaceNames(plan.sql, new Map([...marks('W', plan.writes), ...marks('R', plan.reads)]));
}

it.each([
  ['insert overwrite into p.s.t select * from "a b"', 'insert overwrite into W(P.S.T) select * from R(a b)'],
  ['insert all into a into b (x) select 1', 'insert all into W(A) into W(B) (x) select 1'],
  ['merge into t using s.u on t.id = s.u.id', 'merge into W(T) using R(S.U) on t.id = u.id'],
  ['update t set x = p.s.u.x from p.s.u', 'update W(T) set x = u.x from R(P.S.U)'],
  ['delete from t using u', 'delete from W(T) using R(U)'],
  ['truncate table if exists p..t', 'truncate table if exists W(P.PUBLIC.T)'],
  ["drop table identifier('p.s.t')", 'drop table W(P.S.T)'],
  ['alter table t swap with p.s.u', 'alter table W(T) swap with W(P.S.U)'],
  ['alter dynamic table t rename to u', 'alter  table W(T) rename to W(U)'],
  ['create table t clone p.s.u', 'create transient table W(T) clone R(P.S.U)'],
  [
    'create secure view v as select * from (a join b)',
    'create or replace view W(V) as select * from (R(A) join R(B))',
  ],
  [
    'create table t (e text with masking policy p.s.m) with tag (a = 1)',
    'create transient table W(T) (e text ) ',
  ],
  [
    "create dynamic table d (x) target_lag = '1 hour' warehouse = w as select 1",
    'create or replace transient table W(D) (x) as select 1',
  ],
  [
    'select nth_value(x, 2) from first over (order by x) from t',
    'select nth_value(x, 2) from first over (order by x) from R(T)',
  ],
  [
    'select * from (with a as (select 1) select * from a), a',
    'select * from (with a as (select 1) select * from a), R(A)',
  ],
  ['update only set x = from view, b', 'update W(ONLY) set x = from R(VIEW), R(B)'],
  ['grant select on t to role r', 'nothing'],
  ['execute task t', 'nothing'],
  ['use role accountadmin', 'nothing'],
  ['drop schema p.s', 'nothing'],
  ['alter table t modify column e set masking policy m', 'nothing'],
])('leads %s to the sandbox', (sql, expected) => {
  expect(marked(sql)).toBe(expected);
});

it.each([
  'call p.s.load()',
  "with p as procedure () returns int language sql as 'x' call p()",
  "execute immediate 'drop table t'",
  'copy into t from @stage',
  'undrop table t',
  'delete from identifier($name)',
  'select * from table($name)',
  'select s.nextval',
  'select system$cancel_all_queries(1)',
  'select 1 ->> drop table t',
  'with x as (select 1) insert into t select * from x',
  'create iceberg table t as select 1',
  'alter user u set default_secondary_roles = ()',
])('refuses %s', (sql) => {
  expect(marked(sql)).toBe('refuse');
});

it('splits a script where Snowflake does, whatever its texts and comments hold', () => {
  const text = fc
    .array(fc.constantFrom("'", '\\', ';', '//', '--', '$$', '"', '/*', '{{', '}}', ' drop table t', '\n'))
    .map((parts) => parts.join(''));
  const property = fc.property(text, text, (value, comment) => {
    const escaped = `'${value.replace(/['\\]/g, '\\$&')}'`;
    const script = `select ${escaped} // ${comment.replaceAll('\n', '')}\n; select ${literal(value)};`;
    expect(splitScript(script)).toEqual([`select ${escaped}`, `select ${literal(value)}`]);
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

it('unwraps plain blocks, and leaves a transaction alone', () => {
  const script =
    'begin; execute immediate $$ begin select case when a then 1 end; delete from t; end; $$; commit';
  expect(splitScript(script).flatMap(unwrapBlock)).toEqual([
    'begin',
    'select case when a then 1 end',
    'delete from t',
    'commit',
  ]);
});

it('makes a step of each task and dynamic table, and keeps the tables that the files only define', () => {
  const home = { database: 'SHOP', schema: 'MARTS' };
  const files = new Map([
    ['a.sql', 'create or replace table raw.orders (id int, total int); grant select on raw.orders to role r'],
    [
      'b.sql',
      `use schema staging;
       create task second after first as begin delete from clean where id < 0; end;
       create or replace task first schedule = '1 hour' as merge into clean using (select * from raw.orders) s on s.id = clean.id when not matched then insert values (s.id);
       alter task first resume;`,
    ],
    [
      'c.sql',
      "create dynamic table daily target_lag = '1 hour' warehouse = w as select count(*) as n from staging.clean",
    ],
  ]);
  const steps = snowflakeSteps(files, home);
  const graph = folderGraph({ path: '.', steps, home, folded: (name) => name.toUpperCase() });
  expect(steps[0]?.script).toBe('create table if not exists raw.orders (id int, total int)');
  expect(graph.nodes.flatMap(({ task }) => task ?? [])).toEqual([
    'SHOP.STAGING.FIRST',
    'SHOP.STAGING.SECOND',
    'SHOP.MARTS.DAILY',
  ]);
  expect(graph.find('raw.orders')?.kind).toBe('source');
  expect(graph.find('"SHOP"."STAGING"."FIRST"')).toMatchObject({
    file: 'b.sql',
    relation: { schema: 'STAGING', name: 'CLEAN' },
    sql: 'select * from "SHOP"."RAW"."ORDERS"',
    frame: expect.stringMatching(/when not matched.*schedule/),
  });
});

it('keeps a block with declarations or control flow whole, so that no part of it runs alone', () => {
  const procedure =
    'create procedure p() returns int as declare a int; b int; begin delete from t; return a; end';
  const branching = 'begin delete from t; if (a) then delete from u; end if; end';
  const script = `${procedure}; ${branching}; begin delete from v; return 'done'; end`;
  expect(splitScript(script).flatMap(unwrapBlock)).toEqual([procedure, branching, 'delete from v']);
  expect([procedure, branching].map(marked)).toEqual(['nothing', 'refuse']);
});

it('expands a name that is stored in a variable, unless it is computed', () => {
  const script =
    "set t = 'raw.a'; delete from identifier($T); set t = (select 'b'); delete from identifier($t)";
  const [step] = snowflakeSteps(new Map([['a.sql', script]]), { database: 'D', schema: 'S' });
  expect(
    splitScript(step?.script ?? '')
      .map(marked)
      .filter((each) => !each.startsWith('set')),
  ).toEqual(['delete from W(RAW.A)', 'refuse']);
});

it.each([
  'create agent task t',
  'CREATE /* a */ OR\tREPLACE\nAgent // b\n TASK IF NOT EXISTS "USER$".public.t',
  'create or alter agent task t',
  'execute agent task t',
  'alter agent task t resume',
  'create task t as execute agent task a',
  'begin if (true) then execute agent task t; end if; end',
  'execute immediate $$ create agent task t $$',
  "execute immediate 'execute immediate ''execute\\x20agent\\ntask t'''",
])('refuses the agent task in %s', (sql) => {
  expect(planStatement(sql)).toMatchObject({ why: expect.stringContaining('uses an agent task') });
});

it.each([
  ["select 'create agent task' as agent, task from t", "select 'create agent task' as agent, task from R(T)"],
  ['grant execute agent task on account to role r', 'nothing'],
  ["select snowflake.cortex.data_agent_run('a', 'b')", 'refuse'],
  ['select date_part(year from o.day) from o', 'select date_part(year from o.day) from R(O)'],
  [
    'select v:from a, o.id, v:join b, v:references c from o',
    'select v:from a, o.id, v:join b, v:references c from R(O)',
  ],
  ['select v:delete from o', 'select v:delete from R(O)'],
  ['insert into t select v:into from o', 'insert into W(T) select v:into from R(O)'],
  [
    'create table t (a int) data_retention_time_in_days = 90 with join policy p allowed join keys (a) with storage lifecycle policy s on (a)',
    'create transient table W(T) (a int) data_retention_time_in_days = 1  ',
  ],
  [
    'create table t clone u data_retention_time_in_days = 0',
    'create transient table W(T) clone R(U) data_retention_time_in_days = 0',
  ],
  ['create table execute as select 1', 'create transient table W(EXECUTE) as select 1'],
  [
    'create dynamic table d (a int) target_lag = downstream refresh using (insert into self select 1)',
    'refuse',
  ],
  ['alter table t add storage lifecycle policy p on (a)', 'nothing'],
  ['alter table t modify column a set projection policy p', 'nothing'],
  [
    'create aggregation policy p as () returns aggregation_constraint -> no_aggregation_constraint()',
    'nothing',
  ],
])('keeps the meaning of %s', (sql, expected) => {
  expect(marked(sql)).toBe(expected);
});

it('does not end a block at a key called end', () => {
  expect(splitScript('begin select v:end from t; delete from u; end').flatMap(unwrapBlock)).toEqual([
    'select v:end from t',
    'delete from u',
  ]);
});
