import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { dbtProject } from '../support/dbt-project.js';
import { fix, type RunDocument, sqlPipeline } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';

const RULE = 'config: {loaded_at_field: seen_at, freshness: {error_after: {count: 6, period: hour}}}';
const sources = (tables: string) =>
  `sources: [{name: raw, meta: {owner: desk@library.example}, tables: [{name: loans}, ${tables}]}]\n`;
const loaded = (table: string, hours: number) =>
  `create or replace table raw.${table} as select timezone('UTC', now()) - interval ${hours} hour as seen_at;`;

const late =
  /raw\.visits is stale: .* 3 days 8 hours ago\. Its error_after is 6 hours, so it is 3 days 2 hours late/;

function staleProject() {
  const project = dbtProject(
    { 'models/sources.yml': sources(`{name: visits, ${RULE}}, {name: holds, ${RULE}}`) },
    { load: loaded('visits', 80) + loaded('holds', 1) },
  );
  project.checkFreshness(false);
  return project;
}

it('runs a failed freshness check again', async () => {
  const project = staleProject();
  expect(await project.fix()).toMatchObject({
    outcome: 'escalate',
    root_cause: expect.stringMatching(late),
    owner: 'desk@library.example',
    evidence: expect.arrayContaining(['These pass their freshness checks: raw.holds.']),
  });

  project.sql(loaded('visits', 2));
  expect(await project.fix()).toMatchObject({
    outcome: 'retry',
    root_cause: expect.stringContaining('The freshness check of raw.visits failed. It was run again'),
  });
});

it('names a stale source beside a failed build, and a rule that no longer runs', async () => {
  const project = staleProject();
  project.sql('drop table raw.loans');
  project.build(false);
  const beside = await project.fix();
  expect(beside.root_cause).toContain('raw.loans, which does not exist');
  expect(beside.root_cause).toMatch(late);

  project.sql(
    'create table raw.loans (id int, branch_id int, days int); alter table raw.visits rename seen_at to at_time',
  );
  rmSync(join(project.dir, 'target'), { recursive: true });
  expect(await project.fix()).toMatchObject({
    outcome: 'escalate',
    root_cause: expect.stringMatching(/named no model or test.* raw\.visits fails with an error: .*seen_at/),
  });
});

it('names the variable that turns off a source that never synced', async () => {
  const project = dbtProject({
    'models/sources.yml': sources('{name: fines}'),
    'models/fines.sql':
      "{{ config(enabled=var('using_fines', true)) }} select * from {{ source('raw', 'fines') }}",
  });
  expect(await project.fix()).toMatchObject({
    outcome: 'escalate',
    root_cause: expect.stringMatching(/never have synced.*`using_fines: false`.*desk@library\.example/),
    next_step: expect.stringContaining('disables 1 model (fines)'),
  });
});

describe('a folder of SQL files', () => {
  const LOAD = 'create table raw.loans as select n as id from range(50) t (n)';
  const reading = (table: string) => ({
    'loans.sql': `create or replace table loans as select id from ${table}`,
  });

  it.each(['raw.loan', 'rwa.loans'])(
    'blames the commit that wrote %s, though it is not the last',
    async (table) => {
      const pipeline = await sqlPipeline(reading('raw.loans'), LOAD);
      pipeline.commit(reading(table));
      const commit = pipeline.git('rev-parse', '--short=7', 'HEAD').trim();
      pipeline.commit({ 'README.md': 'Loans' });
      const { run } = await fix(pipeline);
      expect(run.root_cause).toContain(commit);
      expect(run.next_step ?? '').not.toContain('restore');
    },
  );

  it('does not say retry for a step that it cannot run', async () => {
    const { dir, warehouse } = await sqlPipeline(reading('raw.loans'), LOAD);
    const cwd = tempDir({
      'midwatch.json': JSON.stringify({ version: 1, pipelines: [{ id: 'p', repo: dir, warehouse }] }),
    });
    const params = JSON.stringify({ pipeline_id: 'p', node: 'upload_report' });
    const { json } = await midwatch(['run', 'fix-broken-pipeline', params, '--json'], { cwd });
    expect(json<RunDocument>()).toMatchObject({
      outcome: 'escalate',
      root_cause: expect.stringMatching(/upload_report is not a model.* not run again/),
    });
  });
});
