import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import type { NamedCheckResult } from '../../orchestrator/doctor/doctor.js';
import { midwatch, startMidwatch } from '../support/cli.js';
import { runSql } from '../support/pipelines.js';
import { newProduction } from '../support/postgres-production.js';
import { tempDir, tempRepo } from '../support/repo.js';
import { type Snowflake, startSnowflake } from '../support/snowflake.js';
import { applySetup } from '../support/snowflake-setup.js';

const ARGS = ['doctor', '--live', '--json'];
const findLive = (result: Awaited<ReturnType<typeof midwatch>>) =>
  result.json<{ checks: NamedCheckResult[] }>().checks.filter(({ check }) => check === 'live');

it('passes on DuckDB, once for pipelines that share a file, and leaves nothing behind', async () => {
  const repo = tempRepo({ 'one.sql': 'select 1' }).dir;
  const pipelines = ['a', 'b'].map((id) => ({ id, repo, warehouse: 'depot.duckdb' }));
  const cwd = tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }) });
  const [file, TMPDIR] = [join(cwd, 'depot.duckdb'), tempDir()];
  await runSql(file, 'create table parcels as select 1 as id');
  const digest = () => createHash('sha256').update(readFileSync(file)).digest('hex');
  const before = digest();

  const result = await midwatch(ARGS, { cwd, env: { TMPDIR } });
  expect(findLive(result)).toMatchObject([
    { status: 'ok', message: expect.stringMatching(/^DuckDB depot: (\d\d) of \1 forms passed/) },
  ]);
  expect(result.code).toBe(0);
  expect(digest()).toBe(before);
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith('midwatch'))).toEqual([]);
});

it.skipIf(!process.env.TEST_POSTGRES_URL)(
  'passes on PostgreSQL, and leaves production as it was',
  async () => {
    const production = await newProduction(['create table parcels as select 1 as id']);
    const before = production.dump();
    const pipelines = [{ id: 'a', repo: tempRepo({ 'one.sql': 'select 1' }).dir, warehouse: production.url }];
    const result = await midwatch(ARGS, {
      cwd: tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines }) }),
    });
    expect(findLive(result).filter(({ status }) => status !== 'warn')).toMatchObject([{ status: 'ok' }]);
    expect(production.dump()).toBe(before);
  },
);

it('fails when there is no warehouse to run on', async () => {
  const result = await midwatch(ARGS, { cwd: tempDir({ 'midwatch.json': '{"version": 1}' }) });
  expect(findLive(result)).toMatchObject([
    { status: 'fail', message: expect.stringContaining('no statement ran') },
  ]);
  expect(result.code).toBe(1);
});

describe('on Snowflake', () => {
  let server: Snowflake;
  beforeAll(async () => {
    server = await startSnowflake();
    await server.admin(['create database depot', 'create schema depot.marts']);
  });
  afterAll(() => server.close());

  const setUp = () =>
    applySetup(server, {
      pipelines: [{ id: 'depot', repo: tempRepo({ 'a.sql': '' }).dir, warehouse: 'snowflake:depot.marts' }],
    });
  const listSandboxes = () => server.admin("show terse schemas like 'RUN%' in database midwatch_sandbox");

  it('lists each form that the account rejects, passes the rest, and writes only scratch objects', async () => {
    const { cwd, env } = await setUp();
    await server.admin([
      "standin reject 'select case when to_timestamp_ntz|before.statement|graph_history'",
      'set mock edition = standard',
      `set mock history = '[{"query_id": "1", "credits_attributed_compute": 1}]'`,
    ]);
    const from = (await server.statements()).length;
    const result = await midwatch(ARGS, { cwd, env });
    const attempted = (await server.statements()).slice(from).flatMap((statement) => statement.attempted);
    await server.admin("standin reject ''");

    const live = findLive(result);
    const withStatus = (wanted: string) => live.filter(({ status }) => status === wanted);
    const rejected = (form: string, text: string) => ({
      form,
      statement: expect.stringContaining(text),
      message: expect.stringContaining('syntax error'),
    });
    expect(withStatus('fail')).toMatchObject([
      rejected('dialect: fromEpoch', 'to_timestamp_ntz('),
      // The rehearsal itself treats the error as "not proven".
      rejected('restore by Time Travel and SWAP', 'before(statement =>'),
      rejected('read the graph of dynamic tables', 'dynamic_table_graph_history'),
    ]);
    expect(withStatus('warn').map(({ form }) => form)).toEqual([
      'find outside readers',
      "read a scan's costs",
    ]);
    expect(withStatus('ok')).toHaveLength(2);
    expect(result.code).toBe(1);
    expect(attempted.filter((name) => !name.startsWith('MIDWATCH_SANDBOX.'))).toEqual([
      'MIDWATCH.PUBLIC.REQUESTS',
    ]);
    expect(await listSandboxes()).toEqual([]);
  });

  it('drops its scratch objects after Ctrl-C', async () => {
    const { cwd, env } = await setUp();
    const from = (await server.statements()).length;
    const { child, done } = startMidwatch(ARGS, { cwd, env });
    const hasTable = async () =>
      (await server.statements())
        .slice(from)
        .some(({ wrote }) => wrote.some((name) => name.endsWith('_ORDERS')));
    await expect.poll(hasTable, { timeout: 60_000 }).toBe(true);
    child.kill('SIGINT');
    const result = await done;
    expect(result.code).toBe(1);
    expect(findLive(result).at(-1)?.message).toMatch(/^Cancelled/);
    expect(await listSandboxes()).toEqual([]);
  });
});
