import { describe, expect, it } from 'vitest';
import type { Grammar } from '../../../agent-image/sql/parser.js';
import { readScript } from '../../../agent-image/sql/script.js';
import { readStatements, type Statement, tablesRead } from '../../../agent-image/sql/statements/index.js';
import { duckdbDialect } from '../../../agent-image/warehouses/duckdb/dialect.js';

/** The kind, `?` if it is unknown, each write, and after `<` each read. */
function summarize({ kind, isUnknown, writes, reads }: Statement): string {
  const written = writes.map(
    ({ parts, how, isTemporary, renamedTo }) =>
      `${isTemporary ? 'temporary-' : ''}${how}:${parts.join('.')}${renamedTo ? `>${renamedTo.parts.join('.')}` : ''}`,
  );
  const read = reads.map(({ parts }) => `<${parts.join('.')}`);
  return [kind + (isUnknown ? '?' : ''), ...written, ...read].join(' ');
}

const CASES: Record<Grammar, [sql: string, effect: string][]> = {
  duckdb: [
    ['create or replace temp table s.t as select * from a', 'create temporary-table:s.t <a'],
    ['create table t as from a', 'create table:t <a'],
    ['create table temp as pivot s.a on x using sum(y)', 'create table:temp <s.a'],
    ['create table if not exists t (x int references p (id))', 'create define:t'],
    ['create view v as with a as (from a) from a, b', 'create view:v <a <b'],
    ['select * from (with a as (select 1) from a), a', 'query <a'],
    ['with recursive a as (from a union all from a) from a', 'query <a'],
    ['with a as (select 1) select * from a union all select * from a', 'query'],
    ['with c as (from a) insert into t select * from c', 'insert change:t <a'],
    ['update t set x = (select max(x) from a) from b', 'update change:t <a <b'],
    ['delete from t using a, b', 'delete change:t <a <b'],
    ['with c as (from a) merge into t x using c on true when matched then delete', 'merge change:t <a'],
    ['update t set x = x // 2', 'update change:t'],
    ['truncate t', 'truncate change:t'],
    ['drop table if exists t, s.u', 'drop drop:t drop:s.u'],
    ['alter table s.t rename to u', 'alter change:s.t>u'],
    ['alter view v rename to w', 'alter change:v>w'],
    ["copy t from 'x.csv'", 'copy change:t'],
    ["copy t (x) to 'x.csv'", 'copy <t'],
    ["from 'a', 'x.csv', y: b, range(3)", 'query <a <b'],
    ["select 'é😀' ||/* from z */ x from a", 'query <a'],
    ['set variable n = (select count(*) from a)', 'session <a'],
    ['create index i on t (x)', 'object'],
    ['drop schema s cascade', 'object'],
    ['begin', 'transaction'],
    ['create table t as select x,, y from a join b using (x)', 'create? table:t <a <b'],
    ["create table t as select * from a where x = 'open", 'create? table:t <a'],
    ['create table t as select 1 create table u as from a', 'create? table:t table:u <a'],
    ['create macro m() as table select * from a', 'object? <a'],
    ["from query_table('s.a')", 'query? <s.a'],
    ["from query('from ' || getvariable('t'))", 'query?'],
    ['explain analyze insert into t from a', 'other? change:t <a'],
    ['call f()', 'other?'],
    ['two words', 'other?'],
  ],
  snowflake: [
    ["select 'it\\'s; // no' from d..a // from b", 'query <d.public.a'],
    ['with "a" as (select 1) select * from a, "a"', 'query <a'],
    ['insert all into t into u select * from a', 'insert change:t change:u <a'],
    ['insert overwrite into t select * from a', 'insert table:t <a'],
    ['create temporary table t clone a', 'create temporary-table:t <a'],
    ['alter table t swap with u', 'alter change:t change:u'],
    ['revoke select on t from role r', 'object'],
    ["create dynamic table t target_lag = '1 day' warehouse = w as select * from a", 'create table:t <a'],
    ['begin if (x) then delete from t; end if; update u set x = 1; end', 'other? change:t change:u'],
    ['select * from identifier($name)', 'query?'],
  ],
  postgresql: [
    ['with d as (delete from t returning *) insert into u select * from d', 'insert change:u change:t'],
    ['select * into t from only a', 'query table:t <a'],
    ['create table t (like a)', 'create table:t <a'],
  ],
  bigquery: [
    ['select "from x" from `p.d.a` join my-project.d.b using (x) # from c', 'query <p.d.a <my-project.d.b'],
    ['create or replace table `p`.d.`t` as select * from `p.d`.a', 'create table:p.d.t <p.d.a'],
  ],
  databricks: [['insert overwrite table `c`.s.`t 1` select * from `a`', 'insert table:c.s.t 1 <a']],
};

describe.each(Object.keys(CASES) as Grammar[])('%s', (grammar) => {
  it.each(CASES[grammar])('%s', (sql, effect) => {
    expect(readStatements(sql, grammar).map(summarize)).toEqual([effect]);
  });
});

it('places each name in the source, with its alias', () => {
  const sql = `select '😀'; /* 😀 */ select '😀' from s . "A" x, b`;
  const found = tablesRead(sql, 'duckdb').map(({ start, end, alias }) => [sql.slice(start, end), alias]);
  expect(found).toEqual([
    ['s . "A"', 'x'],
    ['b', undefined],
  ]);
});

it('reads the statements around an unknown one, and says that the script has one', () => {
  const sql = 'create table t as from a; checkpoint; alter table t rename to u';
  expect(readStatements(sql, 'duckdb').map(({ isUnknown }) => isUnknown)).toEqual([false, true, false]);
  expect(readScript(sql, 'duckdb')).toMatchObject({
    isUnknown: true,
    writes: [{ parts: ['u'], how: 'table' }],
    query: 'from a',
  });
  expect(readScript(sql.replace('checkpoint', ''), 'duckdb').isUnknown).toBe(false);
});

it("reads each statement of a task's body", () => {
  const sql =
    'create task s.k after i, j as execute immediate $$ begin delete from t; insert into t select * from a; end $$';
  const task = readStatements(sql, 'snowflake')[0]?.task;
  expect(task).toMatchObject({ name: { parts: ['s', 'k'] }, after: [{ parts: ['i'] }, { parts: ['j'] }] });
  expect(task?.body.map(summarize)).toEqual(['delete change:t', 'insert change:t <a']);
  expect(sql.slice(task?.body[1]?.query?.start, task?.body[1]?.query?.end)).toBe('select * from a');
});

it('replays a logged query only if each of its tables can be redirected', () => {
  const replayable = (sql: string) => duckdbDialect.replayable(sql, { database: 'd', schema: 's' });
  expect(replayable('select * from (pivot a on x);')).toBe('select * from (pivot "d"."s"."a" on x)');
  expect(replayable("select * from query_table('a' || 'b')")).toBeUndefined();
  expect(replayable('with c as (from a) delete from a')).toBeUndefined();
});
