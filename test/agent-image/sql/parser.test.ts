import { expect, test } from 'vitest';
import { parseStatements } from '../../../agent-image/sql/parser.js';
import { TextCache } from '../../../agent-image/sql/text-cache.js';

test('spans are offsets in the JavaScript string', () => {
  const sql = "select '😀😀', total from orders";
  const start = sql.indexOf('total');
  expect(parseStatements(sql, 'duckdb')).toMatchObject([
    { select: { expressions: [{}, { column: { name: { span: { start, end: start + 5 } } } }] } },
  ]);
});

test.each([
  ['a syntax error', 'select (1'],
  ['deep brackets', `select ${'('.repeat(5000)}1${')'.repeat(5000)}`],
  ['a chain that overflows the stack', `select ${'a + '.repeat(50_000)}1`],
  ['a huge text', `select '${'x'.repeat(1_000_000)}'`],
])('%s has no tree, and the next query still has one', (name, sql) => {
  expect(parseStatements(sql, 'duckdb')).toBeUndefined();
  expect(parseStatements(`select '${name}'`, 'duckdb')).toHaveLength(1);
});

test('the cache forgets the text that was used longest ago', () => {
  const cache = new TextCache<number>();
  let computed = 0;
  const get = (letter: string) => cache.get('', letter.repeat(200_000), () => ++computed);
  expect(['a', 'b', 'a', 'c', 'a', 'b'].map(get)).toEqual([1, 2, 1, 3, 1, 4]);
});
