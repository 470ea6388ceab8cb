import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { midwatch } from '../support/cli.js';
import { dbtProject } from '../support/projects.js';
import { tempDir, tempRepo } from '../support/repo.js';

test('prints its version and its commands', async () => {
  expect(await midwatch(['--version'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^\d+\.\d+\.\d+/),
  });
  expect(await midwatch(['--help'])).toMatchObject({ code: 0, stdout: expect.stringContaining('validate') });
  expect((await midwatch([])).code).toBe(2);
});

test.each([
  [['fixx'], 'Did you mean fix?'],
  [['fix'], "missing required argument 'DIR'"],
  [['fix', 'absent'], 'absent is not a folder'],
  [['fix', '.', '--max-turns', 'ten'], 'Give a number'],
  [['fix', '.', '--max-turns', '0'], '--max-turns must be a whole number from 1'],
  [['fix', '.', '--vars', 'day=3'], 'as YAML or JSON'],
  [['fix', '.', '--fail-on', 'bad'], 'Allowed choices'],
  [['fix', '.', '--publish'], 'no GitHub remote'],
  [['fix', '.', '--config', 'absent.json'], 'does not exist'],
  [['run', 'fix-broken-pipelin', '{"pipeline_id": "1"}'], 'Did you mean "fix-broken-pipeline"?'],
  [['run', 'fix-broken-pipeline', '{"pipelineId": "1"}'], 'Did you mean "pipeline_id"?'],
  [['run', 'fix-broken-pipeline', '{"pipeline_id": "1", "vars": 1}'], 'vars must be an object'],
  [['run', 'fix-broken-pipeline', '{"pipeline_id": "1"}'], 'midwatch init'],
  [['runs', 'show', 'zzz'], 'There is no run'],
  [['runs', 'list', '--limit', '0'], '--limit must be'],
])('%j exits with 2, one JSON document and no stack', async (args, message) => {
  const { code, stderr, json } = await midwatch([...args, '--json'], { cwd: tempRepo(dbtProject()).dir });
  expect(json()).toEqual({ error: expect.stringContaining(message) });
  expect(stderr).toContain(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect(code).toBe(2);
});

test('init writes a config that validates, and never overwrites one', async () => {
  const repo = tempRepo({ ...dbtProject('shop', 'eu'), ...dbtProject('shop', 'us'), 'reports/a.sql': '' });
  repo.git('remote', 'add', 'origin', 'https://ada:hunter2@github.com/acme/shop.git');
  const cwd = repo.dir;
  expect((await midwatch(['init'], { cwd })).stdout).toContain('To do for reports: set "warehouse"');
  const url = 'https://github.com/acme/shop.git';
  expect(JSON.parse(readFileSync(join(cwd, 'midwatch.json'), 'utf8')).pipelines).toEqual([
    { id: 'shop', repo: url, path: 'eu', warehouse: 'eu/w.duckdb' },
    { id: 'reports', repo: url, path: 'reports' },
    { id: 'shop-2', repo: url, path: 'us', warehouse: 'us/w.duckdb' },
  ]);
  expect((await midwatch(['validate', '--json'], { cwd })).json()).toMatchObject({
    valid: true,
    warnings: [expect.stringContaining('eu/w.duckdb does not exist'), expect.stringContaining('us/w.duckdb')],
  });
  expect(await midwatch(['init'], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('already exists'),
  });
});

test('validate passes with no config, and refuses a pipeline that no workflow can run', async () => {
  expect((await midwatch(['validate'])).code).toBe(0);
  const dir = tempDir({ 'midwatch.json': '{"version": 1, "pipelines": [{"id": "a"}]}' });
  const result = await midwatch(['validate'], { env: { MIDWATCH_CONFIG: dir } });
  expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('"a" has no "repo"') });
});

test('`serve --publish` does not start without a credential', async () => {
  const config = { version: 1, pipelines: [{ id: 'shop', repo: 'https://github.com/acme/shop' }] };
  const cwd = tempDir({ 'midwatch.json': JSON.stringify(config) });
  const env = { GITHUB_TOKEN: '', GITHUB_APP_ID: '' };
  expect(await midwatch(['serve', '--port', '0', '--publish'], { cwd, env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Set GITHUB_TOKEN, or GITHUB_APP_ID'),
  });
});
