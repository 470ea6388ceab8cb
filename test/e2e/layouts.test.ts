import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { dbtProject, LIBRARY, RENAME } from '../support/dbt-project.js';
import { DBTS } from '../support/duckdbs.js';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';
import { tempDir, writeFiles } from '../support/repo.js';

const LOANS = LIBRARY['models/loans.sql'];
const COMMENT = { 'models/loans.sql': `-- One row a loan\n${LOANS}` };
const shelves = (column: string) =>
  `id,${column}\n${[12, 30, 18, 25, 7].map((n, id) => `${id},${n}\n`).join('')}`;

it('repairs a renamed column of a file outside git, and lets no change name another file', async () => {
  const sources = (glob: string) => ({
    'models/files.yml': `version: 2\nsources: [{name: inbox, meta: {external_location: "inbox/${glob}.csv"}, tables: [{name: shelves}]}]\n`,
  });
  const project = dbtProject(
    {
      ...sources('{name}_*'),
      'models/shelves.sql': "select id, slots from {{ source('inbox', 'shelves') }}",
    },
    { dbt: DBTS.older },
  );
  project.write({ 'inbox/shelves_1.csv': shelves('slots'), 'inbox/pay.csv': shelves('slots') });
  project.build(true);
  expect(await project.check(sources('pay'))).toMatchObject({
    verdict: 'needs_human',
    unchecked: [expect.stringContaining('inbox/pay.csv is not in git')],
  });
  project.write({ 'inbox/shelves_1.csv': shelves('capacity') });
  project.build(false);
  const run = await project.fix();
  expect(run).toMatchObject({
    verdict: 'pass',
    root_cause: expect.stringContaining('`inbox.shelves.slots` was renamed'),
  });
  expect(project.git('show', `${run.branch}:models/shelves.sql`)).toContain('capacity as slots');
});

it('repairs a SQL folder that reads a file by its absolute path', async () => {
  const lake = tempDir({ 'shelves.csv': shelves('slots') });
  const pipeline = await sqlPipeline(
    { 'shelves.sql': `create or replace table shelves as select id, slots from read_csv('${lake}/*.csv')` },
    'select 1',
  );
  writeFiles(lake, { 'shelves.csv': shelves('capacity') });
  expect((await fix(pipeline)).run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
});

it("measures a change to an external model, and leaves production's file alone", async () => {
  const file = join(tempDir(), 'loans.csv');
  const model = `{{ config(materialized='external', location='${file}') }}\n${LOANS}`;
  const project = dbtProject({ 'models/loans.sql': model });
  project.build(true);
  const before = readFileSync(file, 'utf8');
  expect(await project.check({ 'models/loans.sql': model.replace('24', '25') })).toMatchObject({
    findings: expect.arrayContaining([expect.objectContaining({ rule: 'changed-values' })]),
  });
  expect(readFileSync(file, 'utf8')).toBe(before);
});

it('passes a comment added to a non-deterministic model, beside a disabled model and with a lock file that git ignores', async () => {
  const project = dbtProject(
    {
      '.gitignore': `${LIBRARY['.gitignore']}dbt_packages/\npackage-lock.yml\n`,
      'packages.yml': 'packages: [{package: acme/outer, version: 1.0.0}]\n',
      'models/fines.sql': "{{ config(enabled=var('has_fines', false)) }} select 1 as id",
      'models/fines.yml': 'models: [{name: fines, columns: [{name: id, data_tests: [not_null]}]}]\n',
      'models/draw.sql': "select id, random() as lot from {{ ref('loans') }} where random() < 0.5",
    },
    { dbt: DBTS.newest },
  );
  const names = ['outer', 'inner'];
  project.write({
    'package-lock.yml': `packages:\n${names.map((name) => `  - {name: ${name}, package: acme/${name}, version: 1.0.0}\n`).join('')}sha1_hash: a\n`,
    ...Object.fromEntries(names.map((name) => [`dbt_packages/${name}/dbt_project.yml`, `name: ${name}\n`])),
  });
  expect(await project.check(COMMENT)).toMatchObject({
    verdict: 'pass',
    baseline: expect.stringContaining('only comments'),
  });
  // Jinja runs inside a comment.
  const hidden = `-- {{ "\\n" }} select * from (\n${LOANS} -- {{ "\\n" }} ) where id > 5\n`;
  expect((await project.check({ 'models/loans.sql': hidden })).verdict).toBe('needs_human');
});

it('names the commit that mistyped a column, though a unit test fails first', async () => {
  const project = dbtProject({
    'models/weeks.sql': "select\n  id,\n  hours / 168 as weeks\nfrom {{ ref('loans') }}\n",
    'models/weeks.yml': `unit_tests:
      - {name: a_week, model: weeks, given: [{input: "ref('loans')", rows: [{id: 1, hours: 168}]}], expect: {rows: [{weeks: 1}]}}\n`,
  });
  project.build(true);
  project.commit(
    { 'models/weeks.sql': "select\n  id,\n  huors / 168 as weeks\nfrom {{ ref('loans') }}\n" },
    'Tidy',
  );
  project.build(false);
  const run = await project.fix();
  expect(run.verdict).toBe('pass');
  expect(run.root_cause).toMatch(/^Commit \w+ \("Tidy".* changed `hours` to `huors`/);
});

it('repairs a slice of a project whose other models this warehouse has never had, past an aggregate that moved', async () => {
  const project = dbtProject({
    'models/loans.sql': `{{ config(materialized='view') }}\n${LOANS}`,
    'models/few.sql': "select id, hours from {{ ref('loans') }} where id < 20",
    'models/longest.sql': "select id % 100 as reader, max(hours) as hours from {{ ref('loans') }} group by 1",
    'models/vans.sql': 'select 1 as id',
    'models/deliveries.sql': "select * from {{ ref('loans') }} join {{ ref('vans') }} using (id)",
  });
  const select = ['--select', 'loans few longest'];
  project.build(true, ...select);
  project.sql(`${RENAME}; insert into raw.loans select 300 + n, 1, 100 + n from range(100) t (n)`);
  project.build(false, ...select);
  const run = await project.fix();
  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'warn' });
  expect(run.proof?.unchecked).toEqual([expect.stringContaining('also affects deliveries')]);
});

it('needs no profile for a dbt Cloud project, and keeps the name of its target', async () => {
  const project = dbtProject({ 'tests/target.sql': "select 1 where '{{ target.name }}' <> 'prod'" });
  project.build(true);
  project.sql(RENAME);
  project.commit({ 'profiles.yml': null });
  expect((await midwatch(['fix', project.dir])).stderr).toContain('A dbt Cloud project needs none');
  expect(await project.fix('--warehouse', project.warehouse, '--target', 'prod')).toMatchObject({
    verdict: 'pass',
  });
});

it('reads the log of a warehouse behind a link', async () => {
  const pipeline = await sqlPipeline(
    { 'a.sql': 'create or replace table a as select x from raw.t' },
    'create table raw.t as select 1 as x',
  );
  await runSql(pipeline.warehouse, 'pragma disable_checkpoint_on_shutdown; drop table raw.t');
  expect(existsSync(`${pipeline.warehouse}.wal`)).toBe(true);
  const warehouse = join(tempDir(), 'prod.duckdb');
  symlinkSync(pipeline.warehouse, warehouse);
  expect((await fix({ ...pipeline, warehouse })).run.root_cause).toContain('raw.t, which does not exist');
});
