import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { midwatch } from '../support/cli.js';
import { startApi } from '../support/http.js';
import { dbtProject } from '../support/projects.js';
import { tempDir, tempRepo } from '../support/repo.js';

const runResults = (status: string, message?: string) =>
  JSON.stringify({
    metadata: { invocation_id: 'one' },
    args: { which: 'build' },
    results: [{ unique_id: 'model.shop.orders', status, message }],
  });

test("reports real dbt's results, its log, and a project that stops parsing", async () => {
  const api = await startApi();
  const repo = tempRepo({
    ...dbtProject(),
    'models/totals.sql': "select nope from {{ ref('orders') }}",
    'models/other.sql': 'select 1 as id',
    'tests/no_others.sql': "select * from {{ ref('other') }}",
  });
  const dbt = (...args: string[]) =>
    spawnSync(process.env.MIDWATCH_DBT ?? '', args, { cwd: repo.dir, encoding: 'utf8' });
  const report = async (...args: string[]) => {
    const { code, stderr } = await midwatch(['report', ...args], { cwd: repo.dir, env: api.env });
    expect(code, stderr).toBe(0);
    return api.dispatcherApi.triggers.at(-1);
  };

  const { stdout } = dbt('--log-format', 'json', 'build', '--target', 'dev', '--vars', '{day: 3}');
  const totals = { node: 'model.shop.totals', error: expect.stringContaining('"nope"') };
  const failed = { node: 'test.shop.no_others', error: expect.stringContaining('Got 1 result') };
  expect(await report('target', '--exit-code', '1')).toMatchObject({
    pipeline_id: 'shop',
    failures: expect.arrayContaining([
      expect.objectContaining({ ...totals, upstream: ['model.shop.orders'] }),
      expect.objectContaining({ ...failed, upstream: ['model.shop.other'] }),
    ]),
    is_complete: true,
    passed: expect.arrayContaining(['model.shop.orders']),
    invocation: { commit: repo.git('rev-parse', 'HEAD'), target: 'dev', vars: { day: 3 } },
  });

  repo.write({ 'out.log': stdout.replace(/^/gm, '[02:00] INFO - ') });
  await report('out.log');
  expect(api.dispatcherApi.triggers).toHaveLength(1);
  await api.post('/v1/triggers/dbt?pipeline_id=again', stdout);
  expect(api.dispatcherApi.triggers[1]).toMatchObject({
    failures: expect.arrayContaining([expect.objectContaining(totals), expect.objectContaining(failed)]),
    invocation: { target: 'dev' },
  });
  expect(api.dispatcherApi.triggers[1]?.is_complete).toBeUndefined();

  dbt('build', '--fail-fast');
  expect(await report('target')).toMatchObject({ status: 'failed', is_complete: undefined });

  repo.write({ 'models/totals.sql': "select * from {{ ref('gone') }}" });
  expect(dbt('build').status).toBe(2);
  expect(await report('target')).toMatchObject({
    status: 'failed',
    failures: [],
    error: expect.stringMatching(/^Compilation Error[^]*'gone' which was not found$/),
  });
});

test.each([
  ['an old success', runResults('success'), '1'],
  ['an old failure', runResults('error'), '2'],
  ['half a file', '{"metadata": {', '137'],
  ['no file', undefined, '2'],
])('--exit-code reports a new failure over %s', async (_, results, code) => {
  const api = await startApi();
  const cwd = tempDir({ ...dbtProject(), ...(results && { 'target/run_results.json': results }) });
  await midwatch(['report', 'target', '--exit-code', code], { cwd, env: api.env });
  expect(api.dispatcherApi.triggers).toMatchObject([
    { pipeline_id: 'shop', status: 'failed', failures: [], error: expect.stringContaining(code) },
  ]);
});

test('tries again while the store is down, and sends no secret', async () => {
  const api = await startApi();
  vi.spyOn(api.dispatcherApi, 'accept').mockRejectedValueOnce(new Error('restarting'));
  const dir = tempDir({ 'run_results.json': runResults('error', `hunter2hunter2 ${'x'.repeat(6e6)}`) });
  const result = await midwatch(['report', dir, '--json'], {
    env: { ...api.env, DB_PASSWORD: 'hunter2hunter2' },
  });
  expect(result.json()).toMatchObject({ status: 'failed', run_ids: ['run0'] });
  expect(api.dispatcherApi.triggers[0]?.failures[0]?.error).toMatch(/^\[redacted\] x/);
});

test('says what is wrong', async () => {
  const api = await startApi();
  const cwd = tempDir({ 'run_results.json': runResults('success'), 'other.json': '{}' });
  const report = (path: string, env = {}) =>
    midwatch(['report', path, '--retries', '0'], { cwd, env: { ...api.env, ...env } });
  const saying = (code: number, text: string) => ({ code, stderr: expect.stringContaining(text) });
  expect(await report(join(cwd, 'target'))).toMatchObject(saying(2, '--exit-code'));
  expect(await report('other.json')).toMatchObject(saying(2, 'results is missing'));
  expect(await report('.', { MIDWATCH_URL: undefined })).toMatchObject(saying(2, 'MIDWATCH_URL'));
  expect(await report('.', { MIDWATCH_TOKEN: 'wrong' })).toMatchObject(saying(2, '401'));
  vi.spyOn(api.dispatcherApi, 'accept').mockRejectedValue(new Error('down'));
  expect(await report('.')).toMatchObject(saying(1, '503'));
});
