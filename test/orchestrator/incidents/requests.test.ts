import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { loadConfig } from '../../../orchestrator/config/config.js';
import {
  buildDirectoryRequest,
  buildWorkflowRequest,
  type Overrides,
} from '../../../orchestrator/incidents/requests.js';
import { dbtProject } from '../../support/projects.js';
import { tempDir, tempRepo } from '../../support/repo.js';

const request = async (dir: string, overrides: Overrides = {}) =>
  buildDirectoryRequest(await loadConfig(), dir, overrides);

function failedProject(args: object, generated_at = '2100-01-01T00:00:00Z') {
  const repo = tempRepo(dbtProject('shop', 'dbt'));
  const results = [{ unique_id: 'model.shop.orders', status: 'error', message: 'boom' }];
  repo.write({
    'dbt/target/run_results.json': JSON.stringify({ metadata: { generated_at }, args, results }),
  });
  return repo.dir;
}

afterEach(() => void vi.unstubAllEnvs());

test("takes hints from dbt's last run, under the flags", async () => {
  const dir = failedProject({ target: 'prod', vars: { a: 1 }, select: ['orders'] });
  const node = 'model.shop.orders';
  const hints = { node, nodes: [node], error: 'boom', select: ['orders'] };
  expect((await request(dir)).failure).toEqual({ ...hints, target: 'prod', vars: { a: 1 } });
  expect((await request(dir, { target: 'ci', vars: {} })).failure).toEqual({
    ...hints,
    target: 'ci',
    vars: {},
  });
});

test('keeps only the target and variables of a failure from before the last commit', async () => {
  const { failure, caveats } = await request(
    failedProject({ target: 'prod', select: ['x'] }, '2001-01-01T00:00:00Z'),
  );
  expect(failure).toEqual({ target: 'prod', vars: {} });
  expect(caveats).toEqual([expect.stringContaining('older than the last commit')]);
});

test('says when a selector could not be repeated', async () => {
  expect((await request(failedProject({ selector: 'nightly' }))).caveats.join()).toContain('"nightly"');
});

test('output and other folders do not make a tree dirty; edits do, and the index is untouched', async () => {
  const repo = tempRepo(dbtProject('shop', 'dbt'));
  const index = readFileSync(join(repo.dir, '.git/index'));
  repo.write({ 'dbt/target/a.sql': '', 'dbt/.user.yml': '', 'dbt/w.duckdb': '', 'other/a.sql': '' });
  expect(await request(repo.dir)).toMatchObject({ caveats: [], failure: { vars: undefined } });

  repo.write({ 'dbt/models/orders.sql': 'select 2', 'dbt/models/new/é.sql': '' });
  expect((await request(repo.dir)).caveats).toEqual([
    expect.stringMatching(/^Uncommitted changes.*: dbt\/models\/orders.sql, dbt\/models\/new\/é.sql\.$/),
  ]);
  expect(readFileSync(join(repo.dir, '.git/index'))).toEqual(index);
});

test("publishing needs a remote and a whole credential, and the remote's own is not kept", async () => {
  const repo = tempRepo(dbtProject());
  const publish = () => request(repo.dir, { publish: true });
  await expect(publish()).rejects.toThrow('has no GitHub remote');
  repo.git('remote', 'add', 'origin', 'https://ada:hunter2@github.com/acme/shop.git');
  await expect(publish()).rejects.toThrow('--publish needs a credential');
  vi.stubEnv('GITHUB_TOKEN', 'token');
  expect(await publish()).toMatchObject({
    publish: true,
    github: { git_url: 'https://github.com/acme/shop.git' },
  });
  vi.stubEnv('GITHUB_APP_ID', '1');
  await expect(publish()).rejects.toThrow('--publish needs a credential');
});

test("a workflow's request holds its parameters, with secrets redacted", async () => {
  const settings = { version: 1, pipelines: [{ id: '123', repo: 'https://github.com/acme/shop' }] };
  const config = await loadConfig(tempDir({ 'midwatch.json': JSON.stringify(settings) }));
  const params = { pipeline_id: '123', error: `bad ghp_${'a'.repeat(36)}`, target: 'prod' };
  expect(await buildWorkflowRequest(config, 'fix-broken-pipeline', params, { maxTurns: 3 })).toMatchObject({
    max_turns: 3,
    failure: { error: 'bad [redacted]', target: 'prod' },
    github: { owner: 'acme', repo: 'shop' },
  });
});
