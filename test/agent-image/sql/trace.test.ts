import { expect, it } from 'vitest';
import type { Grammar } from '../../../agent-image/sql/parser.js';
import { allDependencies, type Derivation, trace } from '../../../agent-image/sql/trace.js';

const TABLES: Record<string, string[]> = { o: ['id', 'c_id', 'Total', 'day'], c: ['c_id', 'name', 'day'] };
const traced = (sql: string, grammar: Grammar = 'duckdb') =>
  trace(sql, (parts) => ({ id: parts.join(), columns: TABLES[parts.join()] ?? [] }), grammar);
const show = ({ pieces }: Derivation) =>
  pieces.map((piece) => (typeof piece === 'string' ? piece : `${piece.table}.${piece.column}`)).join(' ');
const columnsOf = (sql: string) =>
  Object.fromEntries([...(traced(sql)?.columns ?? [])].map(([name, part]) => [name, show(part)]));

it.each([
  ["select total // 2 as half, 'a//b' as text from o", { half: 'o.total // 2', text: "'a//b'" }],
  [
    'with a as (select * from o), b as (select total + 1 as t from a) select t * 2 x from b',
    { x: '( o.total + 1 ) * 2' },
  ],
  [
    'SELECT s."Total"::INT AS v , UPPER(name) n FROM (SELECT * FROM o) s JOIN c USING (c_id)',
    { v: 'o.total :: int', n: 'upper ( c.name )' },
  ],
  [
    'select * exclude (id, day) replace (total / 100 as total) rename (c_id as who) from o',
    { who: 'o.c_id', total: 'o.total / 100' },
  ],
  ['select day as d, c_id from o join c using (c_id)', { d: 'day', c_id: 'o.c_id' }],
  [
    'select v from (select case when id > 0 then 1 end as v from o) x',
    { v: '( case when o.id > 0 then 1 end )' },
  ],
  ['select id << 2 as a, total**2 as b from o', { a: 'o.id << 2', b: 'o.total ** 2' }],
  ['select id from o union all select c_id from c', { id: 'o.id union c.c_id' }],
  [
    'select id + 1 as a, a as b, day as d, gone as g from o, c',
    { a: 'o.id + 1', b: '( o.id + 1 )', d: 'day', g: 'gone' },
  ],
  [
    'select (select max(name) from c where c.c_id = o.c_id) as n from o',
    { n: '( select max ( c.name ) select c.* where c.c_id = o.c_id )' },
  ],
])('traces %s', (sql, columns) => {
  expect(columnsOf(sql)).toEqual(columns);
});

it('gives a joined column its join, and a sum its filter, and a driving column neither', () => {
  const { columns } =
    traced(
      'select o.id, name, sum(total) over () as s from o left join c on o.c_id = c.c_id where o.day > 0',
    ) ?? {};
  const controls = (name: string) =>
    columns
      ?.get(name)
      ?.controls.map(({ table, column }) => `${table}.${column}`)
      .sort();
  expect(controls('id')).toEqual([]);
  expect(controls('name')).toEqual(['c.*', 'c.c_id', 'o.c_id']);
  expect(controls('s')).toContain('o.day');
});

it('sees the same rows through new aliases and CTEs, and other rows through a new clause', () => {
  const rowsOf = (sql: string) => show(traced(sql)?.rows ?? { pieces: [], controls: [], isAggregate: false });
  expect(rowsOf('select 1 from o x inner join c y on x.c_id = y.c_id order by 1')).toBe(
    rowsOf('SELECT 2 FROM o JOIN c ON o.c_id = c.c_id'),
  );
  expect(rowsOf('select 1 from o join c using (c_id)')).toBe(
    rowsOf('select 1 from o join c on o.c_id = c.c_id'),
  );
  const variants = [
    '',
    'where id > 0',
    'qualify row_number() over () = 1',
    'limit 1',
    'union select id from o',
    'union all select id from o',
  ];
  expect(new Set(variants.map((tail) => rowsOf(`select id from o ${tail}`))).size).toBe(variants.length);
});

it('gives up on an expression that doubles at every step', () => {
  const steps = Array.from({ length: 40 }, (_, n) => `s${n + 1} as (select id + id as id from s${n})`);
  expect(traced(`with s0 as (from o), ${steps.join(', ')} from s40`)).toBeUndefined();
});

it.each([
  ['var_pop', true],
  ['bit_or', true],
  ['count_if', true],
  ['bit_length', false],
  ['country_of', false],
])('knows whether %s is an aggregate', (name, isAggregate) => {
  expect(traced(`select ${name}(total) as v from o`)?.columns.get('v')?.isAggregate).toBe(isAggregate);
});

const sourcesOf = (part?: Derivation) =>
  (part ? allDependencies(part) : [])
    .filter(({ column }) => column !== '*')
    .map(({ table, column }) => `${table}.${column}`)
    .sort()
    .join(' ');

it.each<[Grammar, string, string]>([
  ['duckdb', 'with a (id, v) as (select day, total from o) select id as v from a', 'o.day'],
  ['duckdb', 'select v from o as x (a, v)', 'o.c_id'],
  ['duckdb', 'select to_json(x) as v from c x', 'c.c_id c.day c.name'],
  ['postgresql', 'select row(x.*) as v from c x', 'c.c_id c.day c.name'],
  ['snowflake', 'select object_construct(*) as v from c', 'c.c_id c.day c.name'],
  ['postgresql', 'select v from (select /* all */ x.* from (select id as v from o) x) y', 'o.id'],
  ['databricks', 'with a (select id from o) select id as v from a', 'o.id'],
  ['duckdb', 'select total.a.b as v from o', 'o.total'],
  ['snowflake', 'select total:items[id].day as v from o', 'o.id o.total'],
  ['duckdb', 'select list_transform(total, x -> x + id) as v from o', 'o.id o.total'],
  ['duckdb', "select json_type(total -> 'a') as v from o", 'o.total'],
  ['duckdb', 'select [x for x in total if x > id] as v from o', 'o.id o.total'],
  ['snowflake', 'select v from o unpivot (v for n in (total, day))', 'o.day o.total'],
  ['snowflake', "select v from c pivot (max(name) for day in ('a' as v))", 'c.c_id c.day c.name'],
  ['snowflake', 'select f.value as v from o, lateral flatten(input => total) f', 'o.total'],
  ['bigquery', 'select `day` as v # , id\nfrom `o` where total = "it\\"s"', 'o.day'],
  ['bigquery', 'select price as v from o, unnest(total)', 'o.total'],
  ['databricks', 'select v from o lateral view explode(total) e as k, v', 'o.total'],
  ['databricks', 'select dateadd(day, 1, total) as v from o', 'o.total'],
  ['postgresql', 'select v from o, lateral (values (id), (day)) x (v)', 'o.day o.id'],
  [
    'duckdb',
    'with recursive r (v, w, x) as (select id, day, total from o union all select w, x, v from r) select v from r',
    'o.day o.id o.total',
  ],
  [
    'duckdb',
    'select id as v, day as w from o union all by name select name as w, c_id as v from c',
    'c.c_id o.id',
  ],
  ['duckdb', 'select c_id as v from o full join c using (c_id)', 'c.c_id o.c_id'],
  ['duckdb', 'select name as v from o natural join c', 'c.c_id c.day c.name o.c_id o.day'],
  ['duckdb', 'select name as v from o, c where id = c.c_id', 'c.c_id c.name o.id'],
  [
    'duckdb',
    'select rank() over x as v from o window w as (partition by id), x as (w order by day)',
    'o.day o.id',
  ],
  ['duckdb', 'select list(id order by day) as v from o', 'o.day o.id'],
  ['duckdb', 'select list(id) as v from (select id from o order by day)', 'o.day o.id'],
  ['duckdb', 'select day, count(*) as v from o group by all', 'o.day'],
  ['postgresql', 'select day, custom_total(total) as v from o group by 1', 'o.day o.total'],
  ['bigquery', 'select o.day, count(*) as v from o join c using (c_id) group by day', 'c.c_id o.c_id o.day'],
  ['snowflake', 'select id as day, day as v from o', 'o.day'],
  ['duckdb', "select '😀' as a, id as v from o", 'o.id'],
  ['duckdb', "select {{ cents('total') }} as a, id as v from o", 'o.id'],
])('finds the sources in %s of %s', (grammar, sql, sources) => {
  const part = traced(sql, grammar)?.columns.get('v');
  expect([sourcesOf(part), part?.isUnknown]).toEqual([sources, undefined]);
});

it.each<[Grammar, string]>([
  ['duckdb', 'select gone as v from c'],
  ['duckdb', 'select #2 as v from c'],
  ['duckdb', "select v from (select columns('n.*') from c)"],
  ['duckdb', 'select v from c, elsewhere'],
  ['duckdb', "select v from c, query_table('o')"],
  ['duckdb', 'select count(*) as v from c where gone'],
  ['duckdb', "select {{ upper('name') }} as v from c"],
  ['duckdb', 'select c_id as v from c {{ filter() }}'],
  ['duckdb', 'select {% if a %} c_id {% else %} name {% endif %} as v from c'],
  ['snowflake', "select identifier('name') as v from c"],
  ['snowflake', 'select c_id as v from c start with day = 1 connect by prior c_id = name'],
])('lets what is unknown in %s depend on everything: %s', (grammar, sql) => {
  const part = traced(sql, grammar)?.columns.get('v');
  expect([sourcesOf(part), part?.isUnknown]).toEqual(['c.c_id c.day c.name', true]);
});

it.each([
  'select * from elsewhere',
  'select columns(*) from o',
  'pivot o on day using sum(total)',
  'select id from',
  `select ${'abs('.repeat(40)}id${')'.repeat(40)} from o`,
])('lists no columns for %s', (sql) => {
  expect(traced(sql)).toBeUndefined();
});

it('keeps the case of a path, which Snowflake tells apart', () => {
  expect(traced('select total:Price as v from o', 'snowflake')?.columns.get('v')?.pieces).toContain('Price');
});

it('traces a CASE with thousands of branches', () => {
  const branches = Array.from({ length: 5000 }, (_, n) => `when id = ${n} then 'label ${n}'`);
  expect(sourcesOf(traced(`select case ${branches.join(' ')} end as v from o`)?.columns.get('v'))).toBe(
    'o.id',
  );
});
