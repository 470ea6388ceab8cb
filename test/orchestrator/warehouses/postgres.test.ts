import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { modelId } from '../../../agent-image/agent/models.js';
import { findWarehouse, openWarehouse } from '../../../agent-image/stages/check-warehouse.js';
import { runDoctor } from '../../../orchestrator/doctor/doctor.js';
import { setupScript } from '../../../orchestrator/warehouses/postgres/setup.js';
import { WAREHOUSE_CHECKS } from '../../../orchestrator/warehouses/registry.js';
import { midwatch } from '../../support/cli.js';
import { newProduction, type Production } from '../../support/postgres-production.js';
import { tempDir, tempRepo } from '../../support/repo.js';

const SHOP = 'create schema shop; create table shop.orders (id serial, total int)';
const kubernetes = { namespace: 'data', dispatcher_url: 'http://midwatch', image: 'agent' };

/** The findings about warehouses and dbt, as lines. */
async function doctor(env: NodeJS.ProcessEnv, settings: object = {}) {
  const dir = tempDir({ 'midwatch.json': JSON.stringify({ version: 1, pipelines: [], ...settings }) });
  const options = { env, modelId, findWarehouse, openWarehouse, sendTest: false };
  return (await runDoctor(dir, options, WAREHOUSE_CHECKS))
    .filter(({ check }) => ['postgres', 'warehouse', 'dbt'].includes(check))
    .map(({ status, message, next_step = '' }) => `${status} ${message} ${next_step}`)
    .join('\n');
}

function checkRole({ login: { host, port, database } }: Production, role: string) {
  return doctor({
    MIDWATCH_POSTGRES_URL: `postgres://${encodeURIComponent(role)}@${host}:${port}/${database}`,
  });
}

describe.skipIf(!process.env.TEST_POSTGRES_URL)('a role that only reads', () => {
  it('is created by the printed SQL, as an administrator who is no superuser', async () => {
    const production = await newProduction([SHOP]);
    await production.recordStatistics();
    const admin = await production.newRole('admin', 'createrole');
    await production.asSuperuser(`grant pg_read_all_data, pg_read_all_stats to ${admin} with admin option`);
    const role = `it's "$$" ${admin}`;
    const { stdout } = await midwatch(['postgres', 'setup', '--role', role]);
    expect(stdout).not.toMatch(/PASSWORD/);
    production.psql(stdout + stdout, admin);
    const said = await checkRole(production, role);
    expect(said).not.toMatch(/^(warn|fail)/m);
    expect(said).toMatch(
      /nor a role that it can switch to may write[^]*1 in all[^]*pg_stat_statements is on/,
    );
  });

  it('can be limited to schemas, and then reads their later tables too', async () => {
    const production = await newProduction([SHOP, 'create schema hr; create table hr.pay (amount int)']);
    const admin = await production.newRole('admin', `createrole in role ${production.login.user}`);
    production.psql(setupScript(`for_${admin}`, ['shop']), admin);
    await production.query(
      'create table shop.later (id int); alter table shop.later enable row level security',
    );
    const said = await checkRole(production, `for_${admin}`);
    expect(said).not.toMatch(/^fail/m);
    expect(said).toMatch(/cannot read 1 table or view.*\n {2}hr.pay /);
    expect(said).toMatch(/Row-level security may hide rows.*\n {2}shop.later /);
    expect(said).toContain('warn pg_stat_statements is not installed in this database');
  });

  it.each([
    ['alter role READER superuser', 'it is a superuser'],
    ['alter role READER createrole', 'can create roles'],
    ['grant pg_write_all_data to READER', 'is a member of pg_write_all_data'],
    ['grant pg_execute_server_program to OTHER', 'is a member of pg_execute_server_program'],
    ['grant update (total) on shop.orders to public', 'can write shop.orders'],
    ['grant truncate on shop.orders to OTHER', 'can write shop.orders, as the role other_'],
    ['grant usage on sequence shop.orders_id_seq to READER', 'can write shop.orders_id_seq'],
    ['grant create on schema public to public', 'can create in the schema public'],
    ['alter table shop.orders owner to OTHER; revoke all on shop.orders from OTHER', 'owns shop.orders'],
    ['alter default privileges grant insert on tables to READER', 'will be able to write what'],
  ])('fails the check after %s', async (grant, finding) => {
    const production = await newProduction([SHOP]);
    const other = await production.newRole('other');
    const reader = await production.newRole('reader', `noinherit in role ${other}`);
    await production.asSuperuser(grant.replaceAll('READER', reader).replaceAll('OTHER', other));
    const said = await checkRole(production, reader);
    expect(said).toContain(finding);
    expect(said).toMatch(new RegExp(`^fail .* as ${reader}`, 'm'));
  });

  it("gets a warning for a function that runs with its owner's rights", async () => {
    const production = await newProduction([
      SHOP,
      "create function shop.wipe() returns void language sql security definer as 'delete from shop.orders'",
    ]);
    const reader = await production.newRole('reader', 'in role pg_read_all_data');
    expect(await checkRole(production, reader)).toMatch(/^warn .* could write:\n {2}shop.wipe /m);
  });

  it("is advised in place of the pipeline's own login, beside what to install", async () => {
    const production = await newProduction([SHOP]);
    await production.asSuperuser('create extension dblink');
    const pipelines = [
      { id: 'shop', repo: tempRepo({ 'a.sql': 'select 1' }).dir, warehouse: production.url },
    ];
    const said = await doctor({}, { pipelines });
    expect(said).toMatch(
      /^warn MIDWATCH_POSTGRES_URL is not set.*\nok Can read .*\nwarn SQL that uses dblink cannot be checked/m,
    );
    vi.stubEnv('MIDWATCH_POSTGRES_BIN', tempDir());
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await doctor({}, { pipelines })).toMatch(/^fail shop: .*apt-get install postgresql-(?!.*DuckDB)/m);
  });
});

it("skips what the dispatcher's pod lacks", async () => {
  const pipeline = {
    id: 'shop',
    repo: 'https://git.invalid/shop',
    warehouse: 'postgres:shop.marts',
    target: 'prod',
  };
  const said = await doctor({ PATH: tempDir() }, { kubernetes, pipelines: [pipeline] });
  expect(said).toMatch(
    /^skip dbt was not checked.*\nskip The role was not checked.*\nskip The sandbox was not started.*$/,
  );
});
