import { afterAll, beforeAll, expect, it } from 'vitest';
import { type Gitea, startGitea } from '../support/gitea.js';
import { tempDir, tempRepo } from '../support/repo.js';
import { PATIENCE, serve } from '../support/served.js';
import { applySetup, recordTaskRun } from '../support/snowflake-setup.js';
import { type Snowflake, startSnowflake } from '../support/snowflake.js';

let gitea: Gitea;
let server: Snowflake;
beforeAll(async () => {
  [gitea, server] = await Promise.all([startGitea(), startSnowflake()]);
});
afterAll(() => Promise.all([gitea.stop(), server.close()]));

const rows = Array.from({ length: 40 }, (_, n) => `(${n}, ${(n * 31) % 97})`).join();

/** `midwatch serve` on an account that the set-up has prepared. Its one pipeline is in the database `name`. */
async function serving(name: string, files: Record<string, string>, production: string[]) {
  const parcels = `create table raw.parcels as select * from (values ${rows}) as t (id, weight)`;
  await server.admin([
    `create database ${name}`,
    'create schema raw',
    'create schema marts',
    parcels,
    ...production,
  ]);
  const { github, pushUrl } = await gitea.createRepo(name);
  tempRepo(files).git('push', pushUrl, 'main');
  const pipelines = [
    { id: '12345', repo: github.git_url, branch: 'main', warehouse: `snowflake:${name}.marts` },
  ];
  const { cwd, env } = await applySetup(server, { github_api_url: github.api_url, pipelines });
  const service = await serve({ cwd, home: tempDir(), env: { ...env, GITHUB_TOKEN: gitea.token } });
  await expect.poll(() => service.output.stdout, PATIENCE).toContain('Watching Snowflake');
  return service;
}

async function expectNoOtherWrite() {
  const attempts = (await server.statements())
    .filter(({ user }) => user.startsWith('MIDWATCH'))
    .flatMap(({ attempted }) => attempted);
  expect(attempts.some((name) => name.startsWith('MIDWATCH_SANDBOX.'))).toBe(true);
  expect(attempts.filter((name) => !/^MIDWATCH(_SANDBOX\.|\.PUBLIC\.REQUESTS$)/.test(name))).toEqual([]);
}

it('goes from CALL RUN_WORKFLOW to a pull request, whose address can be read in SQL', async () => {
  const weights = 'create or replace table weights as select id, weight from raw.parcels';
  await serving('called', { 'weights.sql': weights }, [
    weights,
    'alter table raw.parcels rename column weight to grams',
  ]);
  const [[id] = []] = await server.admin([
    'use schema midwatch.public',
    `CALL RUN_WORKFLOW('fix-broken-pipeline', '{"pipeline_id": "12345"}')`,
  ]);
  const status = () =>
    server.admin(`select outcome, pull_request from midwatch.public.requests where id = '${id}'`);
  await expect
    .poll(status, PATIENCE)
    .toEqual([['pull_request', expect.stringContaining('/acme/called/pulls/1')]]);
  const pull = await gitea.api<{ body: string }>('GET', '/repos/acme/called/pulls/1');
  expect(pull.body).toContain('grams as weight');
  await expectNoOtherWrite();
});

it('goes from a failed task to a pull request, with Time Travel for what the failed run overwrote', async () => {
  const load = 'insert overwrite into staged select id, weight from raw.parcels';
  const files = {
    'tables.sql': 'create table if not exists staged (id int, weight int)',
    'tasks/load.sql': `create or replace task load warehouse = compute_wh schedule = '1 hour' as\n${load};`,
    'tests/once.sql': 'select id from staged group by id having count(*) > 1',
    'tasks/merge.sql': `create or replace task publish warehouse = compute_wh after load as
      merge into weights using (select id, weight from staged) as s on s.id = weights.id
      when matched then update set weight = s.weight;`,
  };
  const service = await serving('tasked', files, [
    files['tables.sql'],
    load,
    'create table weights as select * from staged',
  ]);
  await server.admin([
    'use schema tasked.marts',
    'insert into raw.parcels select * from raw.parcels where id < 5',
  ]);
  const scheduled = Date.now();
  await server.admin(load);
  const message = 'Duplicate row detected during DML action\nRow Values: [1, 31]';
  await recordTaskRun(server, { name: 'TASKED.MARTS.PUBLISH', code: '100090', message, scheduled });

  await expect.poll(() => service.runs(), PATIENCE).toHaveLength(1);
  const run = await service.ended((await service.runs())[0]?.run_id ?? '');
  expect(run).toMatchObject({
    outcome: 'pull_request',
    verdict: 'warn',
    symptom: { file: 'tasks/merge.sql' },
  });
  const pull = await gitea.api<{ body: string }>('GET', '/repos/acme/tasked/pulls/1');
  expect(pull.body).toContain('select distinct id, weight');
  const statements = await server.statements();
  expect(
    statements.some(({ sql, ok }) => ok && /clone "TASKED"."MARTS"."STAGED" at\(timestamp/.test(sql)),
  ).toBe(true);
  await expectNoOtherWrite();
});
