import { afterEach, expect, test, vi } from 'vitest';
import { STAGES } from '../../../../lib/contracts/run-report.js';
import { getWorkflow, loadConfig, resolvePipeline } from '../../../../orchestrator/config/config.js';
import { discoverPipeline } from '../../../../orchestrator/config/discover.js';
import { stageEnvironment } from '../../../../orchestrator/launchers/local/stage-process.js';
import { tempDir, tempRepo } from '../../../support/repo.js';
import { REQUEST } from '../../../support/runs.js';
import { REPO } from './harness.js';

afterEach(() => vi.unstubAllEnvs());
const load = (pipeline: object, snowflake?: object) =>
  loadConfig(
    tempDir({
      'midwatch.json': JSON.stringify({
        version: 1,
        snowflake,
        pipelines: [{ id: 'a', repo: REPO, ...pipeline }],
      }),
    }),
  );

test("a Job gets the schema and the pipeline's warehouse, and none of the dispatcher's settings", async () => {
  const config = await load(
    { warehouse: 'snowflake:prod."Shop"', snowflake_warehouse: 'big' },
    { account: 'o-a' },
  );
  const pipeline = resolvePipeline(config, getWorkflow(config, 'fix-broken-pipeline'), 'a');
  expect(pipeline).toMatchObject({
    warehouse: 'snowflake:prod."Shop"',
    snowflake: { account: 'o-a', warehouse: 'BIG' },
  });
  expect(JSON.stringify(pipeline)).not.toMatch(/dispatcher/i);
  await expect(load({ warehouse: 'snowflake:prod' })).rejects.toThrow('snowflake:DATABASE.SCHEMA');
});

test("only repair gets the key, and no stage gets the profile's own", async () => {
  vi.stubEnv('MIDWATCH_SNOWFLAKE_ACCOUNT', 'o-a');
  for (const name of ['MIDWATCH_SNOWFLAKE_KEY', 'MIDWATCH_SNOWFLAKE_DISPATCHER_KEY', 'SF_PASS', 'SF_PEM'])
    vi.stubEnv(name, 'secret');
  const { dir } = tempRepo({
    'dbt_project.yml': 'name: shop\nprofile: shop',
    'profiles.yml': `shop: {outputs: {dev: {type: snowflake, database: "{{ env_var('SF_DB') }}", password: "{{ env_var('SF_PASS') }}", private_key: "{{ env_var('SF_PEM') }}"}}}`,
  });
  const pipeline = await discoverPipeline(await loadConfig(), dir);
  expect(pipeline).toMatchObject({ variables: ['SF_DB'], snowflake: { account: 'o-a' } });
  const spec = {
    ...REQUEST,
    pipeline,
    version: 1 as const,
    run_id: 'a',
    started_at: '',
    spent: { turns: 0, cost_usd: 0 },
  };
  for (const stage of STAGES) {
    const env = await stageEnvironment(stage, spec, new AbortController().signal);
    expect(Object.keys(env).filter((name) => env[name] === 'secret')).toEqual(
      stage === 'repair' ? ['MIDWATCH_SNOWFLAKE_KEY'] : [],
    );
  }
});
