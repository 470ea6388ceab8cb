import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { sandboxPrefix } from '../../../../lib/warehouses/snowflake/sandboxes.js';
import { loadConfig } from '../../../../orchestrator/config/config.js';
import { logIn, snowflakeSettings } from '../../../../orchestrator/warehouses/snowflake/account.js';
import { checkSnowflake } from '../../../../orchestrator/warehouses/snowflake/doctor.js';
import { pushProcedures } from '../../../../orchestrator/warehouses/snowflake/setup/push.js';
import { midwatch } from '../../../support/cli.js';
import { startApi, TOKEN } from '../../../support/http.js';
import { tempDir } from '../../../support/repo.js';
import { type Snowflake, startSnowflake } from '../../../support/snowflake.js';
import { applySetup } from '../../../support/snowflake-setup.js';
import { REPO, SCAN_WORKFLOW } from './harness.js';

const pipelines = [
  { id: 'shop', repo: REPO, warehouse: 'snowflake:prod.shop', snowflake_warehouse: 'big' },
  { id: 'ads', repo: REPO, warehouse: 'snowflake:prod.ads' },
  { id: 'etl-*', repo: REPO },
];
let server: Snowflake;
let setup: Awaited<ReturnType<typeof applySetup>>;
const folder = (more = {}) =>
  tempDir({ 'midwatch.json': JSON.stringify({ ...setup.config, ...more }), ...SCAN_WORKFLOW });

beforeAll(async () => {
  server = await startSnowflake();
  await server.admin([
    'create warehouse big',
    'create database prod',
    'create schema shop',
    'create table orders as select 1 as id',
    'create stream changes on table orders',
    'create task load warehouse = big as select 1',
    'create procedure wipe() returns varchar language sql as $$ begin delete from orders; end $$',
  ]);
  setup = await applySetup(server, { pipelines });
});
afterAll(() => server.close());

async function session(as: 'repair' | 'dispatcher') {
  const opened = await logIn(snowflakeSettings(await loadConfig(folder())), as, setup.env);
  onTestFinished(() => opened.close());
  return opened;
}

async function doctor(): Promise<string> {
  const deployment = { config: await loadConfig(folder()), pipelines: [], modelId: String, sendTest: false };
  const lines: string[] = [];
  for await (const { status, message } of checkSnowflake({ ...deployment, env: setup.env }))
    lines.push(`${status} ${message}`);
  return lines.join('\n');
}

test('both calls work as written, and a second set-up loses nothing', async () => {
  const call = `CALL RUN_WORKFLOW('fix-broken-pipeline', '{"pipeline_id": "12345"}')`;
  const first = await server.admin(['use schema midwatch.public', call]);
  await setup.apply('--call-from', 'prod.shop');
  const second = await server
    .admin(['use role midwatch_caller', call])
    .finally(() => server.admin('use role accountadmin'));
  const third = await server.admin(['use schema prod.shop', call]);
  await server.admin('execute task midwatch.public.midwatch_scan');
  expect(
    await server.admin('select id, workflow, status from midwatch.public.requests order by requested_at'),
  ).toEqual([
    ...[first, second, third].map((rows) => [rows[0]?.[0], 'fix-broken-pipeline', 'pending']),
    [expect.any(String), 'code-smells', 'pending'],
  ]);
  expect((await server.admin('show tasks in database midwatch'))[0]).toEqual(
    expect.arrayContaining(['12 hours', 'started']),
  );
});

test('each role can do only what it is granted', async () => {
  const [repair, dispatcher] = [await session('repair'), await session('dispatcher')];
  await server.admin(['create schema prod.later', 'create table prod.later.t as select 2 as id']);
  expect((await repair.execute('select id from prod.later.t')).rows).toEqual([['2']]);
  const sandbox = `midwatch_sandbox.${sandboxPrefix(Date.now())}A`;
  for (const sql of [
    'use warehouse big',
    `create transient schema ${sandbox}`,
    `create transient table ${sandbox}.c clone prod.shop.orders`,
  ])
    await repair.execute(sql);

  const forbidden = [
    'delete from prod.shop.orders',
    'create table prod.shop.x (id int)',
    'call prod.shop.wipe()',
    'select * from prod.shop.changes',
    'execute task prod.shop.load',
    "call midwatch.public.run_workflow('x')",
    'use role midwatch_owner',
  ];
  const refusal = /not authorized|Insufficient|Unknown function|not assigned/;
  for (const sql of [...forbidden, 'select * from midwatch.public.requests'])
    await expect(repair.execute(sql), sql).rejects.toThrow(refusal);
  for (const sql of [
    ...forbidden,
    'select * from prod.shop.orders',
    `select * from ${sandbox}.c`,
    `drop schema ${sandbox}`,
  ])
    await expect(dispatcher.execute(sql), sql).rejects.toThrow(refusal);
});

test.each(['MIDWATCH_SNOWFLAKE_KEY', 'MIDWATCH_SNOWFLAKE_DISPATCHER_KEY'] as const)(
  '%s sweeps only what has expired',
  async (key) => {
    const [dead, alive] = [
      `${sandboxPrefix(Date.now() - 3_600_000)}Odd "one'`,
      `${sandboxPrefix(Date.now())}B`,
    ];
    const repair = await session('repair');
    for (const name of [dead, alive])
      await repair.execute(`create transient schema midwatch_sandbox."${name.replace('"', '""')}"`);
    const dispatcher = await session('dispatcher');
    for (const name of [alive, 'PUBLIC'])
      expect((await dispatcher.execute(`call midwatch.public.drop_expired_sandbox('${name}')`)).rows).toEqual(
        [['kept']],
      );
    const swept = await midwatch(['snowflake', 'sweep', '--json'], {
      cwd: folder(),
      env: { [key]: setup.env[key] },
    });
    expect(swept.json()).toEqual({ dropped: [dead] });
    const left = (await server.admin('show terse schemas in database midwatch_sandbox')).flat();
    expect([left.includes(dead), left.includes(alive)]).toEqual([false, true]);
  },
);

test('doctor finds each way to write, and tries none', async () => {
  const before = (await server.statements()).length;
  expect(await doctor()).toMatch(/^(ok .*\n){3}ok It watches 1 task.*$/);
  const attempted = (await server.statements()).slice(before).flatMap((statement) => statement.attempted);
  expect(attempted.filter((name) => !name.startsWith('MIDWATCH_SANDBOX.'))).toEqual([]);

  await server.admin([
    'create role inner_role',
    'create role spare',
    'grant role inner_role to role midwatch_repair',
    'grant role spare to user midwatch_repair',
    'grant insert on table prod.shop.orders to role inner_role',
    'grant create table on schema prod.shop to role spare',
    'grant delete on future tables in schema prod.shop to role public',
    'grant usage on procedure prod.shop.wipe() to role public',
    'grant select on stream prod.shop.changes to role midwatch_repair',
    "alter user midwatch_repair set default_secondary_roles = ('ALL')",
    'revoke create schema on database midwatch_sandbox from role midwatch_repair',
    'grant select on table prod.shop.orders to role midwatch_dispatcher',
  ]);
  const found = await doctor();
  for (const words of [
    'fail MIDWATCH_REPAIR can write outside',
    'INSERT on TABLE PROD.SHOP.ORDERS, held by ROLE INNER_ROLE',
    'CREATE TABLE on SCHEMA PROD.SHOP, held by ROLE SPARE',
    'DELETE on future TABLE',
    'USAGE on PROCEDURE PROD.SHOP.WIPE',
    'SELECT on STREAM',
    'has other roles: SPARE',
    'starts with secondary roles',
    'cannot create a sandbox',
    'warn MIDWATCH_REPAIR will not see new objects',
    'GRANT SELECT ON FUTURE TABLES IN SCHEMA PROD.SHOP TO ROLE MIDWATCH_REPAIR;',
    'MIDWATCH_DISPATCHER can read production',
  ])
    expect(found).toContain(words);
});

test('the printed SQL holds no secret, and one name cannot be used twice', async () => {
  const env = { ...setup.env, MIDWATCH_TOKEN: TOKEN };
  const { stdout } = await midwatch(['snowflake', 'setup', '--push', 'https://midwatch.example.com'], {
    cwd: folder(),
    env,
  });
  expect(stdout).toContain("VALUE_LIST = ('midwatch.example.com:443')");
  expect(stdout).not.toMatch(new RegExp(`${TOKEN}|PRIVATE KEY`));
  const clash = await midwatch(['snowflake', 'setup'], {
    cwd: folder({ snowflake: { sandbox_database: 'prod' } }),
  });
  expect(clash).toMatchObject({ code: 2, stderr: expect.stringContaining('PROD has another use') });
});

test('the push set-up applies, and its handlers call the real HTTP API', async () => {
  await setup.apply('--push', 'https://midwatch.example.com');
  const config = await loadConfig(folder());
  const api = await startApi({ config });
  const [, handlers] =
    pushProcedures(snowflakeSettings(config), { url: new URL(api.url) })[0]?.split('$$') ?? [];
  const cwd = tempDir({
    '_snowflake.py': `def get_generic_secret_string(name): return "${TOKEN}"`,
    'main.py': `${handlers}
print(run_workflow(None, "fix-broken-pipeline", '{"pipeline_id": "12345"}'))
print([run["pipeline_id"] is not None for run in run_status(None, run_workflow(None, "scan"))])
try: run_workflow(None, "fix-broken-pipeline")
except RuntimeError as error: print(error)`,
  });
  const { stdout } = await promisify(execFile)('python3', ['main.py'], {
    cwd,
    env: { PATH: process.env.PATH },
  });
  expect(stdout).toMatch(/^run0\n\[True, True\]\nmidwatch answered 400: .*pipeline_id/);
  expect(api.dispatcherApi.triggers.map(({ pipeline_id }) => pipeline_id)).toEqual(['12345', 'shop', 'ads']);
});
