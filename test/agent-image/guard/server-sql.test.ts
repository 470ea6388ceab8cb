import { describe, expect, it } from 'vitest';
import { checkDbtSql, checkFolderSql } from '../../../agent-image/guard/sql.js';

describe.each([checkDbtSql, checkFolderSql])('%o', (violations) => {
  it.each([
    "select * from dblink('host=a', 'select 1') as t (a int)",
    "select pg_catalog.pg_read_file('a')",
    "select ('a'::text).pg_read_file",
    "select lo_import('a')",
    "select set_config('role', 'admin', false)",
    "select query_to_xml('select 1', true, true, '')",
    'select pg_terminate_backend(1)',
    'select * from pg_authid',
    'select U&"pg_read_fil\\0065"(\'a\')',
    "select E'\\'', pg_read_file('a') --'",
    "select '\\', E'\\'', pg_read_file('a') --'",
    "select E'a'\n'\\'', '\\', pg_read_file('a') --'",
    "select $a$'$a$, pg_read_file('a') --'",
    "select 1 as a$b$, pg_read_file('a') --$b$",
    "select E'\\''; copy a to program 'b'; --'",
  ])('refuses %s', (sql) => expect(violations('select 1', sql)).not.toEqual([]));

  it.each([
    "select pg_typeof(a), t.http, t.schedule, lo_orderkey, E'a\\nb', a ~* 'b' from t",
    "select 'it\\'s \\d', language from t",
  ])('allows %s', (sql) => expect(violations('select 1', sql)).toEqual([]));
});

it('refuses a CTE that writes in a dbt model', () => {
  expect(checkDbtSql('', 'with a as (update only b c set d = 1 returning d) select * from a')).toHaveLength(
    1,
  );
});

it.each([
  "copy a from program 'b'",
  'do $$ begin perform 1; end $$',
  'set role admin',
  'create extension dblink',
  'create foreign table a (b int) server c',
  "alter system set a = 'b'",
  'alter table a owner to b',
  'alter table a disable row level security',
  'create trigger a after insert on b execute function c()',
  'create function a() returns int language sql security definer return 1',
  'create function a() returns int language plpgsql as $$ begin return 1; end $$',
  "create function a() returns text language sql as $$ select pg_read_file('b') $$",
  "create function a() returns int as E'\\x73elect 1' language sql",
  'select 1 \\! id',
  "select 'drop table a' \\gexec",
])('refuses %s in a SQL folder', (sql) => expect(checkFolderSql('', `${sql};`)).not.toEqual([]));

it.each([
  'create function a(b int) returns int language sql as $$ select b + 1 $$',
  'create materialized view a as select language from b',
  'create index on a (b)',
  'refresh materialized view a',
  'analyze a',
])('allows %s in a SQL folder', (sql) => expect(checkFolderSql('', `${sql};`)).toEqual([]));
