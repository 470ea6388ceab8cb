import { describe, expect, it } from 'vitest';
import { dbtProject, LIBRARY } from '../support/dbt-project.js';
import { fix, runSql, sqlPipeline } from '../support/pipelines.js';

const LOAD = `create table raw.loans as
  select n as id, n % 4 as branch_id, 'branch ' || n % 4 as branch, n % 7 as shelf, (n * 37 % 91)::int as days from range(200) t (n)`;
const LOANS =
  'create or replace table loans as\nselect\n    id,\n    branch_id,\n    branch,\n    shelf,\n    days\nfrom raw.loans\n';
const BRANCHES =
  'create or replace table branches as\nselect\n    branch_id,\n    sum(days) as days\nfrom loans\nwhere days > 1\ngroup by 1\n';

async function repaired(commits: Record<string, string>[], { drift = '', hasRun = false, tests = {} } = {}) {
  const pipeline = await sqlPipeline({ 'loans.sql': LOANS, 'branches.sql': BRANCHES }, LOAD, '', tests);
  for (const [at, files] of commits.entries()) pipeline.commit(files, `Edit ${at + 1}`);
  await runSql(
    pipeline.warehouse,
    [...(hasRun ? [...commits.flatMap(Object.values), BRANCHES] : []), drift].join(';\n'),
  );
  const { run } = await fix(pipeline);
  return { run, show: (file: string) => `${pipeline.git('show', `${run.branch}:${file}`)}\n` };
}

describe('in a SQL folder', () => {
  it('corrects a typo in a new filter, and keeps the filter and a later edit of its line', async () => {
    const filtered = (filter: string) => ({ 'branches.sql': BRANCHES.replace('days > 1', filter) });
    const { run, show } = await repaired([
      filtered('shlef > 0 and days > 1'),
      filtered('shlef > 0 and days > 5'),
    ]);
    expect(run.root_cause).toMatch(/^Commit \w+ \("Edit 1".* a typo \(`shlef` for `shelf`\)/);
    expect(show('branches.sql')).toBe(filtered('shelf > 0 and days > 5')['branches.sql']);
  });

  it('corrects a mistake that another one hid', async () => {
    const { run, show } = await repaired([
      { 'loans.sql': LOANS.replace('from', 'form') },
      { 'branches.sql': BRANCHES.replace('sum(days)', 'sum(days') },
    ]);
    expect(run.root_cause).toMatch(/"Edit 1".*"Edit 2"/);
    expect([show('loans.sql'), show('branches.sql')]).toEqual([LOANS, BRANCHES]);
  });

  it('completes a GROUP BY only if that splits no row', async () => {
    const adding = (column: string) => BRANCHES.replace('as days', `as days,\n    ${column}`);
    const same = await repaired([{ 'branches.sql': adding('branch') }]);
    expect(same.show('branches.sql')).toBe(adding('branch').replace('by 1', 'by 1, 3'));
    const finer = await repaired([{ 'branches.sql': adding('shelf') }]);
    expect(finer.show('branches.sql')).toBe(BRANCHES);
    expect(finer.run.verdict).toBe('needs_human');
    expect(finer.run.evidence.join()).toContain('from 4 rows to 28');
  });

  it('does not take a column that has gone for a typo in a commit that ran', async () => {
    const { run } = await repaired(
      [{ 'loans.sql': LOANS.replace('    id,', '    id,\n    shelf + 1 as place,') }],
      {
        hasRun: true,
        drift: 'alter table raw.loans drop shelf; alter table raw.loans add shelfs int default 3',
      },
    );
    expect(run.outcome).toBe('escalate');
    expect(run.root_cause).not.toContain('Edit 1');
  });

  it('does not blame or revert a commit that has run, when new data fails in its code', async () => {
    const { run } = await repaired(
      [{ 'loans.sql': LOANS.replace('    id,', '    id,\n    upper(branch) as sign,') }],
      {
        hasRun: true,
        drift: 'create or replace table raw.loans as select * replace ([branch] as branch) from raw.loans',
      },
    );
    expect(run.outcome).toBe('escalate');
    expect(run.root_cause).not.toMatch(/Commit .* broke/);
  });

  it('says that a commit may hold a latent bug, when it may have run before', async () => {
    const { run } = await repaired([{ 'loans.sql': LOANS.replace('    days', '    days * 2 as days') }], {
      hasRun: true,
      drift: 'update raw.loans set days = 101 where id = 3',
      tests: { 'tests/short.sql': 'select id from loans where days > 200' },
    });
    expect(run.outcome).toBe('escalate');
    expect(run.root_cause).toMatch(/without commit \w+ \("Edit 1".* is not known: .* a latent bug/);
  });
});

describe('in a dbt project', () => {
  it('names a commit that breaks a contract', async () => {
    const project = dbtProject({
      'models/loans.yml': `models:
        - name: loans
          config: {contract: {enforced: true}}
          columns: [{name: id, data_type: int}, {name: branch_id, data_type: int}, {name: hours, data_type: int}]\n`,
    });
    project.build(true);
    project.commit(
      { 'models/loans.sql': LIBRARY['models/loans.sql'].replace('days * 24', 'cast(days * 24 as double)') },
      'Allow part hours',
    );
    expect((await project.fix()).root_cause).toMatch(
      /^Commit \w+ \("Allow part hours".* `hours` is DOUBLE, and its contract says INTEGER/,
    );
  });

  it('names the package whose new version lacks a macro', async () => {
    const pin = (version: string) => ({
      'packages.yml': `packages: [{package: acme/units, version: ${version}}]\n`,
    });
    const project = dbtProject({
      ...pin('1.0.0'),
      'dbt_packages/units/dbt_project.yml': 'name: units\n',
      'dbt_packages/units/macros/hours.sql': '{% macro to_hours(days) %}{{ days }} * 24{% endmacro %}',
      'models/loans.sql': "select id, {{ units.hours('days') }} as hours from {{ source('raw', 'loans') }}\n",
    });
    project.commit(pin('2.0.0'), 'Update packages');
    expect(await project.fix()).toMatchObject({
      outcome: 'escalate',
      owner: 'Ada Tester',
      root_cause: expect.stringMatching(/changed the package units from 1.0.0 to 2.0.0.* `units.hours`/),
    });
  });

  it('corrects a loop in an ephemeral model, and keeps the column that the commit added', async () => {
    const sums = (limits: string, guard: string) => `{{ config(materialized='ephemeral') }}
select branch_id,
{% for limit in [${limits}] %}
  sum(case when hours > {{ limit }} then 1 end) as over_{{ limit }}{% if ${guard} %},{% endif %}
{% endfor %}
from {{ ref('loans') }} group by 1\n`;
    const project = dbtProject({
      'models/sums.sql': sums('24, 48', 'not loop.last'),
      'models/branches.sql': "select * from {{ ref('sums') }}\n",
    });
    project.build(true);
    project.commit({ 'models/sums.sql': sums('24, 48, 96', 'loop.first') }, 'Count four days');
    const run = await project.fix();
    expect(run.root_cause).toMatch(/"Count four days".*Jinja loop in models\/sums.sql/);
    expect(`${project.git('show', `${run.branch}:models/sums.sql`)}\n`).toBe(
      sums('24, 48, 96', 'not loop.last'),
    );
  });

  it('names the author of a commit that breaks a unit test', async () => {
    const weeks = (hours: number) => ({
      'models/weeks.sql': `select id, hours / ${hours} as weeks from {{ ref('loans') }}\n`,
    });
    const project = dbtProject({
      ...weeks(168),
      'models/weeks.yml': `unit_tests:
        - {name: a_week, model: weeks, given: [{input: "ref('loans')", rows: [{id: 1, hours: 168}]}], expect: {rows: [{weeks: 1}]}}\n`,
    });
    project.build(true);
    project.commit(weeks(120), 'Count working weeks');
    expect(await project.fix()).toMatchObject({
      outcome: 'escalate',
      owner: 'Ada Tester',
      root_cause: expect.stringMatching(/^Commit \w+ \("Count working weeks".* broke .*a_week/),
    });
  });
});
