import { DuckDBInstance } from '@duckdb/node-api';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { Grammar } from '../../../agent-image/sql/parser.js';
import { splitStatements } from '../../../agent-image/sql/statements/index.js';
import { tokenize } from '../../../agent-image/sql/tokens.js';

const spell = (sql: string, grammar: Grammar) =>
  tokenize(sql, grammar).map(({ kind, text }) => `${kind} ${text}`);

it.each<[Grammar, string, string[]]>([
  ['duckdb', "7//2 '\\' #1", ['number 7', 'symbol //', 'number 2', "string '\\'", 'symbol #', 'number 1']],
  ['duckdb', '/* a /* b */ c */ -- d\re', ['comment /* a /* b */ c */', 'comment -- d', 'word e']],
  ['duckdb', "a||/* ' */😀 é", ['word a', 'symbol ||', "comment /* ' */", 'word 😀', 'word é']],
  ['duckdb', "a \\ 'open; b", ['word a', 'symbol \\', "string 'open; b"]],
  ['postgresql', "$a$ ' $a$ e'\\'' $b$ open", ["string $a$ ' $a$", "string e'\\''", 'string $b$ open']],
  ['snowflake', "'\\'' /* /* */ a // b'", ["string '\\''", 'comment /* /* */', 'word a', "comment // b'"]],
  ['bigquery', '`a b` "c" # d', ['quoted `a b`', 'string "c"', 'comment # d']],
  ['databricks', '`a``b` "c\\""', ['quoted `a``b`', 'string "c\\""']],
  ['bigquery', "{# it's #}{{ f('}}') }}a", ["comment {# it's #}", "jinja {{ f('}}') }}", 'word a']],
  ['duckdb', "'{{' a '}}' -- {% b %}", ["string '{{'", 'word a', "string '}}'", 'comment -- {% b %}']],
])('%s reads %j', (grammar, sql, expected) => expect(spell(sql, grammar)).toEqual(expected));

it('reads a long text as it reads its parts', () => {
  const long = ' x;'.repeat(30_000);
  const parts = [`'${long}'`, `/*${long}*/`, `$a$${long}$a$`, 'a.b, 1.5 -- c d\n'.repeat(5000), '{{ e }}'];
  expect(spell(parts.join(' '), 'duckdb')).toEqual(parts.flatMap((part) => spell(part, 'duckdb')));
});

const text = fc
  .array(
    fc.constantFrom(...`' " \` \\ -- /* */ // # $$ $t$ ; r e a 1 | ‘ ’ 😀 {{ }}`.split(' '), ' ', '\n', '\r'),
  )
  .map((pieces) => pieces.join(''));

it('leaves out only white space, in any grammar', () => {
  const grammars = fc.constantFrom<Grammar>('duckdb', 'snowflake', 'postgresql', 'bigquery', 'databricks');
  const property = fc.property(text, grammars, (sql, grammar) => {
    const tokens = tokenize(sql, grammar);
    expect(tokens.every(({ start, text }) => text && sql.startsWith(text, start))).toBe(true);
    expect(tokens.flatMap(({ text }) => text.split(/\s/)).join('')).toBe(sql.replace(/\s/g, ''));
  });
  fc.assert(property, { seed: 7, numRuns: 2000 });
});

it('finds as many statements as DuckDB does', async () => {
  const db = await (await DuckDBInstance.create(':memory:')).connect();
  const around = [
    ["'", "'"],
    ["e'", "'"],
    ['1 "', '"'],
    ['$t$', '$t$'],
    ['1 /*', '*/'],
    ['1 --', ''],
    ['1 a', ''],
  ];
  const statement = fc
    .tuple(fc.constantFrom(...around), text)
    .map(([ends, inside]) => `select ${ends.join(inside)}`);
  let compared = 0;
  const property = fc.asyncProperty(statement, statement, async (first, second) => {
    const sql = `${first}; ${second}`;
    const parsed = await db.extractStatements(sql).catch(() => undefined);
    const statements = splitStatements(sql, 'duckdb');
    // DuckDB stops without an error at a statement that starts outside ASCII.
    if (!parsed || statements.some(([token]) => /^\P{ASCII}/u.test(token?.text ?? ''))) return;
    expect(statements).toHaveLength(parsed.count);
    compared++;
  });
  await fc.assert(property, { seed: 7, numRuns: 2000 });
  db.closeSync();
  expect(compared).toBeGreaterThan(500);
});
