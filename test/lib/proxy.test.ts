import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { packageRoot } from '../../lib/util/paths.js';
import type { NamedCheckResult } from '../../orchestrator/doctor/doctor.js';
import { midwatch } from '../support/cli.js';
import { startDatahub } from '../support/datahub-server.js';
import { behindProxy, startForwardProxy } from '../support/forward-proxy.js';
import { startGithub, TOKEN } from '../support/github-server.js';
import { messagesServer } from '../support/messages-server.js';
import { sqlPipeline } from '../support/pipelines.js';
import { tempDir } from '../support/repo.js';
import { REQUEST } from '../support/runs.js';
import { CHANNEL, startSlack } from '../support/slack-server.js';

const parsePort = (url: string) => new URL(url).port;

async function startModel() {
  const input = {
    outcome: 'escalate',
    title: 'No data',
    root_cause: 'Through the proxy.',
    evidence: [],
    next_step: 'Look.',
  };
  const model = await messagesServer(() => [{ tool: 'finish', input }], { workspace: 'wrkspc_01' });
  onTestFinished(model.close);
  const env = {
    ANTHROPIC_API_KEY: model.key,
    ANTHROPIC_BASE_URL: behindProxy(model.url),
    ANTHROPIC_WORKSPACE_ID: 'wrkspc_01',
  };
  return { ...model, env };
}

/** The findings of `midwatch doctor`, by check. */
async function doctor(env: NodeJS.ProcessEnv, settings = {}) {
  const cwd = tempDir({
    'midwatch.json': JSON.stringify({ version: 1, pipelines: [], ...settings }),
    'workflows/fix-broken-pipeline.json': JSON.stringify({ notifications: { slack: `#${CHANNEL.name}` } }),
  });
  const result = await midwatch(['doctor', '--json'], {
    cwd,
    env: { MIDWATCH_DBT: join(cwd, 'none'), ...env },
  });
  return (name: string) =>
    result.json<{ checks: NamedCheckResult[] }>().checks.find(({ check }) => check === name);
}

test("each service's client goes through the proxy, HTTPS by a tunnel and HTTP without one", async () => {
  const [proxy, model, github] = [await startForwardProxy(), await startModel(), await startGithub()];
  const [slack, datahub] = [await startSlack(), await startDatahub([])];
  const env = {
    ...proxy.env,
    ...model.env,
    ...slack.env,
    ...datahub.env,
    SLACK_API_URL: behindProxy(slack.url),
    DATAHUB_GMS_URL: behindProxy(datahub.url, 'http'),
    GITHUB_TOKEN: TOKEN,
  };
  const found = await doctor(env, {
    pipelines: [{ id: 'a', repo: github.repo.git_url }],
    github_api_url: behindProxy(github.repo.api_url),
  });
  expect(['anthropic', 'github', 'slack'].map(found)).toMatchObject(Array(3).fill({ status: 'ok' }));
  expect(datahub.operations).toHaveLength(1);
  const tunnels = [model.url, github.repo.api_url, slack.url].map((url) => `CONNECT ${parsePort(url)}`);
  expect(proxy.seen).toEqual(expect.arrayContaining([...tunnels, `POST ${parsePort(datahub.url)}`]));
});

test('loopback is reached directly, and a proxy may be named without its scheme', async () => {
  const [proxy, model, slack] = [await startForwardProxy(), await startModel(), await startSlack()];
  const found = await doctor({ ...proxy.env, ...model.env, ...slack.env, https_proxy: proxy.address });
  expect(found('slack')?.status).toBe('ok');
  expect(found('anthropic')).toMatchObject({
    status: 'fail',
    next_step: expect.stringContaining('login in HTTPS_PROXY'),
  });
  expect(new Set(proxy.seen)).toEqual(new Set([`CONNECT ${parsePort(model.url)}`]));
});

test('a stage reaches the model through it, and pays nothing when it refuses', async () => {
  const [proxy, model] = [await startForwardProxy(), await startModel()];
  const { dir, warehouse } = await sqlPipeline(
    { 'parcels.sql': 'create or replace table parcels as select id, weight from raw.parcels\n' },
    'create table raw.parcels as select n as id, n * 31 % 97 as weight from range(20) as t (n)',
    'alter table raw.parcels drop weight',
  );
  const fix = (env = {}) =>
    midwatch(['fix', dir, '--warehouse', warehouse, '--json'], {
      env: { ...proxy.env, ...model.env, ...env },
    });
  expect((await fix()).json()).toMatchObject({ root_cause: 'Through the proxy.', turns: 1 });

  const refused = await fix({ HTTPS_PROXY: `http://ada:outdated@${proxy.address}` });
  expect(refused.json()).toMatchObject({
    turns: 1,
    cost_usd: 0,
    stopped: { reason: 'deployment', message: expect.stringContaining('The proxy answered 407') },
  });
});

test('a setting that is not a URL is reported without its password, and does not stop --help', async () => {
  const env = { https_proxy: 'http://ada:half/of-it@127.0.0.1:1' };
  const { code, stderr } = await midwatch(['runs', 'list'], { env });
  expect([code, stderr]).toEqual([2, expect.stringContaining('https_proxy is not the URL of an HTTP proxy')]);
  expect(stderr).not.toContain('half');
  expect((await midwatch(['runs', '--help'], { env })).code).toBe(0);
});

// Only Linux has more than one loopback address.
test.runIf(process.platform === 'linux')(
  'a pod reaches its dispatcher and the hosts of NO_PROXY directly',
  async () => {
    const [proxy, { appKey }] = [await startForwardProxy(), await startGithub()];
    async function listen(host: string, answer: (body: unknown) => [number, object]) {
      const server = createServer((request, response) => {
        void json(request)
          .catch(() => ({}))
          .then(answer)
          .then(([status, body]) => response.writeHead(status).end(JSON.stringify(body)));
      });
      await once(server.listen(0, host), 'listening');
      onTestFinished(() => server.close().closeAllConnections());
      return `http://${host}:${(server.address() as AddressInfo).port}`;
    }
    const api_url = await listen('127.0.0.3', () => [401, { message: 'Reached directly' }]);
    const github = { api_url, git_url: `${api_url}/acme/analytics.git`, owner: 'acme', repo: 'analytics' };
    const spec = {
      ...REQUEST,
      version: 1,
      run_id: 'run1',
      started_at: new Date().toISOString(),
      spent: { turns: 0, cost_usd: 0 },
      pipeline: { ...REQUEST.pipeline, repo: github.git_url },
      github,
    };
    const events: unknown[] = [];
    const dispatcher = await listen('127.0.0.2', (event) => {
      events.push(event);
      return [200, { stage: 'checkout', spec, work_dir: tempDir() }];
    });
    const env = {
      ...proxy.env,
      PATH: process.env.PATH,
      NO_PROXY: 'internal.example, 127.0.0.3',
      GITHUB_APP_ID: '1',
      GITHUB_APP_PRIVATE_KEY: appKey,
      MIDWATCH_JOB_URL: dispatcher,
      MIDWATCH_JOB_TOKEN: 'a-token',
      MIDWATCH_POD: 'a-pod',
    };
    const pod = spawn(process.execPath, [join(packageRoot, 'dist/agent-image/main.js'), 'checkout'], { env });
    onTestFinished(() => void pod.kill());
    await expect
      .poll(() => [...proxy.seen, JSON.stringify(events.at(-1))], { timeout: 60_000 })
      .toEqual([expect.stringContaining('Reached directly')]);
  },
);
