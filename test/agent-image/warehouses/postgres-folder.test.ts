import { describe, expect, it } from 'vitest';
import { folderGraph } from '../../../agent-image/pipelines/sql-folder/folder-graph.js';
import { parseScript } from '../../../agent-image/scan/smells/project/statements.js';
import { shortName } from '../../../agent-image/sql/names.js';
import { postgresSteps } from '../../../agent-image/warehouses/postgres/folder-steps.js';
import { check } from '../../support/check.js';
import { newProduction } from '../../support/postgres-production.js';
import { tempRepo } from '../../support/repo.js';

const home = { database: 'db', schema: 'public' };
const table = (schema: string, name: string, ...columns: string[]) => ({
  ...home,
  schema,
  name,
  isView: false,
  columns: columns.map((column) => ({ name: column, type: 'integer' })),
});
const tables = [table('raw', 'loans', 'id', 'days'), table('mart', 'fees', 'sk', 'loan', 'fee')];

function read(files: Record<string, string>) {
  const steps = postgresSteps(new Map(Object.entries(files)), home, { path: ['public'], tables });
  const graph = folderGraph({ path: '.', steps, home, grammar: 'postgresql' });
  const models = graph.nodes.filter(({ kind }) => kind === 'model');
  return {
    steps,
    models,
    order: models.map(({ file, relation }) => (relation ? shortName(relation) : file)),
  };
}

it('finds tables on the search path, which a later file inherits only if it needs to', () => {
  const { steps, models, order } = read({
    '1.sql': 'set search_path to mart, raw; create table late as select id from loans',
    '2.sql': 'create table later as select id from late',
    '3.sql': 'create table notes as select id from mart.later',
  });
  expect(order).toEqual(['mart.late', 'mart.later', 'public.notes']);
  expect(models[0]?.sql).toBe('select id from "raw".loans');
  expect(steps.map(({ prelude }) => prelude?.split(' to ')[1])).toEqual([
    'default',
    '"mart", "raw"',
    'default',
  ]);
});

it('runs indexes, blocks, calls and refreshes after the tables that they need', () => {
  const { order } = read({
    '1.sql': 'create table mart.late as select id from raw.loans',
    '2.sql': 'create index by_id on mart.late (id)',
    '3.sql': `do $$ declare n int; begin select count(*) into n from mart.late;
      insert into mart.counts values (n); end $$`,
    '4.sql': 'call mart.load()',
    '5.sql': 'refresh materialized view concurrently mart.totals',
    '6.sql': `create procedure mart.load() language plpgsql as $$ begin
      truncate mart.report; insert into mart.report select * from mart.counts; end $$`,
  });
  expect(order).toEqual(['6.sql', 'mart.late', '2.sql', 'mart.counts', 'mart.report', 'mart.totals']);
});

it.each([
  [
    'create table t as select id from raw.loans; alter table t add primary key (id)',
    'select id from raw.loans',
  ],
  ['create table t as select id from raw.loans; alter table t add unique (id), drop column id', undefined],
  [
    'truncate t; insert into t (n) select id from raw.loans',
    'select n from (select id from raw.loans\n) as inserted (n)',
  ],
  ['delete from t where n > 1; insert into t select id from raw.loans', undefined],
  [
    'insert into mart.fees as f (loan, fee) select id, days from raw.loans on conflict do nothing',
    'select loan, fee, cast(null as integer) as "sk" from (select id, days from raw.loans\n) as inserted (loan, fee)',
  ],
])('finds the query of %s', (script, query) => {
  expect(read({ 'a.sql': script }).models[0]?.sql).toBe(query);
});

it('scans the rest of a file that has a block or a refresh', () => {
  const script = 'do $$ begin end $$; create table t as select 1 as n; refresh materialized view v';
  expect(parseScript(script, 'postgresql').statements).toMatchObject([{ materialized: 'table' }]);
});

describe.skipIf(!process.env.TEST_POSTGRES_URL)('a check', () => {
  const fee = (rate: number) =>
    `create or replace function fee(days int) returns int language plpgsql as $$ begin return days * ${rate}; end $$`;
  const scratch = 'create temp table t as select id, days from loans;';

  it('compares what a block writes, and recomputes with the old function', async () => {
    const production = await newProduction([
      `create table loans as select n as id, n as days from generate_series(1, 5) as n;
      create table fees (id int primary key, fee int); create table lengths (days int); ${fee(2)}`,
    ]);
    const repo = tempRepo({
      '1_fee.sql': fee(2),
      '2_fees.sql': `${scratch} do $$ begin truncate fees; insert into fees select id, fee(days) from t; end $$`,
      '3_lengths.sql': `${scratch} truncate lengths; insert into lengths select days from t`,
    });
    const { said, rollback } = await check({ ...repo, warehouse: production.url }, { '1_fee.sql': fee(3) });
    expect(said).toContain('fees.fee changes in 5 rows');
    expect(said).not.toMatch(/already exists|No compared table shows/);
    expect(rollback.find(({ command }) => command?.startsWith('psql'))?.command).toMatch(
      /1_fee.sql &&\n.*2_fees.sql/,
    );
  });
});
