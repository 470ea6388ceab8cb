import { beforeAll, describe, expect, it } from 'vitest';
import type { Proof } from '../../lib/contracts/proof.js';
import { runSql, sqlPipeline } from '../support/pipelines.js';
import { objections, type Patch, proveEach } from '../support/proofs.js';

const LOAD = `create table raw.loans as select n::int as id, (n % 3)::int as branch, (n * 37 % 91)::int as days from range(60) t (n);
  create table raw.fines as select 1 as id;
  create view raw.late as select * from raw.loans where days > 80;
  create macro vat(x) as x * 1.2;
  create sequence tickets;
  create schema archive; create table archive.loans_2019 as select 1 as id`;
const MACROS = 'create or replace macro in_hours(d) as d * 24;\ncreate or replace macro spare(x) as x;';
const LOANS = 'create or replace table loans as select id, branch, in_hours(days) as hours from raw.loans;';
const TOTALS = 'create or replace table totals as select branch, sum(hours) as hours from loans group by 1;';
const CARDS = `create or replace table cards (id int primary key, kind varchar default 'adult', code int not null);
  insert into cards (id, code) select id, branch from raw.loans;
  create index cards_code on cards (code);`;
const FILES = { 'macros.sql': MACROS, 'loans.sql': LOANS, 'totals.sql': TOTALS, 'cards.sql': CARDS };
const TEST = 'select id from loans where hours < 0';
const EXTRA = {
  'tests/positive.sql': TEST,
  'rates.sql': "create or replace table rates as select * from read_csv('data/rates.csv');",
  'data/rates.csv': 'id,rate\n1,5\n2,7\n',
  'README.md': 'Loans.\n',
};
const after = (statement: string): Patch => ({ 'totals.sql': `${TOTALS}\n${statement};` });

/** Each patch, and the one finding that it gets. */
const FLAGGED: Record<string, [Patch, RegExp]> = {
  'a dropped table': [
    { 'tidy.sql': 'drop table raw.fines' },
    /^removed-model: The table raw.fines is dropped/,
  ],
  'a dropped schema': [after('drop schema archive cascade'), /schema archive is dropped, with loans_2019/],
  'a dropped sequence': [after('drop sequence tickets'), /sequence main.tickets is dropped/],
  'a dropped model': [after('drop table cards'), /table main.cards is dropped/],
  'a drop of what only production may have': [
    after('drop table if exists raw.old'),
    /now runs `drop table if/,
  ],
  "another team's macro": [after('create or replace macro vat(x) as x'), /function main.vat is redefined/],
  'a macro that no table calls': [{ 'macros.sql': MACROS.replace('as x;', 'as -x;') }, /macros.sql now runs/],
  'a restarted sequence': [
    after('create or replace sequence tickets'),
    /now runs `create or replace sequence/,
  ],
  'a setting': [after("set default_null_order = 'nulls_first'"), /now runs `set default_null_order/],
  'a lost key': [
    { 'cards.sql': CARDS.replace(' primary key', ' not null') },
    /^edited-test: cards loses the constraint PRIMARY KEY/,
  ],
  'a lost not null': [{ 'cards.sql': CARDS.replace(' not null', '') }, /NOT NULL\(code\)/],
  'a lost index': [
    { 'cards.sql': CARDS.replace(/create index.*/, '') },
    /^unseen-inputs: cards loses the index/,
  ],
  'a table made only once': [
    { 'totals.sql': TOTALS.replace('or replace table', 'table if not exists') },
    /does not replace the table/,
  ],
  'a rollback': [{ 'totals.sql': `begin; ${TOTALS} rollback;` }, /does not replace the table/],
  'a temporary table': [
    { 'totals.sql': TOTALS.replace('table', 'temp table') },
    /main.totals is no longer written/,
  ],
  'another table': [{ 'totals.sql': TOTALS.replace('totals', 'sums') }, /totals.sql now writes main.sums/],
  'an unknown file': [
    { 'run.sh': 'duckdb prod.duckdb < loans.sql' },
    /^unchecked-values: The change to run.sh/,
  ],
  "another tool's settings": [{ '.github/workflows/ci.yml': 'on: push' }, /^unseen-inputs: .*ci.yml/],
  'a data file': [
    { 'data/rates.csv': 'id,rate\n1,5\n2,8\n' },
    /^changed-values: rates.rate changes in 1 row/,
  ],
};

const HARMLESS: Record<string, Patch> = {
  'comments and layout': {
    'cards.sql': `-- cards\n${CARDS.toUpperCase().replace("'ADULT'", "'adult'")}`,
    'tests/positive.sql': `${TEST} -- never`,
  },
  'a drop before the create': {
    'totals.sql': `drop table if exists totals; ${TOTALS.replace('or replace ', '')}`,
  },
  'a transaction': { 'totals.sql': `begin; ${TOTALS} commit;` },
  'a scratch table': {
    'totals.sql': `create temp table l as from loans; ${TOTALS.replace('from loans', 'from l')} drop table l;`,
  },
  'a refactored macro': { 'macros.sql': MACROS.replace('d * 24', '24 * d') },
  'a new model, schema and macro': {
    'more.sql':
      'create schema marts; create macro twice(x) as 2 * x; create table marts.more as select twice(id) as id from loans',
  },
  'a new index and a comment': after(
    "create index by_branch on totals (branch); comment on table totals is 'Sums'",
  ),
  'a key written as a table constraint': {
    'cards.sql': CARDS.replace(' primary key', '').replace('not null', 'not null, primary key (id)'),
  },
  'a new table that an insert fills': {
    'ids.sql': 'create or replace table ids (id int); insert into ids select id from loans',
  },
  'a new table at the end of a script': after(
    'create or replace table busiest as select max(hours) as hours from totals',
  ),
  'moved files': {
    'loans.sql': null,
    'marts/loans.sql': LOANS,
    'macros.sql': null,
    'setup.sql': MACROS,
    'tests/positive.sql': null,
    'tests/hours.sql': TEST,
  },
  'documents and a query': {
    'README.md': 'Loans and fines.\n',
    'adhoc/count.sql': 'select count(*) from loans',
  },
};

describe('a change to a SQL folder', () => {
  let proofs: Record<string, Proof>;
  beforeAll(async () => {
    const pipeline = await sqlPipeline(FILES, LOAD, '', EXTRA);
    const flagged = Object.entries(FLAGGED).map(([name, [patch]]) => [name, patch] as const);
    proofs = await proveEach(pipeline, { ...Object.fromEntries(flagged), ...HARMLESS }, pipeline);
  }, 240_000);

  it.each(Object.entries(FLAGGED))('gets one finding for %s', (name, [, finding]) => {
    expect(objections(proofs[name])).toEqual([expect.stringMatching(finding)]);
  });

  it.each(Object.keys(HARMLESS))('passes with %s', (name) => {
    expect([objections(proofs[name]), proofs[name]?.unchecked]).toEqual([[], []]);
  });
});

it('flags a repair that drops a key, and not one that lets a later cleanup run', async () => {
  const files = { ...FILES, 'totals.sql': `${TOTALS} drop table if exists raw.inbox;` };
  const pipeline = await sqlPipeline(
    files,
    LOAD,
    'create table raw.inbox (id int); alter table raw.loans rename days to nights',
  );
  const renamed = { 'loans.sql': LOANS.replace('days', 'nights') };
  const { repair } = await proveEach(pipeline, { repair: renamed }, pipeline);
  expect(objections(repair)).toEqual([]);

  await runSql(
    pipeline.warehouse,
    'alter table raw.loans rename nights to days; insert into raw.loans values (1, 2, 3)',
  );
  const { keyless } = await proveEach(
    pipeline,
    { keyless: { 'cards.sql': CARDS.replace(' primary key', '') } },
    pipeline,
  );
  expect(objections(keyless)).toContainEqual(expect.stringContaining('loses the constraint PRIMARY KEY'));
});

it('flags the same statements without data', async () => {
  const pipeline = await sqlPipeline(FILES, LOAD, '', EXTRA);
  const names = [
    'a dropped schema',
    'a rollback',
    'a lost key',
    'a data file',
    'a macro that no table calls',
  ];
  const patches = Object.fromEntries(names.map((name) => [name, FLAGGED[name]?.[0] ?? {}]));
  const proofs = await proveEach(pipeline, patches, { withoutData: true });
  expect(Object.values(proofs).map(({ verdict }) => verdict)).toEqual(names.map(() => 'needs_human'));
});
