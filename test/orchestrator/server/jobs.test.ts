import { expect, it, onTestFinished, vi } from 'vitest';
import { httpChannel } from '../../../agent-image/stages/http-channel.js';
import { loadConfig } from '../../../orchestrator/config/config.js';
import { jobRoutes } from '../../../orchestrator/server/job-routes.js';
import { listen } from '../../../orchestrator/server/server.js';
import { openJobTokens } from '../../../orchestrator/store/job-tokens.js';
import { midwatch } from '../../support/cli.js';
import { deployment } from '../../support/service.js';

async function served() {
  const service = await deployment('SQLite');
  const tokenFor = await openJobTokens(service.stores.db);
  const mounts = { '/v1/jobs': jobRoutes(service.store, service.dispatcher, tokenFor) };
  const env = { MIDWATCH_TOKEN: 'for-triggers-only' };
  const server = await listen({
    dispatcherApi: service.dispatcherApi,
    config: await loadConfig(),
    host: '127.0.0.1',
    port: 0,
    log: () => {},
    env,
    mounts,
  });
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await server.close();
  });
  function connect(
    id: string,
    stage: 'checkout' | 'repair' | 'publish',
    pod: string,
    token = tokenFor(id, stage),
  ) {
    vi.stubEnv('MIDWATCH_JOB_URL', `${server.url}/v1/jobs/${id}`)
      .stubEnv('MIDWATCH_JOB_TOKEN', token)
      .stubEnv('MIDWATCH_POD', pod);
    return httpChannel(stage);
  }
  return { ...service, tokenFor, connect, env: { ...env, MIDWATCH_URL: server.url } };
}

it('takes a token only for its own stage of its own run', async () => {
  const { send, connect, tokenFor, env } = await served();
  const [id, other] = [await send(), await send({ pipeline_id: 'etl-other' })];
  for (const token of [tokenFor(other, 'publish'), tokenFor(id, 'repair'), env.MIDWATCH_TOKEN]) {
    await expect(connect(id, 'publish', 'pod', token)).rejects.toThrow('401');
  }
});

it('gives a new pod the remaining budget, rejects the old one, and skips the stages of an ended run', async () => {
  const { send, connect, finish } = await served();
  const id = await send();
  await connect(id, 'checkout', 'first');
  const old = await connect(id, 'repair', 'first');
  expect(await old?.send({ type: 'spend', turns: 4, cost_usd: 1 })).toBe(true);
  const next = await connect(id, 'checkout', 'second');
  expect(next?.assignment.spec.spent).toEqual({ turns: 4, cost_usd: 1 });
  await expect(old?.send({ type: 'spend', turns: 5, cost_usd: 2 })).rejects.toThrow('409');
  await finish(id);
  expect(await connect(id, 'publish', 'second')).toBeUndefined();
});

it('counts a repeated `midwatch trigger` once', async () => {
  const { env, notices } = await served();
  const fire = () =>
    midwatch(['trigger', 'fix-broken-pipeline', '{"pipeline_id": "etl-a"}', '--key', 'tick-1', '--json'], {
      env,
    });
  const [first, second] = await Promise.all([fire(), fire()]);
  expect(first.json()).toEqual(second.json());
  expect(await notices()).toMatchObject([{ count: 1, run_id: first.json().run_id }]);
});
