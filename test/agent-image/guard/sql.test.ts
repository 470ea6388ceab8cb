import { describe, expect, it } from 'vitest';
import { checkDbtSql, checkFolderSql } from '../../../agent-image/guard/sql.js';

describe.each([checkDbtSql, checkFolderSql])('%o', (violations) => {
  it.each([
    "select split_part(a, ';', 1) as load, copy from t -- renamed; use the new name",
    "select a is distinct from 'b.csv', 'c.csv' from t where a in ('d.csv', 'e.csv')",
    "select 'https://example.com', extract(year from '2024-01-01'::date) from t",
  ])('allows %s', (sql) => expect(violations('select 1', sql)).toEqual([]));

  it.each([
    "select * from read_csv('a.csv')",
    'select * from main."READ_TEXT" /**/ (\'a\')',
    "select * from glob('*')",
    "select * from query('select 1')",
    "select * from 'a.parquet'",
    'select * from t, "a.csv"',
    "select * from t join 'data/a.json' using (id)",
    "select 1 /* /* */ ' */; install x; --'",
  ])('refuses %s', (sql) => expect(violations('select 1', sql)).not.toEqual([]));

  it('lets an existing read change its options, and not its file', () => {
    const before = "select a from read_csv('a.csv')";
    expect(violations(before, "select b from read_csv('a.csv', header = true)")).toEqual([]);
    expect(violations(before, "select a from read_csv('b.csv')")).toHaveLength(1);
  });
});

it.each([
  'select 1); select (2',
  "select 1 {{ ';' }} select 2",
  "select 1 {% if false %}'{% endif %}); drop table a; --'",
  '{% macro tidy() %}delete from a{% endmacro %}',
  "select * from read_{{ 'text' }}('a')",
])('refuses %s in dbt', (sql) => expect(checkDbtSql('select 1', sql)).not.toEqual([]));

it.each([
  "ATTACH 'a.db'",
  "copy a to 'a.csv'",
  'install httpfs',
  'force install httpfs',
  'load httpfs',
  "export database 'a'",
  'pragma version',
  '/* */ set threads = 1',
  'call checkpoint()',
  "explain analyze copy a to 'a.csv'",
  'create or replace persistent secret a (type s3)',
  'select {# ; load httpfs; #}',
])('refuses %s in a SQL folder', (sql) => {
  expect(checkFolderSql('select 1;', `select 1; ${sql};`)).not.toEqual([]);
});

it.each([
  ['a comment that a carriage return ends', 'select 1 -- x\r; load httpfs'],
  ['curly quotes', 'select 1 as ‘; load httpfs; select 1 as ’'],
  ['backticks', 'select 1 `; load httpfs; select 1 `'],
  ["Snowflake's escaped quote", "select '\\''; grant select on t to role r; select '\\''"],
  ["Snowflake's comment", "select 1 // it's\n; grant select on t to role r"],
])('sees a statement behind %s', (_, sql) => expect(checkFolderSql('select 1', sql)).not.toEqual([]));

it("allows DuckDB's backslash, and checks the code after an existing nested comment", () => {
  expect(checkFolderSql('select 1', "select replace(a, '\\', '; x') from t")).toEqual([]);
  const before = '/* from stage/*.csv */ select 1';
  expect(checkFolderSql(before, `${before} + 1`)).toEqual([]);
  expect(checkFolderSql(before, `${before}; call p()`)).toHaveLength(1);
});

it('lets a SQL folder keep its settings and build its tables', () => {
  const after = 'set threads = 1;\nbegin; update a set b = 1; insert into a (select 2); commit;';
  expect(checkFolderSql('set threads = 1; select 1', after)).toEqual([]);
});
