import { createHmac } from 'node:crypto';
import { it } from 'vitest';
import { midwatch } from '../support/cli.js';
import { tempDir } from '../support/repo.js';
import { serve } from '../support/served.js';
import { asIfJustWritten, deploymentOf } from './deployment.js';
import { expectKept, keysIn } from './promises.js';
import { RELEASES } from './releases.js';

const SECRET = 'a-secret-for-the-tests';
const sign = (text: string) => createHmac('sha256', SECRET).update(text).digest('hex');

const HEADERS = {
  token: () => ({ authorization: `Bearer ${SECRET}` }),
  nothing: () => ({}),
  'dbt-cloud': (body: string) => ({ authorization: sign(body) }),
  github: (body: string) => ({ 'x-hub-signature-256': `sha256=${sign(body)}` }),
  slack(body: string) {
    const now = String(Math.floor(Date.now() / 1000));
    return { 'x-slack-request-timestamp': now, 'x-slack-signature': `v0=${sign(`v0:${now}:${body}`)}` };
  },
};

interface Call {
  route: string;
  /** What tells it from other calls of the route. */
  case?: string;
  auth?: keyof typeof HEADERS;
  headers?: Record<string, string>;
  body?: unknown;
}

/** Each metric with its type, and each of its labels. */
function metricsIn(text: string): string[] {
  const labelled = [...text.matchAll(/^(\w+)\{(.*)\} /gm)].flatMap(([, name, labels = '']) =>
    (labels.match(/\w+(?==")/g) ?? []).map((label) => `${name}{${label}}`),
  );
  return [...(text.match(/(?<=^# TYPE ).*/gm) ?? []), ...labelled];
}

it.each(RELEASES)('the routes, metrics and clients of $version answer as they did', async (release) => {
  const { written_at, runs, pull_requests } = release.json('store/sqlite.json');
  const { cli, store, fill } = await deploymentOf(release, 'SQLite', pull_requests);
  await store.restore(asIfJustWritten(fill(release.text('store/sqlite.sql')), written_at));
  const lines: string[] = [];
  async function note(name: string, args: string[], env = {}) {
    const result = await midwatch([...args, '--json'], { ...cli, env: { MIDWATCH_TOKEN: SECRET, ...env } });
    lines.push(`${name} exits with ${result.code}`, ...keysIn(result.json(), `${name} `));
  }
  await note('stats', ['stats']);
  // So that no Job starts.
  await note('runs cancel', ['runs', 'cancel', runs.queued.run_id]);

  const secrets = [
    'MIDWATCH_TOKEN',
    'MIDWATCH_DBT_CLOUD_SECRET',
    'GITHUB_WEBHOOK_SECRET',
    'SLACK_SIGNING_SECRET',
  ];
  const env = { ...cli.env, ...Object.fromEntries(secrets.map((name) => [name, SECRET])) };
  const { url } = await serve({ ...cli, env });

  for (const call of release.json('requests.json') as Call[]) {
    const [method, path = ''] = call.route.replace(/\{(\w+)\}/, (_, name) => runs[name].run_id).split(' ');
    const body =
      typeof call.body === 'object' ? JSON.stringify(call.body) : (call.body as string | undefined);
    const headers = { ...HEADERS[call.auth ?? 'token'](body ?? ''), ...call.headers };
    const response = await fetch(`${url}${path}`, { method, headers, body, redirect: 'manual' });
    const name = call.case ? `${call.route} (${call.case})` : call.route;
    const text = await response.text();
    lines.push(`${name} answers ${response.status}`);
    if (response.headers.get('content-type')?.includes('json') && path !== '/openapi.json')
      lines.push(...keysIn(JSON.parse(text), `${name} `));
  }

  const results = [{ unique_id: 'model.shop.orders', status: 'error', message: 'It broke.' }];
  const report = [
    'report',
    tempDir({ 'run_results.json': JSON.stringify({ metadata: {}, results }) }),
    '--pipeline-id',
    'unknown',
  ];
  await Promise.all([
    note('trigger', ['trigger', 'fix-broken-pipeline', '{"pipeline_id": "unknown"}'], { MIDWATCH_URL: url }),
    note('report', report, { MIDWATCH_URL: url }),
    note('report with a wrong token', report, { MIDWATCH_URL: url, MIDWATCH_TOKEN: 'another-token' }),
  ]);
  expectKept(release, 'http', lines);
  expectKept(release, 'metrics', metricsIn(await (await fetch(`${url}/metrics`)).text()));
});
