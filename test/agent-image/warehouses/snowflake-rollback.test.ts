import { afterAll, beforeAll, expect, it } from 'vitest';
import { RestoreScripts } from '../../../agent-image/warehouses/snowflake/rollback/restore-plan.js';
import { splitScript } from '../../../agent-image/warehouses/snowflake/sql/statements.js';
import type { RollbackStep } from '../../../lib/contracts/proof.js';
import { grantRepairAccess, type Snowflake, startSnowflake } from '../../support/snowflake.js';
import { checkOn } from '../../support/snowflake-check.js';

let server: Snowflake;
let key: string;
beforeAll(async () => {
  server = await startSnowflake();
  await server.admin([
    'create transient database midwatch_sandbox data_retention_time_in_days = 0',
    'create database shop',
  ]);
  key = await grantRepairAccess(server, ['SHOP']);
  await server.admin([
    'create schema shop.raw',
    'create table orders as select * from (values (1, 10), (2, 20), (3, 30)) as t (id, amount)',
  ]);
});
afterAll(() => server.close());

const run = (script = '') => server.admin(splitScript(script));
const from = (amount: string) => `select id, ${amount} as amount from raw.orders`;
function findStep(steps: RollbackStep[], words: string): RollbackStep {
  expect(steps.map(({ text }) => text).join('\n')).toContain(words);
  return steps.find(({ text }) => text.includes(words)) ?? { text: '' };
}

it('gives scripts that restore the rows, by Time Travel where it works and from a clone elsewhere', async () => {
  const files = (amount: string) => ({
    'kept.sql': `insert overwrite into kept ${from(amount)}`,
    'fleeting.sql': `insert overwrite into fleeting ${from(amount)}`,
    'forgetful.sql': `insert overwrite into forgetful ${from(amount)}`,
    'replaced.sql': `create or replace table replaced as ${from(amount)}`,
  });
  const columns = '(id int, amount int)';
  await server.admin([
    'create schema shop.marts',
    `create table kept ${columns} data_retention_time_in_days = 30`,
    `create transient table fleeting ${columns}`,
    `create table forgetful ${columns} data_retention_time_in_days = 0`,
    ...Object.values(files('amount')),
    'create role analyst',
    'grant select on all tables in schema shop.marts to role analyst',
  ]);
  const change = { ...files('amount * 2'), 'added.sql': `create or replace table added as ${from('1')}` };
  const { rollback } = await checkOn(server, key, 'shop.marts', files('amount'), change);

  const snapshot = findStep(rollback, 'Before merging');
  expect(snapshot.text).toContain('MARTS.FLEETING: a transient table');
  expect(snapshot.text).toContain('MARTS.FORGETFUL: the retention is 0 days');
  expect(snapshot.text).toContain('MARTS.REPLACED: CREATE OR REPLACE');
  expect(snapshot.text).not.toContain('KEPT');
  findStep(rollback, 'query id and start time. That is the first write to MARTS.KEPT');
  const travel = findStep(rollback, 'by Time Travel');
  expect(travel.text).toMatch(/After 14 days.*30 days after that write.*Fail-safe.*Rehearsed in the sandbox/);
  const restore = findStep(rollback, 'from the clones');
  expect(restore.text).toContain('Rehearsed in the sandbox');
  expect(findStep(rollback, 'Recompute on').command).toContain('snow sql --database SHOP --schema MARTS');
  expect(JSON.stringify(rollback)).not.toMatch(/duckdb/i);

  const names = ['kept', 'fleeting', 'forgetful', 'replaced'];
  const totals = async () =>
    (await server.admin(names.map((name) => `select sum(amount) from ${name}`).join(' union all '))).flat();
  await run(snapshot.command);
  const { 'kept.sql': firstWrite, ...rest } = change;
  const id = String(await server.admin([firstWrite, 'select last_query_id()']));
  await server.admin(Object.values(rest));
  expect(await totals()).toEqual(names.map(() => '120'));
  await expect(run(snapshot.command)).rejects.toThrow('already exists');

  await run(travel.command?.replaceAll('<query id>', id));
  await run(restore.command);
  // A second run must not swap the bad rows back in.
  await expect(run(restore.command)).rejects.toThrow('already exists');
  expect(await totals()).toEqual(names.map(() => '60'));
  for (const name of names)
    expect(String(await server.admin(`show grants on table ${name}`))).toContain('ANALYST');
  expect(
    await server.admin(
      "select table_name, is_transient from information_schema.tables where table_name in ('KEPT', 'FLEETING', 'ADDED') order by 1",
    ),
  ).toEqual([
    ['FLEETING', 'YES'],
    ['KEPT', 'NO'],
  ]);
});

it("restores a task's table at a time, runs its graph from the root, and redeploys a dynamic table", async () => {
  const load = (amount: string) => `insert overwrite into loaded ${from(amount)}`;
  const files = (amount: string) => ({
    'root.sql': "create or replace task nightly schedule = '1 hour' as select 1",
    'load.sql': `create or replace task loader after nightly as ${load(amount)}`,
    'live.sql': `create or replace dynamic table live target_lag = '1 hour' warehouse = compute_wh as ${from(amount)}`,
  });
  await server.admin([
    'create schema shop.timed',
    'create table loaded (id int, amount int)',
    load('amount'),
    files('amount')['live.sql'],
  ]);
  const { rollback } = await checkOn(server, key, 'shop.timed', files('amount'), files('amount + 1'));
  findStep(rollback, 'redeploy the old definition of TIMED.LIVE');
  expect(findStep(rollback, 'Redeploy the old definitions').command).toMatch(
    /-f live\.sql &&\n.*-f load\.sql$/,
  );
  const { command = '' } = findStep(rollback, 'Recompute on');
  expect(command).toContain('execute task "SHOP"."TIMED"."NIGHTLY" await');
  expect(command).toContain('alter dynamic table "SHOP"."TIMED"."LIVE" refresh');

  const time = new Date().toISOString();
  await server.admin(load('amount + 1'));
  const travel = findStep(rollback, 'by Time Travel');
  const clause = /at\(timestamp .*?\)/.exec(travel.text)?.[0].replace('<time>', time) ?? '';
  await run(travel.command?.replace("before(statement => '<query id>')", clause));
  expect(await server.admin('select sum(amount) from loaded')).toEqual([['60']]);
});

it('keeps the clones of the longest names apart, and each script short enough to show', () => {
  const plans = Array.from({ length: 12 }, (_, at) => {
    const name = 'T'.repeat(253) + String(at).padStart(2, '0');
    const kind = { isView: false, isTransient: false, isDynamic: false, usesSequence: false };
    const was = { database: 'D', schema: 'S', name, columns: [], retentionDays: 1, createdAt: 0, ...kind };
    return { by: 'clone' as const, why: '', was, now: was };
  });
  const scripts = new RestoreScripts('run-1').restore(plans);
  const names = new Set(scripts.join().match(/(?<=")T\w+/g));
  expect(names.size).toBe(3 * plans.length);
  expect(Math.max(...[...names].map((name) => name.length))).toBe(255);
  expect(Math.max(...scripts.map((script) => script.length))).toBeLessThan(4000);
});

it('backs up an Iceberg and a hybrid table by copying, and does not call that rehearsed', async () => {
  const files = (amount: string) => ({
    'lake.sql': `insert overwrite into lake ${from(amount)}`,
    'keyed.sql': `delete from keyed; insert into keyed ${from(amount)}`,
  });
  await server.admin([
    'create schema shop.kinds',
    'create iceberg table lake (id int, amount int)',
    'create hybrid table keyed (id int primary key, amount int)',
  ]);
  await run(Object.values(files('amount')).join(';'));
  const { rollback } = await checkOn(server, key, 'shop.kinds', files('amount'), files('amount * 2'));
  expect(JSON.stringify(rollback)).not.toMatch(/Rehearsed in|swap/i);
  const restore = findStep(rollback, 'refill KINDS.KEYED, KINDS.LAKE');
  expect(restore.text).toContain('Not rehearsed');
  await run(findStep(rollback, 'Before merging, copy').command);
  await run(Object.values(files('amount * 2')).join(';'));
  await run(restore.command);
  expect(await server.admin('select sum(amount) from lake union all select sum(amount) from keyed')).toEqual([
    ['60'],
    ['60'],
  ]);
});
