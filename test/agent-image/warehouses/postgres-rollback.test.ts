import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Graph } from '../../../agent-image/pipelines/graph.js';
import { findTable } from '../../../agent-image/sandbox/warehouse.js';
import { postgresRollback } from '../../../agent-image/warehouses/postgres/rollback/steps.js';
import { newProduction, type Production } from '../../support/postgres-production.js';

const ORDERS = `create schema shop; create schema bi;
  create table shop.orders as select n as id, n * 7 as total, 'note ' || n as note from generate_series(1, 5) as n`;

/** Plans the rollback of a change, given as the script that deploys it and the names of what it rewrites in `shop`. */
async function plan(production: Production, change: string, names: string[], canRehearse = true) {
  const opened = await production.openSandbox();
  const { warehouse } = opened;
  onTestFinished(() => warehouse.close());
  await warehouse.run(change);
  const [before, after] = [await warehouse.tables('production'), await warehouse.tables('sandbox')];
  const rewrites = names.flatMap((name) => {
    const relation = { database: production.login.database, schema: 'shop', name };
    const now = findTable(after, relation);
    return now ? { was: findTable(before, relation), now } : [];
  });
  const graph = new Graph([]);
  const context = { runId: 'r1', path: '.', before: graph, after: graph, canRehearse };
  const steps = await postgresRollback(opened).restoreSteps(context, rewrites);
  expect(await warehouse.tables('sandbox')).toEqual(after);
  const script = (isBefore: boolean) =>
    steps
      .flatMap(({ purpose, command }) => ((purpose === 'prepare') === isBefore && command) || [])
      .join('\n');
  return { said: steps.map(({ text }) => text).join('\n'), snapshot: script(true), restore: script(false) };
}

/** Runs the printed scripts on production, around the change, and expects the same dump as before. */
async function rollBack(production: Production, change: string, names: string[]) {
  const dump = () => production.dump().replace(/^SELECT pg_catalog.setval.*/gm, '');
  const before = dump();
  const scripts = await plan(production, change, names);
  expect(scripts.said).toContain('Rehearsed in the sandbox');
  production.psql(scripts.snapshot);
  production.psql(change);
  production.psql(scripts.restore);
  // As after a change that never ran.
  production.psql(scripts.restore);
  await production.query('drop schema if exists midwatch_before_r1 cascade');
  expect(dump()).toBe(before);
  return scripts;
}

describe.skipIf(!process.env.TEST_POSTGRES_URL)('the printed rollback on PostgreSQL', () => {
  it('refills a table without firing its triggers or its foreign keys', async () => {
    const production = await newProduction([
      `create schema shop; create table shop.log (id int);
      create table shop.orders (id int generated always as identity primary key, total int, twice int generated always as (total * 2) stored);
      insert into shop.orders (total) values (5), (6), (7);
      create table shop.refunds (order_id int references shop.orders on delete cascade); insert into shop.refunds values (1);
      create view shop.recent as select id from shop.orders;
      create function shop.note() returns trigger language plpgsql as 'begin insert into shop.log values (1); return null; end';
      create trigger noted after insert or delete on shop.orders for each row execute function shop.note();
      create trigger off after insert on shop.orders execute function shop.note(); alter table shop.orders disable trigger off`,
    ]);
    const change = 'update shop.orders set total = 0; alter table shop.orders alter id restart';
    const { said, restore } = await rollBack(production, change, ['orders']);
    expect(said).toContain('if shop.refunds by then refers to a row that the snapshot lacks');
    expect(restore).not.toContain('drop view');
    await production.query('insert into shop.orders (total) values (8)');
  });

  it('creates a reshaped table again, with all that depended on it', async () => {
    const production = await newProduction([ORDERS]);
    const [analyst, viewer] = [await production.newRole('analyst'), await production.newRole('viewer')];
    await production.asSuperuser(`grant ${analyst} to ${production.login.user}`);
    await production.query(`grant usage, create on schema shop, bi to ${analyst};
      alter table shop.orders add primary key (id), add check (total > 0), add line serial, enable row level security, replica identity full;
      create index by_total on shop.orders (total); create policy open on shop.orders using (total > 0);
      grant select on shop.orders to ${analyst} with grant option; grant select (id) on shop.orders to ${viewer};
      create table bi.flags (order_id int references shop.orders);
      create view bi.big with (security_barrier) as select id, note from shop.orders where note <> 'private text';
      create materialized view bi.tally as select count(*) as n from bi.big; create unique index on bi.tally (n);
      alter view bi.big owner to ${analyst}; alter table bi.tally owner to ${analyst}; grant select on bi.tally to public;
      create function bi.first() returns shop.orders language sql security definer as 'select * from shop.orders limit 1';
      revoke execute on function bi.first from public; create publication feed for table shop.orders (id, total) where (id > 1)`);
    const change = `create table shop.next as select id, total::text from shop.orders; drop table shop.orders cascade;
      alter table shop.next rename to orders; create view shop.added as select * from shop.orders`;
    const { said, snapshot, restore } = await rollBack(production, change, ['orders']);
    expect(said).toMatch(/It drops shop.added too.*It refreshes bi.tally/);
    expect(said).toContain(`Run it as a member of the roles ${production.login.user}, ${analyst}.`);
    expect(snapshot + restore).not.toContain('private text');
  });

  it('brings back the views and grants that a rebuild with the same columns dropped', async () => {
    const production = await newProduction([
      ORDERS,
      'grant select on shop.orders to public; create view bi.big as select id from shop.orders',
    ]);
    const change = `create table shop.next as select id, 0 as total, note from shop.orders;
      drop table shop.orders cascade; alter table shop.next rename to orders`;
    await rollBack(production, change, ['orders']);
  });

  it('undoes a change of kind, and a new table', async () => {
    const production = await newProduction([
      ORDERS,
      `create view shop.a as select id from shop.orders; create table shop.b as table shop.a;
      create materialized view shop.c as select id from shop.b`,
    ]);
    const change = `drop view shop.a; create table shop.a as select 1 as id; drop table shop.b cascade;
      create view shop.b as table shop.a; create table shop.c as table shop.b; create materialized view shop.d as table shop.b`;
    const { said } = await rollBack(production, change, ['a', 'b', 'c', 'd']);
    expect(said).toContain('This drops shop.a, shop.d');
  });

  it.each([
    ['refills', 'update shop.events set day = day + 10 where day < 10'],
    ['creates again', 'alter table shop.events drop note'],
  ])('%s a partitioned table', async (_, change) => {
    const production = await newProduction([
      `create schema shop; create table shop.events (day int primary key, note text) partition by range (day);
      create table shop.early partition of shop.events for values from (0) to (10);
      create table shop.late partition of shop.events default; insert into shop.events values (1, 'a'), (25, 'b')`,
    ]);
    await rollBack(production, change, ['events', 'early']);
  });

  it('keeps long and odd names apart', async () => {
    const names = [`${'é'.repeat(31)}a`, `${'é'.repeat(31)}b`, `It's "$$"`];
    const each = (write: (name: string) => string) =>
      names.map((name) => write(`shop."${name.replaceAll('"', '""')}"`)).join(';');
    const production = await newProduction([
      'create schema shop',
      each((name) => `create table ${name} as select random() as "a b"`),
    ]);
    await rollBack(
      production,
      each((name) => `drop table ${name}; create view ${name} as select 1 as id`),
      names,
    );
  });

  it('changes nothing when it would drop a view that it does not know, and never replaces its snapshot', async () => {
    const production = await newProduction([ORDERS]);
    const change = 'alter table shop.orders drop note';
    const { snapshot, restore } = await plan(production, change, ['orders']);
    production.psql(`${snapshot} ${change}; create view bi.later as table shop.orders`);
    const deployed = production.dump();
    expect(() => production.psql(snapshot)).toThrow('already exists');
    expect(() => production.psql(restore)).toThrow('view bi.later depends on table shop.orders');
    expect(production.dump()).toBe(deployed);
  });

  it('says when it was not rehearsed, or failed', async () => {
    const production = await newProduction([ORDERS]);
    const change =
      'drop table shop.orders; create table shop.orders (id int); create table bi.held (whole shop.orders)';
    expect((await plan(production, change, ['orders'], false)).said).toContain(
      'Not rehearsed: the tables exceed',
    );
    expect((await plan(production, change, ['orders'])).said).toMatch(/back up the whole[^]*Not proven/);
    vi.stubEnv('MIDWATCH_POSTGRES_MAX_COPY_MB', '0.001');
    onTestFinished(() => void vi.unstubAllEnvs());
    expect((await plan(production, change, ['orders'])).said).toContain(
      'Not rehearsed: shop.orders was not copied',
    );
  });
});
