// A repair and a diff with PostgreSQL as the warehouse.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { diff } from '../dist/agent-image/proof/diff/diff.js';
import { keepSandbox, loadTables } from '../dist/agent-image/sandbox/table-set.js';
import { openPostgres } from '../dist/agent-image/warehouses/postgres/open-warehouse.js';
import { connect } from '../dist/lib/warehouses/postgres/connection.js';
import { parseUrl } from '../dist/lib/warehouses/postgres/location.js';
import { atMost, cli, medians, root, run } from './measure.mjs';
import { privatePostgres } from './postgres.mjs';
import { reladiff } from './reladiff.mjs';

const ROWS = 1e6;
const RIDES = `create schema raw;
  create table raw.stations as select n as id, 'Dock ' || n as name, 'north' as district from generate_series(1, 4) as n;
  create table raw.rides as select n as id, 1 + n % 4 as station_id, timestamp '2025-03-01' + n * interval '18 min' as started_at,
    4 + n * 37 % 53 as minutes, 160 + n * 37 % 53 * 15 as fare_cents from generate_series(1, 2400) as n`;
const RENAME_FARE = `alter table raw.rides rename fare_cents to charged_cents;
  alter table raw.rides add fare_quote_cents integer; update raw.rides set fare_quote_cents = 250 + minutes / 10 * 150`;

/** Ten columns. `extra` is added to each amount. */
const orders = (extra) => `select
    n as id, abs(hashint4(n) % 100000) as customer_id, abs(hashint4(-n) % 5000) as product_id,
    date '2024-01-01' + n % 730 as day, timestamp '2024-01-01' + n * interval '1 second' as created_at,
    (array['new', 'paid', 'sent', 'back'])[1 + n % 4] as status, 'note ' || hashint4(n + 2) % 1000000 as note,
    (abs(hashint4(n + 3) % 100000) / 100.0 + ${extra})::numeric(12, 2) as amount,
    hashint4(n + 4) % 1000 / 7::float8 as weight, n % 3 = 0 as is_gift
  from generate_series(1, ${ROWS}) as n`;
const [BEFORE, AFTER] = [orders('0'), orders('(n % 100 = 0)::int')];

async function execute(login, sql) {
  const client = await connect(login);
  await client.query(sql).finally(() => client.end());
}

async function createDatabase(server, database, sql) {
  await execute(server, `create database ${database}`);
  await execute({ ...server, database }, sql);
  return { ...server, database };
}

async function timeRepair(server) {
  const dbt = run(process.execPath, [join(root, 'scripts/dbt-env.mjs'), 'postgres'])
    .trim()
    .split('\n')
    .at(-1);
  const build = (dir) => run(dbt, ['build', '--profiles-dir', '.'], { cwd: dir });
  async function createProject(dbname) {
    const login = await createDatabase(server, dbname, RIDES);
    const dir = resolve(dbname);
    cpSync(join(root, 'examples/bike-hire/dbt'), dir, { recursive: true });
    const { host, port, user } = login;
    const prod = { type: 'postgres', host, port, user, password: 'unused', dbname, schema: 'analytics' };
    writeFileSync(
      join(dir, 'profiles.yml'),
      JSON.stringify({ bike_hire: { target: 'prod', outputs: { prod } } }),
    );
    const model = join(dir, 'models/staging/stg_rides.sql');
    writeFileSync(model, readFileSync(model, 'utf8').replace(/\/ 100\b(\.0)?/, '/ 100.0'));
    const author = ['-c', 'user.name=Bench', '-c', 'user.email=bench@example.com'];
    for (const args of [['init'], ['add', '--all'], ['commit', '--message', 'Add the pipeline']])
      run('git', [...author, ...args], { cwd: dir });
    build(dir);
    return { dir, login };
  }
  const [healthy, broken] = [await createProject('healthy'), await createProject('broken')];
  await execute(broken.login, RENAME_FARE);
  assert.throws(() => build(broken.dir));
  const fix = () => run(process.execPath, [cli, 'fix', broken.dir, '--json'], { env: { MIDWATCH_DBT: dbt } });
  const times = await medians(
    5,
    () => assert.equal(JSON.parse(fix()).verdict, 'pass'),
    () => {
      rmSync(join(healthy.dir, 'target'), { recursive: true });
      build(healthy.dir);
    },
  );
  atMost(2.5, 'fix on PostgreSQL, to a cold dbt build', ...times);
}

async function timeDiff(server) {
  const tables = `create table before as ${BEFORE}; create table after as ${AFTER};
    alter table before add primary key (id); alter table after add primary key (id); analyze`;
  const login = await createDatabase(server, 'shop', tables);
  const setup = { login, database: 'shop', projectUser: login.user };
  const { warehouse } = await openPostgres(setup, new AbortController().signal);
  try {
    // As in a proof: a saved build's table against the sandbox's.
    const relation = { ...warehouse.home, name: 'orders' };
    await warehouse.run(`create table orders as ${BEFORE}`);
    const base = await keepSandbox(warehouse, 'base');
    await warehouse.run(`drop table orders; create table orders as ${AFTER}`);
    const sides = [base, await loadTables(warehouse, 'sandbox')];
    const [before, after] = sides.map((side) => side.dataset(side.find(relation)));
    const names = before.columns.map(({ name }) => name);
    const compare = async () =>
      assert.equal((await diff(warehouse, before, after, [['id']])).changed, ROWS / 100);
    const hash = async () => {
      for (const { from } of [before, after])
        await warehouse.query(`select sum(${warehouse.dialect.rowHash(names)}) from ${from}`);
    };
    // Only the first diff of a table has to copy the saved side into the sandbox's database.
    const [first] = await medians(1, compare);
    const [later, hashing] = await medians(3, compare, hash);
    atMost(4, 'first diff of 1M rows on PostgreSQL, to hashing both tables', first, hashing);
    atMost(4, 'a later diff of the same tables', later, hashing);
    const url = `postgresql://${login.user}@${login.host}:${login.port}/shop`;
    atMost(1, 'the first diff, to reladiff', first, await reladiff(url, names));
  } finally {
    await warehouse.close();
  }
}

const url = await privatePostgres();
if (url) for (const measure of [timeRepair, timeDiff]) await measure(parseUrl(url));
else console.log('SKIP  PostgreSQL as a warehouse: install its server');
