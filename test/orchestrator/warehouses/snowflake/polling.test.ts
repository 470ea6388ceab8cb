import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { startMidwatch } from '../../../support/cli.js';
import { tempDir } from '../../../support/repo.js';
import { type Snowflake, startSnowflake } from '../../../support/snowflake.js';
import { applySetup, recordTaskRun, type TaskRun } from '../../../support/snowflake-setup.js';
import { REPO, watching } from './harness.js';

const HOUR = 3_600_000;
const BROKEN = {
  code: '904',
  message: "SQL compilation error: error line 1 at position 7\ninvalid identifier 'X'",
};
const TIMEOUT = {
  code: '630',
  message: 'Statement reached its statement or warehouse timeout of 60 second(s) and was canceled.',
};
const limits = { runs_per_pipeline: 20, concurrent_runs: 20, usd_per_day: 1000 };
const pipelines = [
  { id: 'shop', repo: REPO, warehouse: 'snowflake:prod.shop' },
  { id: 'ads', repo: REPO, tasks: ['prod.*.ads_*'] },
];
let server: Snowflake;
let setup: Awaited<ReturnType<typeof applySetup>>;

beforeAll(async () => {
  server = await startSnowflake();
  const dynamic = (name: string, from: string) =>
    `create dynamic table ${name} target_lag = '1 hour' warehouse = compute_wh as select * from ${from}`;
  await server.admin([
    'create database prod',
    'create schema other',
    'create schema shop',
    'create table orders as select 1 as id',
    "create task root warehouse = compute_wh schedule = '5 minutes' as select 1",
    'create task child warehouse = compute_wh after root as select 1',
    dynamic('d1', 'orders'),
    dynamic('d2', 'd1'),
    dynamic('ads_d3', 'd2'),
  ]);
  setup = await applySetup(server, { pipelines, limits, snowflake: { task_retries: 1 } });
});
afterAll(() => server.close());

async function watch(snowflake = {}) {
  const service = await watching(
    { ...setup.config, snowflake: { ...setup.config.snowflake, ...snowflake } },
    setup.env,
  );
  async function after(...runs: TaskRun[]) {
    await recordTaskRun(server, runs);
    await service.watcher.pollHistory();
    await service.tick();
  }
  const reports = async () =>
    (await service.runs()).map((run) => (run.state === 'ended' ? run.report : undefined));
  return { ...service, after, reports };
}

const request = async (args: string) =>
  (await server.admin(`call midwatch.public.run_workflow(${args})`))[0]?.[0];
const readStatus = (id: unknown) =>
  server.admin(
    `select status, outcome, pull_request, detail from midwatch.public.requests where id = '${String(id)}'`,
  );

test.each(['SQLite', 'PostgreSQL'])(
  'on %s, requests survive replicas, duplicates, bad rows and a restart',
  async (store) => {
    await server.admin('delete from midwatch.public.requests');
    const service = await watching(setup.config, setup.env, store, store === 'SQLite' ? 1 : 2);
    const bad = {
      "'fix-broken-pipeline', '{oops'": 'not valid JSON',
      "'fix-broken-pipeline'": 'pipeline_id',
      "'fix-broken-pipeline', '[1]'": 'must be an object',
      'null, null': 'no workflow',
    };
    const rejected = [];
    for (const [args, reason] of Object.entries(bad)) rejected.push([await request(args), reason] as const);
    const id = await request(`'fix-broken-pipeline', '{"pipeline_id": "shop"}'`);
    await server.admin(
      `insert into midwatch.public.requests select * from midwatch.public.requests where id = '${id}'`,
    );
    const other = await service.start(1);
    await Promise.all([service.watcher.pollRequests(), other.pollRequests()]);
    await service.tick();
    expect(service.launched).toHaveLength(1);
    expect((await readStatus(id)).map(([status]) => status)).toEqual(['accepted', 'accepted']);
    for (const [one, reason] of rejected)
      expect(await readStatus(one)).toEqual([['rejected', null, null, expect.stringContaining(reason)]]);

    const pull_request_url = 'https://git.example.com/acme/etl/pull/1';
    await service.finish(service.launched[0]?.run_id ?? '', { outcome: 'pull_request', pull_request_url });
    // A transaction that began an hour ago commits only now.
    await server.admin(`insert into midwatch.public.requests (id, workflow, params, requested_at)
    select 'late', 'fix-broken-pipeline', '{"pipeline_id": "nope"}', dateadd(hour, -1, current_timestamp())`);
    await (await service.start()).pollRequests();
    expect((await readStatus(id))[0]).toEqual([
      'ended',
      'pull_request',
      pull_request_url,
      expect.any(String),
    ]);
    expect(await readStatus('late')).toEqual([
      ['ended', 'failed', null, expect.stringContaining('no pipeline "nope"')],
    ]);
  },
);

test('a task that calls a procedure gets its role, and the statement that failed without its literals', async () => {
  const { after, launched } = await watch();
  await server.admin([
    `create procedure prod.shop.tidy() returns int as $$ begin select absent from orders; exception when other then return 0; end; $$`,
    `create procedure prod.shop.fill() returns int as $$ begin call tidy(); execute immediate 'delete from orders where lost = ''ada@example.com'' or id > 41'; end; $$`,
    'create task prod.shop.caller warehouse = compute_wh as call fill()',
    'standin run task prod.shop.caller',
  ]);
  await after();
  expect(launched.map(({ failure }) => failure)).toMatchObject([
    {
      error: expect.stringContaining("invalid identifier 'LOST'"),
      task_run: {
        task: 'PROD.SHOP.CALLER',
        role: 'ACCOUNTADMIN',
        statement: 'delete from orders where lost = ? or id > ?',
      },
    },
  ]);
});

test('a request with no parameters runs every pipeline each time, and waiting wakes no warehouse', async () => {
  const { watcher, tick, launched, finish } = await watch();
  for (const round of [1, 2]) {
    const id = await request("'scan'");
    await watcher.pollRequests();
    await tick();
    expect(
      launched
        .slice((round - 1) * 2)
        .map(({ pipeline }) => pipeline.id)
        .sort(),
    ).toEqual(['ads', 'shop']);
    const before = (await server.statements()).length;
    await watcher.pollRequests();
    await watcher.sweep();
    expect((await server.statements()).slice(before).filter(({ warehouse_used }) => warehouse_used)).toEqual(
      [],
    );
    for (const { run_id } of launched.slice(-2)) await finish(run_id, { outcome: 'advice' });
    await watcher.pollRequests();
    expect((await readStatus(id))[0]?.slice(0, 2)).toEqual(['ended', 'advice']);
  }
});

test('history starts from now, sees each failure once, and closes on a success', async () => {
  await recordTaskRun(server, { name: 'prod.shop.old', ...BROKEN, completed: Date.now() - 1000 });
  const { after, launched, notices, start } = await watch();
  const graph_scheduled = Date.now() - 5000;
  await after(
    { name: 'prod.shop.child', ...BROKEN, graph_scheduled },
    { name: 'prod.other.ads_load', ...BROKEN },
    { name: 'prod.other.unowned', ...BROKEN },
    { name: 'midwatch.public.midwatch_scan', ...BROKEN },
    { name: 'prod.shop.cancelled', state: 'CANCELLED' },
  );
  expect(launched.map(({ pipeline }) => pipeline.id).sort()).toEqual(['ads', 'shop']);
  expect(launched.find(({ pipeline }) => pipeline.id === 'shop')?.failure).toEqual({
    node: 'PROD.SHOP.CHILD',
    error: `000904 (42000): ${BROKEN.message}`,
    started_at: new Date(graph_scheduled).toISOString(),
  });
  await (await start()).pollHistory();
  await after({ name: 'prod.shop.child', ...BROKEN, state: 'FAILED_AND_AUTO_SUSPENDED' });
  await after({ name: 'prod.shop.root' });
  const shop = async () => (await notices()).find(({ pipeline_id }) => pipeline_id === 'shop');
  expect(await shop()).toMatchObject({ count: 2 });
  expect((await shop())?.closed).toBeUndefined();
  expect((await notices()).filter(({ kind }) => kind === 'alert')).toMatchObject([
    { text: expect.stringContaining('ALTER TASK PROD.SHOP.ROOT RESUME') },
  ]);
  await after({ name: 'prod.shop.child' });
  expect(await shop()).toMatchObject({ closed: 'success' });
  expect(launched).toHaveLength(2);
});

test('a slow task that fails behind the cursor is seen', async () => {
  const { after, launched } = await watch();
  const slow = { name: 'prod.shop.slow', scheduled: Date.now() - 3 * HOUR, graph_run: 'slow' };
  await after({ ...slow, state: 'EXECUTING' });
  await after();
  await after({ ...slow, ...BROKEN });
  expect(launched.map(({ failure }) => failure.node)).toEqual(['PROD.SHOP.SLOW']);
});

test("downstream failures join their cause's incident, even from another pipeline", async () => {
  const { after, launched, notices, finish } = await watch();
  const victim = { state: 'UPSTREAM_FAILED', is_refresh: true };
  await after({ name: 'prod.shop.d2', ...victim }, { name: 'prod.shop.d1', ...BROKEN, is_refresh: true });
  await finish(launched[0]?.run_id ?? '');
  await after({ name: 'prod.shop.ads_d3', ...victim });
  expect(await notices()).toMatchObject([{ pipeline_id: 'shop', node: 'PROD.SHOP.D1', count: 3 }]);
  expect(launched).toHaveLength(1);
});

test('privileges, quotas and failures that have passed need no Job, but 002003 does', async () => {
  const { after, launched, reports } = await watch();
  const now = Date.now();
  await after(
    {
      name: 'prod.shop.a',
      code: '3001',
      sql: 'insert into orders select 1',
      message: "SQL access control error:\nInsufficient privileges to operate on table 'ORDERS'",
    },
    {
      name: 'prod.shop.b',
      code: '90073',
      message: "Warehouse 'W' cannot be resumed because resource monitor 'M' has exceeded its quota.",
    },
    { name: 'prod.shop.c', code: '2003', message: "Object 'X' does not exist or not authorized." },
    { name: 'prod.shop.e', ...BROKEN, completed: now },
    { name: 'prod.shop.e', completed: now + 1 },
  );
  expect(launched.map(({ failure }) => failure.node)).toEqual(['PROD.SHOP.C']);
  expect(await reports()).toEqual(
    expect.arrayContaining([
      expect.objectContaining({
        outcome: 'escalate',
        command: 'GRANT INSERT ON TABLE PROD.SHOP.ORDERS TO ROLE ACCOUNTADMIN;',
      }),
      expect.objectContaining({
        outcome: 'escalate',
        command: expect.stringContaining('RESOURCE MONITOR M '),
      }),
      expect.objectContaining({ outcome: 'nothing_to_do' }),
    ]),
  );
});

test.each([0, 1])(
  'with task_retries %i, a transient fault is re-run that often, and a lasting one gets a Job',
  async (task_retries) => {
    const { after, launched, reports } = await watch({ task_retries });
    const before = (await server.statements()).length;
    const run = { name: 'prod.shop.child', ...TIMEOUT, graph_run: `retried-${task_retries}` };
    await after(run);
    await after();
    await after({ ...run, attempt: 2 });
    expect(await reports()).toMatchObject([{ outcome: 'retry', found_by: 'triage' }]);
    expect(launched).toEqual([]);
    await after({ ...run, attempt: 3 });
    expect(launched).toHaveLength(1);
    const reruns = (await server.statements())
      .slice(before)
      .filter(({ sql }) => sql.startsWith('execute task'));
    expect(reruns).toMatchObject(
      Array.from({ length: task_retries }, () => ({
        sql: 'execute task PROD.SHOP.ROOT retry last',
        ok: true,
      })),
    );
  },
);

test('a dynamic table that five failures have suspended gets one alert, and no advice to wait', async () => {
  await server.admin(
    "create dynamic table prod.shop.stalled target_lag = '1 minute' warehouse = compute_wh as select 1 as id",
  );
  const { after, notices, reports } = await watch();
  const now = Date.now();
  const refresh = (at: number) => ({
    name: 'prod.shop.stalled',
    ...TIMEOUT,
    is_refresh: true,
    scheduled: now - 5 + at,
    completed: now + at,
  });
  await after(...[0, 1, 2, 3, 4].map(refresh));
  await after();
  const resume = 'ALTER DYNAMIC TABLE PROD.SHOP.STALLED RESUME;';
  expect((await notices()).filter(({ kind }) => kind === 'alert')).toMatchObject([
    { title: 'PROD.SHOP.STALLED is suspended', text: expect.stringContaining(resume) },
  ]);
  expect((await reports())[0]).toMatchObject({
    command: resume,
    next_step: 'It is suspended, so resume it.',
  });
});

test('a task in a task graph object is re-run and resumed through its graph', async () => {
  await server.admin([
    'create task prod.shop.member warehouse = compute_wh as select 1',
    'create task graph prod.shop.nightly roots = (prod.shop.member)',
    'grant monitor, operate on task graph prod.shop.nightly to role midwatch_dispatcher',
  ]);
  const { after, notices, reports } = await watch({ task_retries: 1 });
  await after({ name: 'prod.shop.member', ...TIMEOUT });
  expect((await reports())[0]?.next_step).toContain('midwatch re-ran PROD.SHOP.NIGHTLY');
  await after({ name: 'prod.shop.member', ...BROKEN, state: 'FAILED_AND_AUTO_SUSPENDED' });
  expect((await notices()).filter(({ kind }) => kind === 'alert')).toMatchObject([
    { text: expect.stringContaining('ALTER TASK GRAPH PROD.SHOP.NIGHTLY RESUME;') },
  ]);
});

test('`midwatch serve` polls, and stops on a signal', async () => {
  const cwd = tempDir({
    'midwatch.json': JSON.stringify({ ...setup.config, pipelines: [{ ...pipelines[0], repo: tempDir() }] }),
  });
  const { child, output, done } = startMidwatch(['serve', '--port', '0'], { cwd, env: setup.env });
  onTestFinished(() => void child.kill('SIGKILL'));
  const patience = { timeout: 60_000, interval: 100 };
  await vi.waitFor(() => expect(output.stdout).toContain('Watching Snowflake'), patience);
  const id = await request("'no-such-workflow'");
  await expect.poll(async () => (await readStatus(id))[0]?.[0], patience).toBe('rejected');
  child.kill('SIGTERM');
  expect(await done).toMatchObject({ code: 0, stdout: expect.not.stringContaining('"level":"error"') });
});

test('a burst past the row limit hides no failure', async () => {
  const { after, launched } = await watch();
  const start = Date.now() - 20 * HOUR;
  await after(
    { name: 'prod.shop.buried', ...BROKEN, scheduled: start },
    ...Array.from({ length: 10_010 }, (_, at) => ({
      name: 'prod.other.busy',
      scheduled: start + (at + 1) * 6000,
    })),
  );
  expect(launched.map(({ failure }) => failure.node)).toEqual(['PROD.SHOP.BURIED']);
});
