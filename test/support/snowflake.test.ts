import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type Login, Session } from '../../lib/warehouses/snowflake/session.js';
import { grantRepairAccess, newKeyPair, type Snowflake, startSnowflake } from './snowflake.js';

let server: Snowflake;
let login: Login;
let repair: Session;

const SLOW = 'select max(hash(seq8())) from table(generator(rowcount => 100000000000))';
const rowsOf = async (sql: string) => (await repair.execute(sql)).rows;

beforeAll(async () => {
  server = await startSnowflake();
  await server.admin([
    'create database hidden',
    'create table secrets (a int)',
    'create database shop',
    'create schema raw',
    'create table orders (id int not null, amount number(38,2), note varchar, "day" date)',
    `insert into orders values (1, 10.5, 'x', '2024-01-02'), (2, null, '7', null)`,
    'create transient table scratch (a int)',
    'create view totals (total) copy grants as select sum(amount) from orders',
  ]);
  const privateKey = await grantRepairAccess(server, ['SHOP']);
  const names = { user: 'MIDWATCH_REPAIR', role: 'MIDWATCH_REPAIR', warehouse: 'MIDWATCH' };
  login = { ...server.adminLogin, ...names, privateKey, database: 'SHOP', schema: 'RAW' };
  repair = await Session.open(login);
  await repair.execute('create transient schema if not exists midwatch_sandbox.run');
  await repair.execute('use schema shop.raw');
});
afterAll(async () => {
  await repair.close();
  await server.close();
});

describe('the Snowflake mock', () => {
  it.each([
    ['12345678901234567890123456789012.345678::number(38,6)', '12345678901234567890123456789012.345678'],
    ['1 / 3', '0.333333'],
    ['1::float / 4', '0.25'],
    ['1 / 2 / 2 / 2', '0.125000000000'],
    ['null', null],
    ['1 = 1', 'true'],
    [`'2024-01-02 03:04:05.678'::timestamp_ntz`, '2024-01-02 03:04:05.678'],
    [`'2024-01-02 03:04:05 +00:00'::timestamp_ltz`, '2024-01-01 19:04:05.000 -0800'],
    [`'01/02/2024'::date`, '2024-01-02'],
    [`parse_json('{"a":{"b":"c"}}'):a.b::string`, 'c'],
    [`object_construct('a', 1)`, '{\n  "a": 1\n}'],
    ['hash(10, null) = hash(10.00, null) and hash(1, 2) <> hash(2, 1)', 'true'],
    [
      `try_to_timestamp_ntz('2024-01-02T03:04:05.12', 'YYYY-MM-DD"T"HH24:MI:SS.FF')`,
      '2024-01-02 03:04:05.120',
    ],
    [`try_to_date('31/31/2024', 'DD/MM/YYYY')`, null],
    [`try_to_date('2024/01/02')`, null],
    [`to_char(to_date('2 March 24', 'DD MMMM YY'), 'DY DD MON YYYY')`, 'Sat 02 Mar 2024'],
    [`to_timestamp(86400)`, '1970-01-02 00:00:00.000'],
    [`try_to_number('1.256', 10, 2)`, '1.26'],
    [`to_number('$1,200', '$9,999')`, '1200'],
    [`try_to_double('x')`, null],
    [`try_cast('12' as int)`, '12'],
    [`regexp_like('abc', 'b')`, 'false'],
    [String.raw`regexp_replace('a1b2', '(\\d)', '<\\1>')`, 'a<1>b<2>'],
    [`split_part(trim('xa,bx', 'x'), ',', -1)`, 'b'],
    [`iff(contains('ab', 'b'), log(10, 100) + power(2, 3), 0)`, '10'],
    [`dateadd(day, 1::number, '2024-01-02'::date)`, '2024-01-03'],
    [`datediff(day, to_date('2024-01-02'), '2024-01-05')`, '3'],
    [`date_trunc('month', to_date('2024-01-02'))`, '2024-01-01'],
    ['(select count_if(amount > 100) from orders)', '0'],
    ['(select total from totals)', '10.50'],
    ['(select sum(o.id) from orders o full join orders p on o.amount is not distinct from p.amount)', '3'],
    [
      '(select n from (select * exclude note replace (id + 1 as id) rename amount as n from orders) where id = 2)',
      '10.50',
    ],
    ['(select sum(amount) + sum(id) from orders)', '13.50'],
    ['(select max("day")::timestamp from orders)', '2024-01-02 00:00:00.000'],
    ['(select max("day" + id) from orders)', '2024-01-03'],
    ['current_role()', 'MIDWATCH_REPAIR'],
  ])('computes %s', async (expression, value) => {
    expect(await rowsOf(`select ${expression}`)).toEqual([[value]]);
  });

  it.each([
    [
      'select id,\n  o.nope from orders o',
      '000904',
      "error line 2 at position 2\ninvalid identifier 'O.NOPE'",
    ],
    ['select day from orders', '000904', "invalid identifier 'DAY'"],
    ['select "id" from orders', '000904', `invalid identifier '"id"'`],
    ['select * from raw."orders"', '002003', `Object 'SHOP.RAW."orders"' does not exist or not authorized.`],
    ['select * from hidden.public.secrets', '002003', "Database 'HIDDEN'"],
    ['select id from orders, orders p', '002028', "ambiguous column name 'ID'"],
    ['select sum(note) from orders', '100038', "Numeric value 'x' is not recognized"],
    ['select note::timestamp from orders', '100035', "Timestamp 'x' is not recognized"],
    ['select to_date(note) from orders', '100040', "Date 'x' is not recognized"],
    ['select id / 0 from orders', '100051', 'Division by zero'],
    ['select 1; select 2', '000008', 'statement count 2'],
    ['select 1 except all select 2', '001003', "unexpected 'all'"],
    ['select count(*) filter (where true)', '001003', 'syntax error'],
    ['from orders', '001003', "line 1 at position 0 unexpected 'from'"],
    ['select try(1)', '002140', 'Unknown function TRY'],
    [`select strftime(current_date, '%Y')`, '002140', 'Unknown function STRFTIME'],
    ['select * from duckdb_tables()', '002140', 'Unknown function DUCKDB_TABLES'],
    ['select try_cast(amount as int) from orders', '001065', 'TRY_CAST'],
    ['create table midwatch_sandbox.public.t (a int)', '002003', "Schema 'MIDWATCH_SANDBOX.PUBLIC'"],
    ['delete from orders', '003001', "Insufficient privileges to operate on table 'ORDERS'"],
    ['drop table orders', '003001', "table 'ORDERS'"],
    ['create table t (a int)', '003001', "schema 'RAW'"],
    ['grant insert on table orders to role midwatch_repair', '003001', "table 'ORDERS'"],
    ['use role accountadmin', '003013', 'not assigned'],
  ])('refuses %s', async (sql, code, words) => {
    await expect(repair.execute(sql)).rejects.toMatchObject({
      code,
      message: expect.stringContaining(words),
    });
  });

  it('types an empty result, and takes binds', async () => {
    const { columns } = await repair.execute(
      'select sum(amount), hash(1) h, max("day") "d" from orders limit 0',
    );
    expect(columns).toEqual([
      { name: 'SUM(AMOUNT)', type: 'DECIMAL(38,2)' },
      { name: 'H', type: 'DECIMAL(19,0)' },
      { name: 'd', type: 'DATE' },
    ]);
    const { rows } = await repair.execute(`select ?, '?', ?, ?`, { binds: ["a'\\", 1.5, null] });
    expect(rows).toEqual([["a'\\", '?', '1.5', null]]);
  });

  it('refuses a key that is not the user’s', async () => {
    await expect(Session.open({ ...login, ...newKeyPair() })).rejects.toThrow('JWT token is invalid');
  });

  it('times a statement out, and cancels one', async () => {
    await expect(repair.execute(SLOW, { seconds: 1 })).rejects.toMatchObject({ code: '000630' });
    await expect(repair.execute(SLOW, { signal: AbortSignal.timeout(500) })).rejects.toThrow('timeout');
    expect(await rowsOf('select 1')).toEqual([['1']]);
  });

  it('lists what the role can see', async () => {
    const names = async (sql: string) => (await rowsOf(sql)).map((row) => row[1]);
    expect(await names('show databases')).toEqual(['MIDWATCH_SANDBOX', 'SHOP', 'SNOWFLAKE']);
    expect(await names(`show terse schemas like 'R%' in database midwatch_sandbox`)).toEqual(['RUN']);
    expect(await names('show grants to role midwatch_repair')).not.toContain('INSERT');
    expect((await rowsOf(`show tables like 'scr%' in schema shop.raw`))[0]).toContain('TRANSIENT');
    expect(
      await rowsOf(
        `select data_type, numeric_scale from shop.information_schema.columns where table_name = 'TOTALS'`,
      ),
    ).toEqual([['NUMBER', '2']]);
  });

  it('clones, changes and swaps tables, and logs what was written', async () => {
    const [a, b] = ['MIDWATCH_SANDBOX.RUN.A', 'MIDWATCH_SANDBOX.RUN.B'];
    for (const sql of [
      `create or replace table ${a} clone orders copy grants`,
      `create table ${b} as select 1 as id`,
      `insert overwrite into ${a} (id) select id + 1 from ${a}`,
      `merge into ${a} t using (select 3 id union select 4) s on t.id = s.id
        when matched then update set t.note = 'm' when not matched then insert (id) values (s.id)`,
      `update ${a} set note = 'u' where id = 4`,
      `delete from ${a} where id = 2`,
      `alter table ${a} swap with ${b}`,
    ])
      await repair.execute(sql);
    expect((await server.statements()).at(-1)).toMatchObject({ wrote: [a, b], warehouse_used: false });
    expect((await rowsOf(`select id || note from ${b} order by 1`)).flat()).toEqual(['3m', '4u']);
    await expect(server.admin('create table kept clone scratch')).rejects.toThrow('Transient object');
  });

  it('moves a stream on only when a statement writes what it read', async () => {
    await server.admin(['create stream news on table scratch', 'insert into scratch values (1)']);
    expect(await rowsOf('select a, metadata$action from news')).toEqual([['1', 'INSERT']]);
    await repair.execute('create table midwatch_sandbox.run.copied as select a from news');
    expect((await server.statements()).at(-1)?.wrote).toContain('SHOP.RAW.NEWS');
    expect(await rowsOf('select a from news')).toEqual([]);
  });

  it('travels in time, but not past a replacement', async () => {
    await server.admin(['create table past as select 1 a', 'update past set a = 2']);
    const id = (await server.statements()).at(-1)?.query_id;
    const before = `past before(statement => '${id}')`;
    expect(await rowsOf(`select a from past at(statement => '${id}')`)).toEqual([['2']]);
    expect(await server.admin([`create table back clone ${before}`, 'select a from back'])).toEqual([['1']]);
    await server.admin('create or replace table past as select 3 a');
    await expect(rowsOf(`select a from ${before}`)).rejects.toMatchObject({ code: '000707' });
  });

  it('keeps a column’s mask in a clone, and loses the one from a schema’s tag', async () => {
    await server.admin([
      'create schema shop.people',
      `create masking policy stars as (v string) returns string -> iff(current_role() = 'HR', v, '***')`,
      'create row access policy odd as (n int) returns boolean -> n % 2 = 1',
      'create tag pii',
      'alter tag pii set masking policy stars',
      `alter schema people set tag pii = 'yes'`,
      `create table staff as select 1 id, 'a' name, 'b' mail union all select 2, 'c', 'd'`,
      'alter table staff modify column name set masking policy stars',
      'alter table staff add row access policy odd on (id)',
      'use schema raw',
    ]);
    expect(await rowsOf('select * from people.staff')).toEqual([['1', '***', '***']]);
    await repair.execute('create table midwatch_sandbox.run.staff clone people.staff');
    expect(await rowsOf('select * from midwatch_sandbox.run.staff')).toEqual([['1', '***', 'b']]);
    const tags = `table(shop.information_schema.tag_references_all_columns('people.staff', 'table'))`;
    expect(await rowsOf(`select distinct tag_name, level from ${tags}`)).toEqual([['PII', 'SCHEMA']]);
    expect(
      await rowsOf(
        `select ref_column_name from snowflake.account_usage.policy_references where tag_name = 'PII'`,
      ),
    ).toEqual([['MAIL']]);
  });

  it('lets dbt build a project twice', async () => {
    const { account, url, privateKey } = server.adminLogin;
    const target = {
      type: 'snowflake',
      account,
      user: 'ADMIN',
      private_key: privateKey,
      threads: 2,
      host: '127.0.0.1',
      port: Number(new URL(url ?? '').port),
      protocol: 'http',
      insecure_mode: true,
      warehouse: 'COMPUTE_WH',
      database: 'SHOP',
      schema: 'built',
      query_tag: 'dbt',
    };
    const files = {
      'profiles.yml': JSON.stringify({ shop: { target: 'test', outputs: { test: target } } }),
      'dbt_project.yml':
        'name: shop\nprofile: shop\nmodels: { +persist_docs: { relation: true, columns: true } }',
      'seeds/rates.csv': 'id,rate,since,is_live\n1,0.5,2024-01-02,true\n2,,2024-01-03,false\n',
      'models/priced.sql': `select id, amount * rate as price from raw.orders join {{ ref('rates') }} using (id)`,
      'models/kept.sql': `{{ config(materialized='table', query_tag='own') }} select * from {{ ref('priced') }}`,
      'models/merged.sql': `{{ config(materialized='incremental', unique_key='id', on_schema_change='sync_all_columns') }}
        select * from {{ ref('kept') }} {% if is_incremental() %} where id >= (select max(id) from {{ this }}) {% endif %}`,
      'models/schema.yml':
        'models: [{ name: merged, description: All, columns: [{ name: id, data_tests: [unique, not_null] }] }]',
    };
    const cwd = mkdtempSync(join(process.env.TEST_TEMP_ROOT ?? '', 'dbt-'));
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), content);
    }
    for (const run of ['first', 'second'])
      expect(spawnSync(server.dbt, ['build'], { cwd, encoding: 'utf8' }).stdout, run).toContain('PASS=6');
    expect(await rowsOf('select count(*), sum(price) from built.merged')).toEqual([['2', '5.25']]);
  });
});
