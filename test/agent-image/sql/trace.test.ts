import { expect, it } from 'vitest';
import { type Derivation, trace } from '../../../agent-image/sql/trace.js';

const TABLES: Record<string, string[]> = { o: ['id', 'c_id', 'Total', 'day'], c: ['c_id', 'name', 'day'] };
const traced = (sql: string) =>
  trace(sql, (parts) => ({ id: parts.join(), columns: TABLES[parts.join()] ?? [] }));
const show = ({ pieces }: Derivation) =>
  pieces.map((piece) => (typeof piece === 'string' ? piece : `${piece.table}.${piece.column}`)).join(' ');
const columnsOf = (sql: string) =>
  Object.fromEntries([...(traced(sql)?.columns ?? [])].map(([name, part]) => [name, show(part)]));

it.each([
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
