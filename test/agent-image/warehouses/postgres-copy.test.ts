import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { catchSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { TemporaryError } from '../../../lib/util/errors.js';
import { connect } from '../../../lib/warehouses/postgres/connection.js';
import { newProduction, type Production } from '../../support/postgres-production.js';

async function open(production: Production, setup = {}) {
  const { warehouse } = await production.openSandbox(setup);
  onTestFinished(() => warehouse.close());
  const rows = async (sql: string) => (await warehouse.query(sql)).rows;
  const limitOf = async (sql: string) => warehouse.findLimit(await catchSqlError(warehouse.run(sql)));
  const spots = () => warehouse.blindSpots().map(({ what }) => what);
  const named = (name: string) => ({ ...warehouse.home, name });
  return { warehouse, rows, limitOf, spots, named };
}

function setVariable(name: string, value: string) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

const RICH = String.raw`
  create schema "Raw Data"; create schema util;
  create extension citext;
  create type mood as enum ('sad', 'ok', 'it''s great');
  create type money_pair as (amount numeric(9, 2), code text);
  create domain positive as integer not null default 1 check (value > 0);
  create collation util.any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  create table util.rates (rate numeric); insert into util.rates values (1.5);
  create function util.rate() returns numeric language sql as 'select rate from util.rates';
  create function util.gross(net numeric) returns numeric language plpgsql as $$ begin return net * util.rate(); end $$;
  create function util.times(numeric, numeric) returns numeric language sql immutable return $1 * $2;
  create aggregate util.product(numeric) (sfunc = util.times, stype = numeric, initcond = '1');
  create table "Raw Data".people (
    id integer generated always as identity primary key, serial_no serial, gone text, email citext unique,
    name text collate util.any_case, moods mood[], pair money_pair, n positive, ratio float8, at timestamptz, span interval,
    bytes bytea, doc jsonb, twice integer generated always as (n * 2) stored);
  alter table "Raw Data".people drop gone;
  insert into "Raw Data".people (email, name, moods, pair, n, ratio, at, span, bytes, doc) values
    ('A@example.com', E'tab\there\\\n\\.', '{ok,"it''s great"}', (1.10, 'a,"b'), 2, 0.1::float8 + 0.2, '2026-03-29 01:30+00', '-1 day 2 hours', '\x00ff', '{"a": [1]}'),
    (null, 'Émile', null, null, 3, 'NaN', 'infinity', null, null, 'null');
  create table events (person integer references "Raw Data".people on delete cascade, day date not null, net numeric check (net >= 0)) partition by range (day);
  create table events_old partition of events for values from (minvalue) to ('2026-01-01');
  create table events_new partition of events default;
  create unique index on events (day, person);
  create table audit (note text);
  create function log_event() returns trigger language plpgsql as $$ begin insert into audit values (new.day); return new; end $$;
  create trigger logged after insert on events for each row execute function log_event();
  insert into events values (1, '2025-05-05', 2), (2, '2026-05-05', 4);
  create view grossed as select day, util.gross(net) as gross from events;
  create materialized view stale as select count(*) as n from events;
  insert into events values (1, '2026-06-06', 6);`;

describe.skipIf(!process.env.TEST_POSTGRES_URL)('the PostgreSQL sandbox', () => {
  it('answers queries and writes as production does', async () => {
    const production = await newProduction([RICH]);
    await production.asSuperuser(`alter role ${production.login.user} set timezone = 'Asia/Kolkata'`);
    const { warehouse, rows, spots, named } = await open(production);
    const queries = [
      'select p::text from "Raw Data".people as p order by id',
      `select count(*) from "Raw Data".people where email = 'a@EXAMPLE.com' or name = 'éMILE'`,
      'select * from grossed order by day',
      'select util.product(net), count(distinct tableoid) from events',
      'select n from stale',
      'select note from audit order by 1',
    ];
    const compare = async () => {
      for (const sql of queries) expect(await rows(sql), sql).toEqual(await production.query(sql));
    };
    await compare();
    const refused = [
      `insert into events values (9, '2027-01-01', 1)`,
      `insert into events values (1, '2026-06-06', 1)`,
      `insert into events values (1, '2027-01-01', -1)`,
      'alter table events drop column net',
    ];
    for (const sql of refused) {
      const error = await production.query(sql).catch(({ message }: Error) => message);
      expect((await catchSqlError(warehouse.run(sql))).split('\n')[0]).toBe(error);
    }
    const script = `insert into "Raw Data".people (name) values ('new'); insert into events values (3, '2027-02-02', 8);
      delete from "Raw Data".people where id = 2; refresh materialized view stale`;
    await Promise.all([warehouse.run(script), production.query(script)]);
    await compare();
    // Only a trigger wrote the audit table.
    expect(
      ['audit', 'events', 'events_old', 'stale'].map((name) => warehouse.wasWritten('sandbox', named(name))),
    ).toEqual([true, true, false, true]);
    expect(spots()).toEqual([]);
  });

  it("evaluates each side's views with that side's functions, also for a table that is copied later", async () => {
    const { warehouse, rows, named } = await open(
      await newProduction([RICH, 'create table late as select 7 as n']),
    );
    expect(await warehouse.listViewInputs(named('grossed'))).toEqual([named('events')]);
    expect(await warehouse.listViewInputs(named('stale'))).toEqual([]);
    await warehouse.run('update util.rates set rate = 2');
    await warehouse.keep('base');
    await warehouse.run(`create or replace function util.rate() returns numeric language sql begin atomic select 1; select 10; end;
      update late set n = 8`);
    const sides = ['production', 'base', 'sandbox'] as const;
    const sums = (name: string, column: string) =>
      rows(
        `select ${sides.map((side) => `(select sum(${column}) from ${warehouse.sqlName(side, named(name))})`).join()}`,
      );
    expect(await sums('grossed', 'gross')).toEqual([['18.0', '24', '120']]);
    expect(await sums('late', 'n')).toEqual([['7', '7', '8']]);
  });

  it("evaluates a view with production's date style on every side", async () => {
    const production = await newProduction(['create view days as select make_date(2026, 2, 1)::text as day']);
    await production.asSuperuser(`alter role ${production.login.user} set datestyle = german`);
    const { warehouse, rows, named } = await open(production);
    const old = warehouse.sqlName('production', named('days'));
    expect(await rows(`select a.day, b.day from ${old} as a, days as b`)).toEqual([
      ['01.02.2026', '01.02.2026'],
    ]);
  });

  it('copies only what is used, from one snapshot, and never holds up production', async () => {
    setVariable('MIDWATCH_POSTGRES_LOCK_SECONDS', '0.2');
    const tables = ['a', 'b', 'rebuilt', 'locked', 'unnamed'].map(
      (name) => `create table ${name} as select 1 as n`,
    );
    const production = await newProduction([
      ...tables,
      'create view both_of_them as select n from a join locked using (n)',
    ]);
    const { warehouse, rows, limitOf, spots } = await open(production);
    const holder = await connect(production.login);
    onTestFinished(() => holder.end());
    await holder.query('begin; lock table locked');

    expect(await rows("select n as locked from a as unnamed where 'locked' <> ''")).toEqual([['1']]);
    await production.query("set lock_timeout = '1s'; alter table a rename to a_old; update b set n = 2");
    expect(await rows('select n from b')).toEqual([['1']]);
    await expect(rows('select n from locked')).rejects.toThrow(TemporaryError);
    await expect(rows('select n from locked')).rejects.toThrow(/kept public.locked locked for over 0.2 s/);
    await holder.query('rollback');
    expect(await rows('select n from locked')).toEqual([['1']]);
    expect(spots()).toEqual([]);

    await production.query('truncate rebuilt; insert into rebuilt values (5)');
    expect(await rows('select n from rebuilt')).toEqual([['5']]);
    expect(spots()).toEqual([expect.stringMatching(/^public.rebuilt was copied from a later snapshot/)]);

    const computed = "do $$ begin execute 'select from un' || 'named'; end $$";
    expect(await limitOf(computed)).toMatch(/^public.unnamed was not copied.*its name is computed/);
    await warehouse.run("select from pg_tables where schemaname ilike 'public'");
    expect(await limitOf(computed)).toMatch(/^public.unnamed was not copied.*its name is computed/);
  });

  it('runs a file as psql does, and names the commands of psql that it cannot run', async () => {
    const { warehouse, rows, limitOf } = await open(await newProduction());
    await warehouse.run(String.raw`\set ON_ERROR_STOP on
      \echo Let's go
      create table t as select E'it\'s; \\' as a; create index concurrently on t (a); vacuum t`);
    expect(await rows('select a from t')).toEqual([["it's; \\"]]);
    await expect(warehouse.run('select 1;\n-- 😀\nselect nothing from t')).rejects.toThrow(
      'LINE 3: select nothing from t\n               ^',
    );
    await expect(warehouse.run('\\! touch file')).rejects.toThrow("not psql's \\! command");
    expect(await limitOf('select 1 / 0')).toBeUndefined();
  });

  it('refuses to read a table that is over the budget, and lists it', async () => {
    setVariable('MIDWATCH_POSTGRES_MAX_COPY_MB', '0.5');
    const { warehouse, rows, limitOf, spots } = await open(
      await newProduction([
        'create table big as select n, md5(n::text) from generate_series(1, 20000) as n',
        'create table small as select 1 as n',
        'create table other as select 2 as n',
        "create table packed as select repeat('x', 1000000) from generate_series(1, 30)",
      ]),
    );
    await warehouse.run(
      'create view over_big as select * from big; grant all on all tables in schema public to public',
    );
    const reason =
      'public.big was not copied to the sandbox: its 2 MB are over the budget of 0.5 MB (MIDWATCH_POSTGRES_MAX_COPY_MB)';
    expect(await limitOf('create table t as select count(*) from over_big')).toBe(`${reason}.`);
    expect(await rows('select n from small')).toEqual([['1']]);
    expect(await limitOf('select from packed')).toMatch(
      /^public.packed was not copied.*it is over the budget/,
    );
    expect(await rows('select n from other')).toEqual([['2']]);
    expect(spots()).toEqual([reason, expect.stringMatching(/^public.packed/)]);
  });

  it('says what a login may not read, and which extensions it lacks', async () => {
    const production = await newProduction();
    const { user } = production.login;
    await production.asSuperuser(`create extension dblink;
      create table vault as select 1 as n; create view shown as select n from vault; grant select on shown to ${user};
      create table fenced as select generate_series(1, 2) as n; grant select on fenced to ${user};
      alter table fenced enable row level security; create policy one on fenced using (n = 1);
      create function remote() returns text language sql return dblink_current_query();
      update pg_extension set extname = 'not_packaged' where extname = 'dblink';
      create extension pg_buffercache`);
    const { rows, limitOf, spots } = await open(production, { projectUser: 'builder' });
    expect(await rows('select current_user, (select n from shown), (select count(*) from fenced)')).toEqual([
      ['builder', '1', '1'],
    ]);
    expect(await limitOf('select * from vault')).toMatch(
      /^public.vault was not copied.*login may not read it/,
    );
    expect(await limitOf('select remote()')).toMatch(
      /^public.remote was not copied.*such as postgresql-\d+-not-packaged\.$/,
    );
    expect(await limitOf('select * from pg_buffercache')).toMatch(/leaves out the extension pg_buffercache/);
    expect(await limitOf('select * from no_such_table')).toBeUndefined();
    expect(spots().sort()).toEqual([
      expect.stringMatching(/^public.fenced has row-level security/),
      expect.stringMatching(/^public.shown was copied as rows/),
      expect.stringMatching(/^public.vault was not copied/),
    ]);
  });
});
