import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { withWorkspace } from '../../agent-image/stages/check.js';
import { buildCheckSpec } from '../../cli/check.js';
import { midwatch, startMidwatch } from '../support/cli.js';
import { hashOf, type RunDocument, runSql } from '../support/pipelines.js';
import { type Files, tempDir, tempRepo } from '../support/repo.js';

const PROJECT = 'name: depot\nprofile: depot\nmodels:\n  +materialized: table\n';
const profileWith = (settings: string) =>
  `depot:\n  target: prod\n  outputs:\n    prod: {type: duckdb, ${settings}}\n`;

function project(files: Files, settings = 'path: ":memory:"') {
  return tempRepo({ 'dbt_project.yml': PROJECT, 'profiles.yml': profileWith(settings), ...files });
}

it('repairs a project in a subfolder with a package, an outside profile and an attached database', async () => {
  const data = tempDir();
  const [main, lake] = [join(data, 'production.duckdb'), join(data, 'lake.db')];
  await runSql(lake, 'create table parcels as select n as id, n * 31 % 97 as grams from range(99) t (n)');
  await runSql(
    main,
    'create table parcels as select n as id, n * 31 % 97 / 1000 as kilos from range(90) t (n)',
  );
  const profiles = tempDir({
    'profiles.yml': profileWith(
      `path: "{{ env_var('DEPOT_DB') }}", attach: [{path: "${lake}", alias: landing}], settings: {TimeZone: Asia/Tokyo}`,
    ),
  });
  const repo = tempRepo({
    'units/dbt_project.yml': 'name: units\n',
    'units/macros/kilos.sql': '{% macro kilos(column) %}{{ column }} / 1000{% endmacro %}',
    'my dbt/dbt_project.yml': PROJECT,
    'my dbt/packages.yml': 'packages:\n  - local: ../units\n',
    'my dbt/models/sources.yml':
      'sources:\n  - {name: app, database: landing, schema: main, tables: [{name: parcels}]}\n',
    'my dbt/models/base.sql':
      "{{ config(materialized='ephemeral') }} select id, {{ units.kilos('weight') }} as kilos from {{ source('app', 'parcels') }}",
    'my dbt/models/parcels.sql': "select * from {{ ref('base') }}",
    'my dbt/models/audit.sql': "{{ config(database='landing') }} select 1 as one",
    'my dbt/tests/zone.sql': "select 1 where current_setting('TimeZone') <> 'Asia/Tokyo'",
  });
  const before = [main, lake].map(hashOf);
  const env = { DEPOT_DB: main, DBT_PROFILES_DIR: profiles };
  const run = (await midwatch(['fix', join(repo.dir, 'my dbt'), '--json'], { env })).json<RunDocument>();

  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
  expect(repo.git('show', `${run.branch}:my dbt/models/base.sql`)).toContain("units.kilos('grams')");
  expect([main, lake].map(hashOf)).toEqual(before);
  expect(readdirSync(data).sort()).toEqual(['lake.db', 'production.duckdb']);
});

it('keeps a committed hook from reaching production', async () => {
  const warehouse = join(tempDir(), 'prod.duckdb');
  await runSql(warehouse, 'create table precious as select 1');
  const hook = `attach '${warehouse}' as live; drop table live.precious`;
  const repo = project(
    { 'models/a.sql': `{{ config(pre_hook="${hook}") }} select 1 as one` },
    `path: "${warehouse}"`,
  );
  const run = (await midwatch(['fix', repo.dir, '--json'])).json<RunDocument>();
  expect(run.root_cause).toMatch(/^Not established\..* the sandbox cannot ATTACH/);
  expect(await runSql(warehouse, '', 'from precious')).toEqual([['1']]);
});

it('names the file of a parse error', async () => {
  const repo = project({ 'models/a.sql': "select * from {{ ref('nowhere') }}" });
  const run = (await midwatch(['fix', repo.dir, '--json'])).json<RunDocument>();
  expect(run).toMatchObject({ outcome: 'escalate', symptom: { file: 'models/a.sql' } });
  expect(run.root_cause).toContain('nowhere');
});

it('names the error of an ephemeral model, which dbt only prints', async () => {
  const repo = project({
    'models/a.sql': "{{ config(materialized='ephemeral') }} select {{ var('grace') }} as minutes",
    'models/b.sql': "select * from {{ ref('a') }}",
  });
  const run = (await midwatch(['fix', repo.dir, '--json'])).json<RunDocument>();
  expect(run.symptom).toMatchObject({ file: 'models/a.sql', error: expect.stringContaining("var 'grace'") });
});

it.each([
  ['path: "md:depot"', 'is not a local file'],
  ['path: nowhere.duckdb', 'which does not exist'],
  [`path: "{{ env_var('DEPOT_UNSET') }}"`, 'reads DEPOT_UNSET'],
  ['attach: [{path: "dbname=x", type: postgres}]', 'holds a postgres database'],
])('refuses a profile with %s', async (settings, message) => {
  const { code, stdout } = await midwatch([
    'fix',
    project({ 'models/a.sql': 'select 1' }, settings).dir,
    '--json',
  ]);
  expect(stdout).toContain(message);
  expect(code).toBe(2);
});

it('leaves no dbt process and no sandbox after Ctrl-C in a hung build', async () => {
  const repo = project({ 'models/slow.sql': 'select sum(hash(range)) as total from range(1e15::bigint)' });
  const { child, home, done } = startMidwatch(['fix', repo.dir]);
  const scratch = join(home, 'scratch');
  await vi.waitFor(
    () => expect(readdirSync(scratch, { recursive: true }).join()).toContain('run/depot'),
    90_000,
  );
  const processes = () =>
    execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' })
      .trim()
      .split('\n')
      .map((line) => line.trim().split(/\s+/));
  const family = new Set([String(child.pid)]);
  for (const pid of family) for (const [kid = '', parent] of processes()) if (parent === pid) family.add(kid);
  expect(family.size).toBeGreaterThanOrEqual(3);

  child.kill('SIGINT');
  await done;
  await vi.waitFor(
    () =>
      expect(processes().filter(([pid = '', , state]) => family.has(pid) && !state?.startsWith('Z'))).toEqual(
        [],
      ),
    10_000,
  );
  expect(readdirSync(scratch)).toEqual([]);
});

it('goes on with a new dbt when one is killed', async () => {
  const repo = project({ 'models/a.sql': 'select 1 as one' });
  const base = repo.git('rev-parse', 'HEAD').trim();
  const change = { base, head: base };
  const spec = await buildCheckSpec(repo.dir, change, {});
  const task = { spec, signal: new AbortController().signal, report: async () => {} };
  const outcomes = await withWorkspace(task, change, async ({ pipeline }) => {
    const children = execFileSync('pgrep', ['-P', String(process.pid), '-f', 'dbt/worker.py'], {
      encoding: 'utf8',
    });
    process.kill(Number(children), 'SIGKILL');
    return [
      (await pipeline.build(base)).fatal?.error,
      (await pipeline.build(base)).results.get('model.depot.a')?.status,
    ];
  });
  expect(outcomes).toEqual(['dbt was killed by SIGKILL.', 'pass']);
});

it('ends a hung build at the timeout', async () => {
  const repo = project({ 'models/slow.sql': 'select sum(hash(range)) as total from range(1e15::bigint)' });
  const { json } = await midwatch(['fix', repo.dir, '--json', '--timeout-minutes', '0.2']);
  expect(json().outcome).toBe('capped');
});
