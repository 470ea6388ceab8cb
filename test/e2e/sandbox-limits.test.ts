import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { dbtProject, LIBRARY } from '../support/dbt-project.js';
import { fix, type RunDocument, sqlPipeline } from '../support/pipelines.js';
import { type Files, tempDir } from '../support/repo.js';

const LOCAL = 'create or replace table loans as select id, days from raw.loans';
const REMOTE = "create or replace table rates as select id, rate from 's3://rates/all.parquet'";
const FINES =
  'create or replace table fines as select id, days * rate as fine from loans join rates using (id)';
const LOAD = `create table raw.loans as select n as id, n * 37 % 91 as days from range(99) t (n);
  create table raw.other as select 1 as n; create table rates as select 1 as id, 2 as rate`;
const OTHER = 'create or replace table other as select n from raw.other';

/** Production can read `rates` from a bucket, and the sandbox cannot. */
const withRemoteInput = (drift = '') =>
  sqlPipeline({ 'loans.sql': LOCAL, 'fines.sql': FINES, 'other.sql': OTHER }, LOAD, drift, {
    'rates.sql': REMOTE,
  });

it("gives production's error, and no cause, when what failed cannot run", async () => {
  const { dir, warehouse } = await withRemoteInput();
  const cwd = tempDir({
    'midwatch.json': JSON.stringify({ version: 1, pipelines: [{ id: 'p', repo: dir, warehouse }] }),
  });
  const runWithFailedNode = async (node: string) => {
    const params = JSON.stringify({ pipeline_id: 'p', node, error: 'Conversion Error: bad rate' });
    return (await midwatch(['run', 'fix-broken-pipeline', params, '--json'], { cwd })).json<RunDocument>();
  };
  expect(await runWithFailedNode('fines')).toMatchObject({
    outcome: 'escalate',
    symptom: { node: 'fines', error: 'Conversion Error: bad rate' },
    root_cause: expect.stringMatching(
      /^Not established\. fines failed in production with: Conversion Error: bad rate\. midwatch could not run rates: the sandbox has no network/,
    ),
  });
  expect(await runWithFailedNode('other')).toMatchObject({
    outcome: 'retry',
    evidence: expect.arrayContaining([expect.stringContaining('Not checked: midwatch could not run rates')]),
  });
});

it('still repairs a real failure beside it, and says what it could not compare', async () => {
  const { run } = await fix(await withRemoteInput('alter table raw.loans rename days to days_out'));
  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'needs_human', extent: { others: [] } });
  expect(run.proof?.unchecked).toEqual([expect.stringContaining('midwatch could not run rates')]);
});

it.each<[string, Files, string]>([
  ['does not reach it', { 'other.sql': `${OTHER} where true` }, 'pass'],
  ['only adds a comment to it', { 'rates.sql': `-- Daily\n${REMOTE}` }, 'warn'],
  ['edits it', { 'rates.sql': `${REMOTE} where rate > 1` }, 'needs_human'],
  ['edits what waits for it', { 'fines.sql': FINES.replace('*', '+') }, 'needs_human'],
  ['adds another', { 'other.sql': OTHER.replace('raw.other', "'https://example.com/n.csv'") }, 'needs_human'],
  ['adds an export', { 'other.sql': `${OTHER}; copy other to '/exports/other.csv'` }, 'needs_human'],
  ['sets what the sandbox skips', { 'other.sql': `set s3_region = 'eu-west-1'; ${OTHER}` }, 'needs_human'],
  ['breaks something else', { 'other.sql': OTHER.replace('n from', 'm from') }, 'block'],
])('judges a change that %s', async (_name, files, verdict) => {
  const { dir, warehouse, commit } = await withRemoteInput();
  commit(files);
  const result = await midwatch(['check', dir, '--warehouse', warehouse, '--base', 'HEAD~', '--json']);
  expect(result.json()).toMatchObject({ verdict });
});

it('blames neither the pipeline nor a change for a variable that dbt was not given', async () => {
  const project = dbtProject({ 'models/region.sql': `select '{{ env_var("LIBRARY_REGION") }}' as region` });
  const said = 'midwatch could not run the project: dbt was not given LIBRARY_REGION';
  expect((await project.fix()).root_cause).toContain(said);
  expect(
    await project.check({ 'models/loans.sql': `-- Loans\n${LIBRARY['models/loans.sql']}` }),
  ).toMatchObject({
    verdict: 'needs_human',
    unchecked: [expect.stringContaining(said)],
  });
});

it('does not say "passes now" of what only a full refresh breaks', async () => {
  const project = dbtProject({
    'models/log.sql': `{{ config(materialized='incremental') }} select id from {{ ref('loans') }}
      {% if is_incremental() %} where false {% elif flags.FULL_REFRESH %} where idd > 0 {% endif %}`,
  });
  project.build(true);
  project.build(false, '--full-refresh');
  expect(await project.fix()).toMatchObject({
    outcome: 'escalate',
    root_cause: expect.stringContaining('The failed run used --full-refresh, which this run did not.'),
  });
});

it('passes a comment beside an older failure, and never a change to the profile', async () => {
  const project = dbtProject({ 'models/broken.sql': 'select nothing' });
  expect(
    await project.check({ 'models/loans.sql': `-- Loans\n${LIBRARY['models/loans.sql']}` }),
  ).toMatchObject({
    verdict: 'pass',
    unchecked: [],
    baseline: expect.stringContaining('on both sides, broken fails'),
  });
  expect(
    await project.check({ 'profiles.yml': LIBRARY['profiles.yml'].replace('prod.duckdb', 'other.duckdb') }),
  ).toMatchObject({
    verdict: 'needs_human',
    unchecked: [expect.stringContaining('The change to profiles.yml was not checked')],
  });
});

it('does not blame a Python model that production ran', async () => {
  const project = dbtProject({
    'models/inbox.py': `import glob\ndef model(dbt, session):\n    return session.sql(f"select {1 // len(glob.glob('inbox/*'))} as n")\n`,
    'models/counted.sql': "select m from {{ ref('inbox') }}",
  });
  mkdirSync(join(project.dir, 'inbox/monday'), { recursive: true });
  project.build(false);
  expect((await project.fix()).root_cause).toMatch(
    /counted failed in production with: .* could not run inbox: it passed in production's run.*ZeroDivisionError/,
  );
});

it("keeps production's row numbers in a large warehouse", async () => {
  const load = `create table raw.bulk as select hash(n) as a, hash(n, 1) as b from range(2400000) t (n);
    create table raw.log as from range(9) t (n); delete from raw.log where n = 1`;
  const files = {
    'numbered.sql': 'create or replace table numbered as select n, rowid as place from raw.log',
    'tests/in_place.sql': 'from numbered where n <> place',
  };
  const { dir, warehouse, commit } = await sqlPipeline(files, load, '');
  commit({ 'numbered.sql': `-- Numbered\n${files['numbered.sql']}` });
  const result = await midwatch(['check', dir, '--warehouse', warehouse, '--base', 'HEAD~', '--json']);
  expect(result.json()).toMatchObject({ verdict: 'pass' });
  expect(result.stderr).toContain('since numbered.sql reads rowid');
});

it("keeps a Python model from overwriting production's file", async () => {
  const exported = join(tempDir({ 'loans.txt': 'old' }), 'loans.txt');
  const model = `def model(dbt, session):\n    open('${exported}', 'w').write('new')\n    return dbt.ref('loans')\n`;
  expect(await dbtProject().check({ 'models/exported.py': model })).toMatchObject({
    verdict: 'needs_human',
    unchecked: [expect.stringContaining(`the sandbox does not write to ${exported}`)],
  });
  expect(readFileSync(exported, 'utf8')).toBe('old');
});

it('does not say "passes now" of a model that git ignores', async () => {
  const project = dbtProject({ '.gitignore': `${LIBRARY['.gitignore']}local.sql\n` });
  writeFileSync(join(project.dir, 'models/local.sql'), 'select nothing');
  project.build(false);
  expect(await project.fix()).toMatchObject({
    outcome: 'escalate',
    root_cause: expect.stringContaining('The commit has no model.library.local'),
  });
});
