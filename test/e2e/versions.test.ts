import { chmodSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { dbtProject, LIBRARY, RENAME } from '../support/dbt-project.js';
import { DBTS, runOn } from '../support/duckdbs.js';
import { fix, hashOf } from '../support/pipelines.js';
import { tempDir, tempRepo } from '../support/repo.js';

const buildConfig = (repo: string) =>
  tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines: [{ id: 'p', repo }] }) });

it.each([
  ['oldest', '1.8', '1.1'],
  ['older', '1.9', '1.3'],
  ['newest', '1.12', '2.0'],
] as const)('repairs a project on the %s dbt, %s with DuckDB %s', async (release, dbt, duckdb) => {
  const project = dbtProject(
    {
      'dbt_project.yml': `${LIBRARY['dbt_project.yml']}on-run-start: ["set memory_limit = '1GB'", "create table if not exists runs (n int); insert into runs values (1)"]\n`,
      'seeds/branches.csv': 'branch_id,town\n0,Ely\n1,"St Ives, Cambs"\n2,\n',
      'models/by_town.sql': `{{ config(materialized='incremental', unique_key='id') }}
        select id, town, hours from {{ ref('loans') }} join {{ ref('branches') }} using (branch_id)
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}`,
    },
    // Large enough for its tables to be shared.
    {
      dbt: DBTS[release],
      load: 'create table raw.scans as select hash(i) a, hash(i, 1) b from range(2200000) t (i)',
    },
  );
  project.build(true);
  project.sql(`${RENAME}; insert into raw.loans values (300, 1, 5)`);
  project.build(false);
  const before = hashOf(project.warehouse);

  const run = await project.fix();
  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
  expect(run.proof?.tables.find(({ name }) => name === 'by_town')).toMatchObject({
    rows_before: 300,
    rows_after: 301,
  });
  expect(run.stderr.includes('the sandbox reads no files except seeds')).toBe(release === 'oldest');
  expect(run.stderr.includes('Copying all of')).toBe(release === 'oldest');
  const { stdout } = await midwatch(['doctor'], { cwd: buildConfig(project.dir), env: project.env });
  expect(stdout).toContain(`starts: dbt Core ${dbt}.`);
  expect(stdout).toContain(`Can read ${project.warehouse} with dbt's DuckDB ${duckdb}.`);
  expect(hashOf(project.warehouse)).toBe(before);
});

it('says which DuckDB is too old for the warehouse', async () => {
  const project = dbtProject({}, { dbt: DBTS.newest });
  const { code, stdout } = await midwatch(['doctor'], { cwd: buildConfig(project.dir) });
  expect([code, stdout]).toEqual([1, expect.stringContaining('written by a DuckDB newer than 1.5')]);
});

it('runs a SQL folder on the major version that made its warehouse, or the one that MIDWATCH_DUCKDB sets', async () => {
  const { dir } = tempRepo({
    'shares.sql': 'create or replace table shares as select 10 // n as share from counts',
  });
  const outcomeOn = async (release: 'shipped 1' | 'newest', env = {}) => {
    const warehouse = join(tempDir(), 'prod.duckdb');
    await runOn(release, warehouse, 'create table counts as select 0 as n');
    return (await fix({ dir, warehouse }, [], { env })).run;
  };
  expect(await outcomeOn('shipped 1')).toMatchObject({
    outcome: 'retry',
    evidence: expect.arrayContaining([expect.stringContaining("midwatch's own DuckDB 1.5")]),
  });
  for (const run of [await outcomeOn('newest'), await outcomeOn('shipped 1', { MIDWATCH_DUCKDB: '2' })])
    expect(run.symptom?.error).toContain('Division by zero');
});

it('refuses dbt 2 by name, as a Python package and as a binary', async () => {
  const venv = tempDir({
    'pyvenv.cfg': `home = ${dirname(DBTS.newest)}\n`,
    'bin/dbt': '#!/bin/sh\n',
    'bin/fusion': '\u007fELF',
    ...Object.fromEntries(
      ['3.11', '3.12', '3.13'].map((python) => [
        `lib/python${python}/site-packages/dbt-2.0.9.dist-info/METADATA`,
        'Name: dbt\nVersion: 2.0.9\n',
      ]),
    ),
  });
  symlinkSync(join(dirname(DBTS.newest), 'python'), join(venv, 'bin/python'));
  const { dir } = dbtProject();
  for (const [name, said] of [
    ['dbt', 'is dbt 2 (2.0.9)'],
    ['fusion', 'does not support dbt 2 (Fusion)'],
  ]) {
    const env = { MIDWATCH_DBT: join(venv, 'bin', name) };
    chmodSync(env.MIDWATCH_DBT, 0o755);
    const [run, doctor] = [
      await midwatch(['fix', dir, '--json'], { env }),
      await midwatch(['doctor'], { cwd: buildConfig(dir), env }),
    ];
    expect([run.code, run.stdout]).toEqual([2, expect.stringContaining(said)]);
    expect([doctor.code, doctor.stdout]).toEqual([1, expect.stringContaining(said)]);
  }
});
