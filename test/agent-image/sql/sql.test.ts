import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { readScript } from '../../../agent-image/sql/script.js';
import {
  groupedBy,
  inEveryBranch,
  passedThrough,
} from '../../../agent-image/repair/playbooks/bad-commit/completions.js';
import { renameColumn } from '../../../agent-image/sql/column-uses.js';
import { findColumnUses, findSelects } from '../../../agent-image/sql/selects.js';
import { tablesRead } from '../../../agent-image/sql/statements/index.js';
import { tokenize } from '../../../agent-image/sql/tokens.js';

const PIECES =
  `select from with as ( ) , . * ; join on union ' " -- /* */ {{ }} {% %} $$ a b 1 é 😀 create table`.split(
    ' ',
  );
const anySql = fc
  .array(fc.constantFrom(...PIECES, ' ', '\n', '\r\n'), { maxLength: 60 })
  .map((pieces) => pieces.join(' '));
const SEEDED = { seed: 7, numRuns: 1000 };

it.each([
  ['select a, b, sum(x) from t group by 1', 'select a, b, sum(x) from t group by 1, 2'],
  [
    'select t.a, t.b, sum(x) from t group by t.a order by 1',
    'select t.a, t.b, sum(x) from t group by t.a, t.b order by 1',
  ],
  ['select a, b, sum(x) from t group by all', 'select a, b, sum(x) from t group by all'],
])('completes the GROUP BY of %s', (sql, expected) => {
  expect(groupedBy(sql, 'duckdb', 'b')).toBe(expected);
});

it('adds a new column to the other branch of a union', () => {
  const union = (more: string) => `select a\n, s.b\n, c from s\nunion all select r.a\n${more}, r.c from r`;
  expect(inEveryBranch(union(''), 'duckdb', (line) => line === ', s.b')).toEqual({
    text: union(', r.b\n'),
    column: 'b',
  });
});

it('passes a column through the CTE whose table has it', () => {
  const query = (more: string) => `with c as (select\n  a,\n  b${more}\nfrom t) select c.a, c.zone from c`;
  expect(passedThrough(query(''), 'duckdb', 'zone', () => true)).toBe(query(',\n  zone'));
  expect(passedThrough(query(''), 'duckdb', 'zone', () => false)).toBe(query(''));
});

describe('any text', () => {
  it('splits into tokens that leave out only white space', () => {
    fc.assert(
      fc.property(anySql, (sql) => {
        let at = 0;
        for (const { start, text } of tokenize(sql, 'duckdb')) {
          expect(sql.slice(at, start).trim()).toBe('');
          at = start + text.length;
          expect(sql.slice(start, at)).toBe(text);
        }
        expect(sql.slice(at).trim()).toBe('');
      }),
      SEEDED,
    );
  });

  it('uses each token as a column at most once, and a script that invents no query', () => {
    fc.assert(
      fc.property(anySql, (sql) => {
        const starts = findSelects(sql, 'duckdb')
          .flatMap(findColumnUses)
          .map(({ token }) => token.start);
        expect(new Set(starts).size).toBe(starts.length);
        expect(sql).toContain(readScript(sql, 'duckdb').query ?? '');
        expect(renameColumn(sql, 'duckdb', 'absent', 'other', () => false)).toBe(sql);
      }),
      SEEDED,
    );
  });
});

it.each([
  ['select * from a, s.b x join "D"."s"."c" on 1 = 1, d', ['a', 's.b', 'd.s.c', 'd']],
  ['with a as (from a), b (x) as (from a) from b join c using (id)', ['a', 'c']],
  ["select extract(year from t), a is distinct from b, 'from c' from range(3), e -- from f", ['e']],
  ['select (select 1 from a), x from (from b) order by y, z', ['a', 'b']],
])('%s reads %j', (sql, tables) => {
  expect(tablesRead(sql, 'duckdb').map(({ parts }) => parts.join('.'))).toEqual(tables);
});

it.each([
  ['select id, old from t', 'select id, new as old from t'],
  ['SELECT t.Old FROM t WHERE "old" > 0', 'SELECT t.new AS Old FROM t WHERE new > 0'],
  [
    "select lower(old) old, 'old' as x, old(1) from t -- old",
    "select lower(new) old, 'old' as x, old(1) from t -- old",
  ],
  [
    'with a as (select * from t), b as (select old from a) select old from b',
    'with a as (select * from t), b as (select new as old from a) select old from b',
  ],
  [
    'select t.old, k.old as kept from t join keeps k on k.old = t.old',
    'select t.new as old, k.old as kept from t join keeps k on k.old = t.new',
  ],
  ['select old.city, f(x -> old) from t', 'select new.city, f(x -> new) from t'],
  [
    'select f(l, old -> old + 1), struct_pack(old := 1) from t',
    'select f(l, old -> old + 1), struct_pack(old := 1) from t',
  ],
  [
    'with a (old) as (select id from t) select old from a',
    'with a (old) as (select id from t) select old from a',
  ],
  [
    'create table x as select old from t; insert into x from t where old',
    'create table x as select new as old from t; insert into x from t where new',
  ],
  [
    'select {% if a %} old {% else %} -old {% endif %} as x from t',
    'select {% if a %} new {% else %} -new {% endif %} as x from t',
  ],
  ['select old from t where x\n{{ group_by(1) }}', 'select new as old from t where x\n{{ group_by(1) }}'],
  ['select -- why\n old from t', 'select -- why\n new as old from t'],
  ["select old from t where a like '{%'", "select new as old from t where a like '{%'"],
  ['select * exclude (old) from t', 'select * exclude (new) from t'],
  [
    'select x from keeps where x in (select t.old from t)',
    'select x from keeps where x in (select t.new as old from t)',
  ],
  [
    'select old from keeps union all select old from t',
    'select old from keeps union all select new as old from t',
  ],
  [
    "select {{ f('t.old', var('old')) }} as x from {{ ref('old') }} t",
    "select {{ f('t.new', var('old')) }} as x from {{ ref('old') }} t",
  ],
])('renames a lost column in %s', (sql, expected) => {
  expect(renameColumn(sql, 'duckdb', 'old', 'new', (table) => table === 'keeps')).toBe(expected);
});
