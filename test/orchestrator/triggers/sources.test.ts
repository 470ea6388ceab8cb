import { createHmac } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { startApi, startStub } from '../../support/http.js';

const BROKEN = { unique_id: 'model.shop.orders', status: 'error', message: 'no column' };
const BUILT = { unique_id: 'model.shop.staged', status: 'success' };
const PARENTS = {
  'model.shop.orders': ['model.shop.staged'],
  'model.shop.staged': ['source.shop.raw.orders'],
};
const FAILURE = {
  node: 'model.shop.orders',
  error: 'no column',
  upstream: ['model.shop.staged', 'source.shop.raw.orders'],
};

describe('dbt', () => {
  async function postTriggers(body: unknown, query = '') {
    const api = await startApi();
    expect((await api.post(`/v1/triggers/dbt${query}`, body)).status).toBe(202);
    return api.dispatcherApi.triggers;
  }

  test('gives every failure, and keeps hooks out of the nodes', async () => {
    const hook = { unique_id: 'operation.shop.shop-on-run-end-0', status: 'error', message: 'denied' };
    const partial = { unique_id: 'model.shop.events', status: 'partial success', message: null };
    const run = {
      args: { models: ['+orders'] },
      results: [BUILT, BROKEN, partial, hook],
      parent_map: PARENTS,
    };
    expect(await postTriggers(run, '?pipeline_id=night&commit=abc')).toMatchObject([
      {
        pipeline_id: 'night',
        failures: [FAILURE, { node: partial.unique_id }],
        error: `${hook.unique_id}: denied`,
        passed: [BUILT.unique_id],
        invocation: { commit: 'abc', select: ['+orders'] },
      },
    ]);
  });

  test.each([
    [{ which: 'build', select: [] }, [{ pipeline_id: 'shop', status: 'succeeded', passed: undefined }]],
    [{ which: 'build', selector: 'hourly' }, [{ passed: [BUILT.unique_id] }]],
    [{ which: 'run' }, [{ passed: [BUILT.unique_id] }]],
    [{ which: 'generate' }, []],
    [{ which: 'build', empty: true }, []],
  ])('a success of %j covers only what ran', async (args, expected) => {
    expect(await postTriggers({ args, results: [BUILT] })).toMatchObject(expected);
  });

  test('does not guess the pipeline among several packages', async () => {
    const api = await startApi();
    const results = [BROKEN, { unique_id: 'model.audit.log', status: 'success' }];
    expect(await api.post('/v1/triggers/dbt', { results })).toMatchObject({
      status: 400,
      body: { error: expect.stringContaining('?pipeline_id=') },
    });
  });
});

describe('dbt Cloud', () => {
  const secret = 'webhook-secret';
  async function start(env: NodeJS.ProcessEnv = {}) {
    const api = await startApi({
      env: { MIDWATCH_TOKEN: 'other', MIDWATCH_DBT_CLOUD_SECRET: secret, ...env },
    });
    const send = (eventType: string, runStatusCode: number, { key = secret, runId = '9' } = {}) => {
      const body = JSON.stringify({ accountId: 1, eventType, data: { jobId: '77', runId, runStatusCode } });
      return api.post('/v1/triggers/dbt-cloud', body, {
        authorization: createHmac('sha256', key).update(body).digest('hex'),
      });
    };
    return { send, triggers: api.dispatcherApi.triggers };
  }

  test('checks the signature, and counts a run once', async () => {
    const { send, triggers } = await start();
    expect((await send('job.run.errored', 20, { key: 'wrong' })).status).toBe(401);
    expect((await send('job.run.errored', 20, { runId: '../9' })).status).toBe(400);
    expect(await send('job.run.started', 3)).toEqual({ status: 202, body: { triggers: 0, run_ids: [] } });
    expect(await send('job.run.errored', 20)).toEqual(await send('job.run.completed', 20));
    await send('job.run.completed', 10, { runId: '10' });
    expect(triggers).toMatchObject([{ pipeline_id: '77', status: 'failed' }, { status: 'succeeded' }]);
  });

  test("fetches the failed step's artifacts", async () => {
    const answers: Record<string, unknown> = {
      'artifacts/run_results.json?step=4': { args: { which: 'build', target: 'prod' }, results: [BROKEN] },
      'artifacts/manifest.json?step=4': { parent_map: PARENTS },
    };
    const run = {
      data: {
        git_sha: 'abc',
        run_steps: [
          { index: 3, status: 10 },
          { index: 4, status: 20 },
        ],
      },
    };
    const url = await startStub(({ url = '', headers }, response) => {
      response.statusCode = headers.authorization === 'Bearer api-token' ? 200 : 401;
      response.end(JSON.stringify(answers[url.replace('/api/v2/accounts/1/runs/9/', '')] ?? run));
    });
    const { send, triggers } = await start({
      MIDWATCH_DBT_CLOUD_URL: `${url}/`,
      MIDWATCH_DBT_CLOUD_TOKEN: 'api-token',
    });
    await send('job.run.completed', 20);
    expect(triggers).toMatchObject([
      {
        pipeline_id: '77',
        failures: [FAILURE],
        is_complete: true,
        invocation: { commit: 'abc', target: 'prod' },
      },
    ]);
  });

  test('answers in time when the API hangs', async () => {
    const { send, triggers } = await start({
      MIDWATCH_DBT_CLOUD_URL: await startStub(() => {}),
      MIDWATCH_DBT_CLOUD_TOKEN: 'api-token',
    });
    const began = Date.now();
    await send('job.run.completed', 20);
    expect(Date.now() - began).toBeLessThan(10_000);
    expect(triggers).toMatchObject([{ pipeline_id: '77', status: 'failed', failures: [] }]);
  });
});

describe('OpenLineage', () => {
  const link = (name: string) => ({ run: { runId: `${name}-1` }, job: { name } });
  const event = (eventType: string, name: string, kind: string, parent?: string, message?: string) => {
    const [integration, jobType] = kind.split(' ');
    return {
      eventTime: '2026-01-31T03:00:00.123456+01:00',
      eventType,
      run: {
        ...link(name).run,
        facets: { parent: parent && link(parent), errorMessage: message && { message } },
      },
      job: { name, facets: { jobType: { integration, jobType } } },
    };
  };
  async function postTriggers(...events: unknown[]) {
    const api = await startApi();
    for (const one of events) expect((await api.post('/api/v1/lineage', one)).status).toBe(202);
    return api.dispatcherApi.triggers;
  }

  test("one dbt failure's three events name one cause", async () => {
    const triggers = await postTriggers(
      event('FAIL', 'model.shop.orders.sql.1', 'DBT SQL', 'model.shop.orders', 'no column'),
      event('FAIL', 'model.shop.orders', 'DBT MODEL', 'dbt-run-shop', 'no column'),
      event(
        'FAIL',
        'dbt-run-shop',
        'DBT JOB',
        undefined,
        'Command `dbt run` failed at 02:00:00 after 3 seconds',
      ),
    );
    expect(triggers).toMatchObject([
      {
        pipeline_id: 'shop',
        at: '2026-01-31T02:00:00.123Z',
        failures: [{ node: 'model.shop.orders', error: 'no column' }],
      },
      { pipeline_id: 'shop', failures: [], error: undefined },
    ]);
  });

  test("a scheduler's task is not a node, and fails once with its parent", async () => {
    const triggers = await postTriggers(
      event('FAIL', 'night.load', 'AIRFLOW TASK', 'night', 'exit 1'),
      event('FAIL', 'night', 'AIRFLOW DAG', undefined, 'task_failure'),
    );
    expect(triggers).toMatchObject([{ pipeline_id: 'night', failures: [], error: 'night.load: exit 1' }]);
  });

  test("only the top job's COMPLETE is a success", async () => {
    const triggers = await postTriggers(
      event('START', 'night', 'AIRFLOW DAG'),
      event('COMPLETE', 'night.load', 'AIRFLOW TASK', 'night'),
      { eventTime: '2026-01-31T02:00:00Z', dataset: { name: 'orders' } },
      [event('COMPLETE', 'night', 'AIRFLOW DAG')],
    );
    expect(triggers).toMatchObject([{ pipeline_id: 'night', status: 'succeeded' }]);
  });
});

test('Alertmanager: a repeat counts once, and resolved is a success once nothing fires', async () => {
  const api = await startApi();
  const alert = (alertname: string, status: string) => ({
    status,
    labels: { alertname, pipeline_id: 'shop', node: 'worker-3' },
    annotations: { summary: 'orders is late' },
    startsAt: '2026-01-31T02:00:00Z',
    endsAt: '0001-01-01T00:00:00Z',
    fingerprint: alertname,
  });
  const send = (...alerts: unknown[]) => api.post('/v1/triggers/alertmanager', { version: '4', alerts });
  await send(alert('Late', 'firing'));
  await send(alert('Late', 'firing'), alert('Empty', 'resolved'));
  await send(alert('Late', 'resolved'));
  expect(api.dispatcherApi.triggers).toMatchObject([
    { pipeline_id: 'shop', status: 'failed', failures: [], error: 'Late: orders is late' },
    { pipeline_id: 'shop', status: 'succeeded', at: undefined },
  ]);
});
