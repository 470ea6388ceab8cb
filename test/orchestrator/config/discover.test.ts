import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { loadConfig } from '../../../orchestrator/config/config.js';
import { discoverPipeline, discoverPipelines } from '../../../orchestrator/config/discover.js';
import { dbtProject } from '../../support/projects.js';
import { tempDir, tempRepo } from '../../support/repo.js';

const find = async (dir: string, flags = {}) => discoverPipeline(await loadConfig(), dir, flags);

beforeEach(() => void vi.stubEnv('HOME', tempDir()));
afterEach(() => void vi.unstubAllEnvs());

test('finds committed projects of both kinds, and no installed package', async () => {
  const repo = tempRepo({
    ...dbtProject('shop', 'transform'),
    ...dbtProject('utils', 'transform/dbt_packages/utils'),
    'café reports/staging/a.SQL': '',
    'café reports/tests/b.sql': '',
  });
  repo.write(dbtProject('draft', 'draft'));
  expect(await discoverPipelines(repo.dir)).toEqual([
    { id: 'café reports', kind: 'sql', path: 'café reports' },
    { id: 'shop', kind: 'dbt', path: 'transform' },
  ]);
  await expect(find(repo.dir)).rejects.toThrow('holds 2 projects');
  expect(await find(join(repo.dir, 'transform/models'))).toMatchObject({
    id: 'shop',
    repo: repo.dir,
    branch: 'main',
  });
});

test('a broken dbt_project.yml is still a project, since it may be the failure', async () => {
  const { dir } = tempRepo({ ...dbtProject(), './dbt_project.yml': 'name: [\n' });
  expect(await find(dir)).toMatchObject({ id: 'project', path: '.' });
});

test("lists the variables that the project and profile read, but not midwatch's own", async () => {
  const { dir } = tempRepo({
    ...dbtProject(),
    './profiles.yml': `shop: { outputs: { dev: { path: '{{ env_var("DB_PATH") }}' } } }`,
    'models/a.sql': "{{ env_var(\n  'REGION') }} {{ env_var('GITHUB_TOKEN') }}",
  });
  expect((await find(dir)).variables).toEqual(['DB_PATH', 'REGION']);
});

test('looks for profiles.yml where dbt does', async () => {
  const { './profiles.yml': profile = '', ...project } = dbtProject();
  const { dir } = tempRepo(project);
  await expect(find(dir)).rejects.toThrow('There is no profiles.yml');

  const home = tempDir({
    '.dbt/profiles.yml': profile,
    'env/profiles.yml': profile,
    'flag/profiles.yml': 'shops: {}',
  });
  vi.stubEnv('HOME', home);
  expect((await find(dir)).profiles_dir).toBe(join(home, '.dbt'));
  vi.stubEnv('DBT_PROFILES_DIR', '~/env');
  expect((await find(dir)).profiles_dir).toBe(join(home, 'env'));
  await expect(find(dir, { profilesDir: '~/flag' })).rejects.toThrow('Did you mean "shops"?');
});

test('uses the config entry with the same repository and path, and flags override it', async () => {
  const repo = tempRepo(dbtProject());
  repo.git('remote', 'add', 'origin', 'git@github.com:acme/shop.git');
  const pipelines = [{ id: '12345', repo: 'https://github.com/acme/shop', owner: 'ada', target: 'prod' }];
  const config = await loadConfig(tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }) }));
  expect(await discoverPipeline(config, repo.dir)).toMatchObject({ owner: 'ada', target: 'prod' });
  expect(await discoverPipeline(config, repo.dir, { target: 'ci' })).toMatchObject({ target: 'ci' });
});

test('says what is wrong with a folder that cannot be repaired', async () => {
  const sql = tempRepo({ 'a.sql': '' }).dir;
  await expect(find(join(sql, 'a.sql'))).rejects.toThrow('is not a folder');
  await expect(find(tempDir())).rejects.toThrow('is not in a git checkout');
  await expect(find(tempRepo({ 'README.md': '' }).dir)).rejects.toThrow('holds no committed');
  await expect(find(sql)).rejects.toThrow('with --warehouse');
  await expect(find(sql, { warehouse: sql })).rejects.toThrow('There is no DuckDB file');
});

test('a warehouse file may have a colon in its name', async () => {
  const { dir } = tempRepo({ 'a.sql': 'select 1' });
  await expect(find(dir, { warehouse: 'prod:2026.db' })).rejects.toThrow(
    /There is no DuckDB file.*\/prod:2026\.db/,
  );
});
