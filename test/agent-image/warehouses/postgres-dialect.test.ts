import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { findTypedNulls } from '../../../agent-image/sandbox/typed-nulls.js';
import { catchSqlError, readsUnquoted, type Warehouse } from '../../../agent-image/sandbox/warehouse.js';
import { postgresDialect } from '../../../agent-image/warehouses/postgres/dialect.js';
import { withoutLiterals } from '../../../lib/row-values.js';
import { normalizeError } from '../../../orchestrator/incidents/cause.js';
import { newProduction } from '../../support/postgres-production.js';

it.each([
  ['character varying(20)', { kind: 'text' }],
  ['public.citext', { kind: 'text' }],
  ['numeric(8,2)', { kind: 'exact', scale: 2, digits: 6 }],
  ['NUMERIC', { kind: 'exact', hasFreeScale: true }],
  ['timestamp(3) with time zone', { kind: 'timestamp' }],
  ['json[]', { kind: 'nested', hasNoEquality: true, example: '{}' }],
  ['jsonb', { kind: 'other' }],
])('reads the type %s', (type, meaning) => expect(postgresDialect.parseType(type)).toEqual(meaning));

describe.skipIf(!process.env.TEST_POSTGRES_URL)('on a server', () => {
  let warehouse: Warehouse;
  beforeAll(async () => {
    const production = await newProduction([
      "create table people (id int primary key, name text not null); insert into people values (1, 'Ada')",
    ]);
    ({ warehouse } = await production.openSandbox());
  });
  afterAll(() => warehouse.close());
  const errorOf = (sql: string) => catchSqlError(warehouse.run(sql));
  const rows = async (sql: string) => (await warehouse.query(sql)).rows;

  it.each([
    ['select sum(name) from people', ['type_mismatch']],
    ['select tidy(name) from people', ['type_mismatch', 'missing_object']],
    ['select 1 from persons', ['missing_table', 'missing_object']],
    ['insert into people (age) values (1)', []],
    ['select name::date from people', ['bad_value', 'bad_date']],
    ["insert into people values (1, 'Bo')", ['duplicate_rows']],
  ])('classifies the error of `%s`', async (sql, kinds) => {
    const error = postgresDialect.parseError(await errorOf(sql));
    const all = [
      'type_mismatch',
      'missing_table',
      'missing_object',
      'bad_value',
      'bad_date',
      'duplicate_rows',
    ] as const;
    expect(all.filter((kind) => error.is(kind))).toEqual(kinds);
  });

  it.each([
    'select v::int from given',
    'select v::json from given',
    'select v::int[] from given',
    'insert into people select null, v from given',
    'create table twice as select v from given, generate_series(1, 2); create unique index on twice (v)',
  ])('masks the value in the error of `%s`, and groups it with others', async (sql) => {
    const withValue = (value: string) =>
      errorOf(`begin; create table given as select '${value}'::text as v; ${sql}`);
    const [first, second] = [await withValue('Zebedee'), await withValue('Yolanda Q')];
    expect(first).toContain('Zebedee');
    expect(withoutLiterals(first)).not.toContain('Zebedee');
    expect(normalizeError(first)).toBe(normalizeError(second));
  });

  it.each([
    ['v::double precision', 'x', true],
    ['cast(v as numeric(3, 1))', '99.99', true],
    ["(v::json ->> 'a')::int", '{"a": "x"}', true],
    ["(v::jsonb #>> '{a}')::int", '{"a": 1}', false],
    ["to_date(v, 'DD/MM/YYYY')", '30/02/2025', true],
    ["case when v !~* '[a-z]' then v::int end", 'X', false],
    ['10 / v::int', '0', true],
  ])('knows whether `%s` fails on %s', async (expression, value, fails) => {
    const { orNull, fails: failsOn } = warehouse.dialect;
    const [[found, result] = []] = await rows(
      `select ${failsOn(expression, ['v'])}, ${orNull(expression, ['v'])} from (select '${value}'::text as v limit 1) as t`,
    );
    expect(found).toBe(String(fails));
    if (fails) expect(result).toBeNull();
  });

  it('gives each NULL the type that a query expects', async () => {
    const write = ([a, b, c]: string[]) =>
      `select sum(a),\n max(date_trunc('day', b)),\n bool_or(c)\nfrom (select ${a} as a, ${b} as b, ${c} as c) as t`;
    expect(await findTypedNulls(warehouse, ['null', 'null', 'null'], write)).toEqual({
      nulls: ['cast(null as integer)', 'cast(null as timestamp)', 'cast(null as boolean)'],
      error: '',
    });
  });

  it('knows that `user` needs its quotes', async () => {
    expect([
      await readsUnquoted(warehouse, 'user', 'user'),
      await readsUnquoted(warehouse, 'id', 'id'),
    ]).toEqual([false, true]);
  });

  it("goes on after another side's view fails to be read", async () => {
    await warehouse.run('create view ages as select name::int as age from people');
    await warehouse.keep('base');
    const ages = warehouse.sqlName('base', { ...warehouse.home, name: 'ages' });
    await expect(rows(`select * from ${ages}, people`)).rejects.toThrow('invalid input syntax');
    expect(await rows(`select count(*) from ${ages}`)).toEqual([['1']]);
  });

  it("lets an agent's query join production's table by a dotted name", async () => {
    await warehouse.run("update people set name = 'Bo'");
    expect(
      await rows(
        'select old.name, people.name from midwatch_production.public.people as old join people using (id)',
      ),
    ).toEqual([['Ada', 'Bo']]);
  });
});
