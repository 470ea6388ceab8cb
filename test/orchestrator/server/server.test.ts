import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { gzipSync } from 'node:zlib';
import { Hono } from 'hono';
import { expect, test, vi } from 'vitest';
import { UsageError } from '../../../lib/util/errors.js';
import { openApiDocument } from '../../../orchestrator/server/openapi.js';
import { MAX_BODY_BYTES } from '../../../orchestrator/http/body.js';
import { runDocumentSchema, runPageSchema } from '../../../orchestrator/triggers/request-schemas.js';
import { createMounts } from '../../../orchestrator/server/routes.js';
import { startApi, TOKEN } from '../../support/http.js';
import { deployment } from '../../support/service.js';

const RUNS = '/v1/workflows/fix-broken-pipeline/runs';
const SHOP = { pipeline_id: 'shop' };
const saying = (status: number, text: string) => ({ status, body: { error: expect.stringContaining(text) } });

test('stores failures and successes, and shows the run', async () => {
  const api = await startApi();
  expect(await api.post(RUNS, { pipeline_id: 12345, node: 'orders', error: 'no', target: 'prod' })).toEqual({
    status: 202,
    body: { run_id: 'run0' },
  });
  expect(await api.post(RUNS, { ...SHOP, status: 'succeeded' })).toEqual({
    status: 202,
    body: { run_id: null },
  });
  await api.post(RUNS, { ...SHOP, status: 'succeeded', node: 'orders' });
  expect(api.dispatcherApi.triggers).toMatchObject([
    { pipeline_id: '12345', failures: [{ node: 'orders', error: 'no' }], invocation: { target: 'prod' } },
    { status: 'succeeded', passed: undefined },
    { status: 'succeeded', passed: ['orders'] },
  ]);
  expect(runDocumentSchema.strict().parse((await api.get('/v1/runs/run0')).body).outcome).toBeNull();
  expect(await api.get('/v1/runs/%00')).toEqual(saying(404, 'no run'));
  expect(api.logs[0]).toMatchObject({ message: 'request', method: 'POST', path: RUNS, status: 202 });
});

test('honours Idempotency-Key', async () => {
  const api = await startApi();
  const key = { 'Idempotency-Key': 'night-1' };
  expect(await api.post(RUNS, SHOP, key)).toEqual(await api.post(RUNS, SHOP, key));
  expect(await api.post(RUNS, { pipeline_id: 'other' }, key)).toEqual(saying(422, 'Idempotency-Key'));
  expect(await api.post(RUNS, SHOP, { 'Idempotency-Key': 'k'.repeat(256) })).toEqual(saying(400, '255'));
});

test('pages the runs', async () => {
  const api = await startApi();
  for (let i = 0; i < 4; i++) await api.post(RUNS, SHOP);
  const page = async (query: string) => runPageSchema.parse((await api.get(`/v1/runs?${query}`)).body);
  expect(await page('limit=2')).toMatchObject({ runs: [{ run_id: 'run3' }, {}], next: 'run2' });
  expect(await page('limit=2&before=run2')).toMatchObject({ runs: [{}, { run_id: 'run0' }], next: null });
  expect(await api.get('/v1/runs?limit=0')).toEqual(saying(400, 'from 1 to 200'));
});

test.each<[string, unknown, number, string]>([
  ['a cap', { ...SHOP, max_turns: 999 }, 400, 'max_turns is not a known key'],
  ['a repository', { ...SHOP, repo: 'elsewhere' }, 400, 'repo is not a known key'],
  ['no pipeline', {}, 400, 'pipeline_id must be'],
  ['a blank pipeline', { pipeline_id: ' ' }, 400, 'pipeline_id'],
  ['a number that JSON rounds', '{"pipeline_id": 12345678901234567890}', 400, 'pipeline_id'],
  ['a list', [], 400, 'must be an object'],
  ['nothing', '', 400, 'empty'],
  ['bad JSON', '{"pipeline_id": "a",}', 400, 'not valid JSON at position 20'],
  ['deep JSON', `{"vars": ${'['.repeat(100_000)}`, 400, '64 levels'],
  ['too much', 'x'.repeat(MAX_BODY_BYTES + 1), 413, '5 MB'],
])('refuses %s', async (_, body, status, text) => {
  const api = await startApi();
  expect(await api.post(RUNS, body)).toEqual(saying(status, text));
  expect(api.dispatcherApi.triggers).toEqual([]);
});

test('measures a body as it streams and after it is unzipped', async () => {
  const api = await startApi({ env: {} });
  const huge = Buffer.alloc(MAX_BODY_BYTES + 1, ' ');
  const streamed = await fetch(api.url + RUNS, {
    method: 'POST',
    body: new Blob([huge]).stream(),
    duplex: 'half',
  });
  expect(streamed.status).toBe(413);
  const gzip = { 'content-encoding': 'gzip' };
  expect((await api.post(RUNS, gzipSync(huge), gzip)).status).toBe(413);
  const brackets = JSON.stringify({ ...SHOP, error: '"['.repeat(500_000) });
  expect((await api.post(RUNS, gzipSync(brackets), gzip)).status).toBe(202);
});

test('suggests the workflow, route or method', async () => {
  const api = await startApi();
  expect(await api.post('/v1/workflows/fix-broken-pipline/runs', SHOP)).toEqual(
    saying(404, 'Did you mean "fix-broken-pipeline"'),
  );
  expect(await api.post('/v1/triggers/dbtcloud', {})).toEqual(saying(404, '/v1/triggers/dbt-cloud'));
  expect(await api.get(RUNS)).toEqual(saying(405, 'Use POST'));
});

type Paths = Record<string, Record<string, { summary?: string; description?: string; security?: unknown[] }>>;
const findUndocumented = (paths: unknown) =>
  Object.entries(paths as Paths).flatMap(([path, operations]) =>
    Object.entries(operations).flatMap(([method, { summary, description }]) =>
      summary && description ? [] : `${method} ${path}`,
    ),
  );

test('every route has a description, and one without is found', async () => {
  expect(findUndocumented((await openApiDocument()).paths)).toEqual([]);
  const api = await startApi({ mounts: { '/v1/new': new Hono().put('/:id', (c) => c.json({})) } });
  expect(findUndocumented((await api.get('/openapi.json')).body.paths)).toEqual(['put /v1/new/{id}']);
});

test('every route in the OpenAPI document asks for the credential that it states', async () => {
  const env = { MIDWATCH_TOKEN: TOKEN, GITHUB_WEBHOOK_SECRET: 'a-secret' };
  const api = await startApi({ mounts: createMounts(await deployment('SQLite'), () => 'job-token', env) });
  const { body } = await api.get('/openapi.json');
  expect(body).toEqual(JSON.parse(JSON.stringify(await openApiDocument())));
  const paths = body.paths as Paths;
  for (const [path, operations] of Object.entries(paths)) {
    for (const [method, { security }] of Object.entries(operations)) {
      for (const authorization of ['', 'Bearer wrong', TOKEN]) {
        const { status } = await fetch(api.url + path, { method, headers: { authorization } });
        expect(status, path).toBe(security?.length === 0 ? 200 : 401);
      }
    }
  }
  const references = [...JSON.stringify(body).matchAll(/"\$ref":"#\/([^"]*)"/g)];
  expect(references).not.toEqual([]);
  for (const [, path = ''] of references) expect(body).toHaveProperty(path.split('/'));
});

test('without a token, it serves only loopback, and no web page', async () => {
  await expect(startApi({ env: { MIDWATCH_TOKEN: ' ' }, host: '0.0.0.0' })).rejects.toThrow(UsageError);
  const api = await startApi({ env: {} });
  expect((await api.post(RUNS, SHOP)).status).toBe(202);
  expect((await api.post(RUNS, SHOP, { origin: 'https://example.com' })).status).toBe(403);
  expect((await api.get('/v1/runs', { 'sec-fetch-site': 'cross-site' })).status).toBe(403);
  const request = get(`${api.url}/v1/runs`, { headers: { host: '127.0.0.1.example.com' } });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  expect(response.resume().statusCode).toBe(403);
});

test('names a port that is in use', async () => {
  const port = Number(new URL((await startApi()).url).port);
  await expect(startApi({ port })).rejects.toThrow(`Port ${port} is in use`);
});

test('answers 503 while the store is down, and logs why', async () => {
  const api = await startApi();
  for (const method of ['accept', 'ping', 'stats'] as const)
    vi.spyOn(api.dispatcherApi, method).mockRejectedValue(new Error('disk full'));
  expect(await api.post(RUNS, SHOP)).toEqual(saying(503, 'again'));
  expect(api.logs).toMatchObject([{ level: 'error', error: 'disk full' }]);
  expect((await api.get('/readyz')).status).toBe(503);
  expect((await api.get('/healthz')).status).toBe(200);
  expect(await (await fetch(`${api.url}/metrics`)).text()).toContain('midwatch_store_up 0\n');
});

test('counts by route, never by what a caller typed', async () => {
  const api = await startApi();
  await api.post(RUNS, SHOP);
  await api.get('/typed');
  const text = await (await fetch(`${api.url}/metrics`)).text();
  expect(text).toContain('midwatch_http_requests_total{route="/v1/workflows/:name/runs",status="202"} 1\n');
  expect(text).toContain('midwatch_triggers_total{source="api",status="failed"} 1\n');
  expect(text).toContain('midwatch_breaker_open 1\n');
  expect(text).not.toContain('typed');
});

test('a mounted app brings its own authentication', async () => {
  const jobs = new Hono().post('/:id', (c) => c.json({ id: c.req.param('id') }));
  const api = await startApi({ mounts: { '/v1/jobs': jobs } });
  expect(await api.post('/v1/jobs/7', {}, { authorization: '' })).toEqual({ status: 200, body: { id: '7' } });
});

test('close lets a request finish', async () => {
  const api = await startApi();
  let closed: Promise<void> | undefined;
  vi.spyOn(api.dispatcherApi, 'accept').mockImplementation(async () => {
    closed = api.close();
    return { run_ids: ['last'] };
  });
  expect(await api.post(RUNS, SHOP)).toEqual({ status: 202, body: { run_id: 'last' } });
  const start = Date.now();
  await closed;
  expect(Date.now() - start).toBeLessThan(3000);
});
