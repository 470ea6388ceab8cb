import { describe, expect, it, onTestFinished } from 'vitest';
import type { Node } from '../../../agent-image/pipelines/graph.js';
import { Usage } from '../../../agent-image/warehouses/postgres/catalog/usage.js';
import { postgresCosts } from '../../../agent-image/warehouses/postgres/costs.js';
import { postgresFeatures } from '../../../agent-image/warehouses/postgres/features.js';
import { describeCost } from '../../../lib/contracts/scan.js';
import { DAY_MS } from '../../../lib/util/time.js';
import { check } from '../../support/check.js';
import { newProduction, type Production } from '../../support/postgres-production.js';
import { tempRepo } from '../../support/repo.js';

const SHOP = `create schema raw; create schema shop; create schema bi;
  create table raw.orders as select n as id, n * 7 as total, 'note ' || n as note from generate_series(1, 50) as n;
  create table shop.orders as table raw.orders; create table shop.unread as table raw.orders; analyze shop.orders`;

async function open(production: Production, user = production.login.user) {
  const opened = await production.openSandbox({ login: { ...production.login, user } });
  onTestFinished(() => opened.warehouse.close());
  const { database } = production.login;
  const models = ['orders', 'unread', 'own'].map((name): Node => ({
    id: `model.shop.${name}`,
    name,
    kind: 'model',
    parents: [],
    keys: [],
    fingerprint: '',
    relation: { database, schema: 'shop', name },
    materialization: 'incremental',
  }));
  async function findReaders() {
    const orders = { database, schema: 'shop', name: 'orders' };
    const { readers, unknown } = await postgresFeatures(opened).catalog.findReaders([orders], models);
    const lines = readers.map(({ kind, name, reads }) => [
      `${kind} ${name}`,
      reads
        .map(({ columns, isIndirect }) => `${columns?.toSorted() ?? 'any'}${isIndirect ? '?' : ''}`)
        .sort()
        .join(' '),
    ]);
    return { readers, reads: Object.fromEntries(lines), unknown: unknown.join('\n') };
  }
  const readCosts = (now?: number) =>
    postgresCosts(new Usage(opened.production, opened.inventory), models, now);
  return { ...opened, findReaders, readCosts };
}

async function withStatistics() {
  const production = await newProduction();
  await production.recordStatistics();
  await production.query(SHOP);
  const analyst = await production.newRole('analyst', 'in role pg_read_all_data');
  const reader = await production.newRole('reader', 'in role pg_read_all_data, pg_read_all_stats');
  return { production, analyst, reader };
}

describe.skipIf(!process.env.TEST_POSTGRES_URL)('outside readers on PostgreSQL', () => {
  it('come from the catalog, by column', async () => {
    const production = await newProduction([
      SHOP,
      `alter table shop.orders add primary key (id); create table bi.flags (order_id int references shop.orders);
      create view shop.own as select note from shop.orders;
      create view bi.big as select id from shop.orders where total > 10; create materialized view bi.kept as table bi.big;
      create view bi.whole as select id, to_jsonb(o) from shop.orders as o;
      create function bi.atomic() returns bigint return (select sum(total) from shop.orders);
      create function bi.dynamic() returns void language plpgsql as $$ begin execute 'select 1 from shop.orders'; end $$;
      create function bi.other() returns bigint language sql as 'select count(*) as orders from raw.orders';
      create publication feed for table shop.orders (id, note)`,
    ]);
    const { reads, readers, unknown } = await (await open(production)).findReaders();
    expect(reads).toEqual({
      'foreign key bi.flags': 'id',
      'function bi.atomic': 'total',
      'function bi.dynamic': 'any?',
      'materialized view bi.kept': 'id,total?',
      'publication feed': 'id,note',
      'view bi.big': 'id,total',
      'view bi.whole': 'any',
    });
    expect(readers[0]?.owners).toEqual([`role ${production.login.user}`]);
    expect(unknown).toBe(
      'Who else queries these tables is unknown: pg_stat_statements is not installed in this database.',
    );
  });

  it("come from pg_stat_statements, without the project's and midwatch's own statements", async () => {
    const { production, analyst, reader } = await withStatistics();
    production.psql(
      'select sum(total) from shop.orders where id > 3; select note from shop.orders; select id from raw.orders; set search_path = shop; select max(id) from orders',
      analyst,
    );
    production.psql(`/* {"app": "dbt", "node_id": "test.shop.unique_orders"} */ select id from shop.orders group by id;
      create table shop.unread__dbt_tmp as select * from shop.orders;
      select count(*) from (select total from shop.orders) dbt_internal_test`);
    const { warehouse, findReaders } = await open(production, reader);
    await warehouse.query('select * from shop.orders');
    const { reads, readers, unknown } = await findReaders();
    expect(reads).toEqual({ [`user ${analyst}`]: 'id,total id? note' });
    expect(readers[0]?.queries.map(({ sql }) => sql)).toEqual(['select note from shop.orders']);
    expect(unknown).toMatch(
      /^A replay of 2 observed queries.*\nReaders whose last query was before .* reset, at \d{4}-/,
    );

    const hidden = await (await open(production)).findReaders();
    expect(hidden.reads).toEqual({});
    expect(hidden.unknown).toContain("may be unknown: other roles' queries are hidden");
  });

  it('make a table unread only in a complete history of a week', async () => {
    const { production, analyst, reader } = await withStatistics();
    production.psql('select 1 from shop.orders; select 2 from shop.orders', analyst);
    production.psql('create schema dev; create table dev.own__dbt_tmp as select pg_sleep(0.01)::text');
    const { readCosts } = await open(production, reader);
    const nextMonth = Date.now() + 30 * DAY_MS;
    const { costs, rows, outsideReads, unknown } = await readCosts(nextMonth);
    expect([...outsideReads, unknown]).toEqual([['model.shop.orders', 2], ['model.shop.unread', 0], []]);
    expect(rows.get('model.shop.orders')).toBe(50);
    expect([...(costs?.keys() ?? [])].sort()).toEqual(['model.shop.orders', 'model.shop.unread']);
    for (const cost of costs?.values() ?? [])
      expect(describeCost(cost)).toMatch(/ s for all builds since .* UTC$/);

    for (const partial of [await readCosts(), await (await open(production)).readCosts(nextMonth)]) {
      expect(partial.outsideReads.has('model.shop.unread')).toBe(false);
      expect(partial.unknown[0]).toContain('Whether a table has outside readers is unknown');
    }
  });

  it('are told apart by whether the change is what drops them', async () => {
    const production = await newProduction([SHOP, 'create view bi.big as select id, total from shop.orders']);
    const refill = 'truncate shop.orders; insert into shop.orders select id, total, note from raw.orders;';
    const rebuild = (columns: string) =>
      `drop table if exists shop.orders cascade; create table shop.orders as select ${columns} from raw.orders;`;
    const checkEdit = (before: string, after: string) =>
      check({ ...tempRepo({ 'orders.sql': before }), warehouse: production.url }, { 'orders.sql': after });

    const newly = await checkEdit(refill, rebuild('id, total, note'));
    expect(newly.said).toContain("now drops the view bi.big by CASCADE. Today's builds do not");
    expect(newly.consumers).toMatchObject([{ name: 'bi.big', impact: 'broken' }]);
    expect(newly.rollback[0]?.text).toContain('back up bi.big');
    const always = await checkEdit(rebuild('id, total, note'), rebuild('id, note'));
    expect(always.said).not.toContain('now drops');
    expect(always.consumers).toMatchObject([{ name: 'bi.big', kind: 'view', impact: 'broken' }]);
    expect(always.consumers?.[0]?.reason).toMatch(/A build of .*orders drops it by CASCADE\.$/);
  });
});
