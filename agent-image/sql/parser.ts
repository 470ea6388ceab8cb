// The SQL library's trees, with positions as JavaScript counts them.
import type { ast } from '@polyglot-sql/sdk';
import { callPolyglot } from './polyglot.js';
import { TextCache } from './text-cache.js';
import { is, splice, tokenize, tokenSpan } from './tokens.js';

/** The parser's name for a warehouse's SQL. */
export type Grammar = 'duckdb' | 'snowflake' | 'postgresql' | 'bigquery' | 'databricks';

/** UTF-16 offsets in the source. */
export interface Span {
  start: number;
  end: number;
}

/** A tree takes up to a hundred times the memory of its text. */
const MAX_PARSED_LENGTH = 1_000_000;

const trees = new TextCache<ast.Expression[] | undefined>();

/**
 * A tree for each statement, with spans in UTF-16 offsets. Callers share the trees, and must not change them.
 *
 * `undefined` when the parser cannot read the text, which a warehouse may still run. That includes more than a million
 * characters, about 15 nested subqueries, 25 nested calls, or a chain of 500 operators or unions.
 */
export function parseStatements(sql: string, grammar: Grammar): ast.Expression[] | undefined {
  return trees.get(grammar, sql, () => {
    const answer = parseOrExplain(sql, grammar);
    return Array.isArray(answer) ? answer : undefined;
  });
}

export interface Rejection {
  /** In the library's words. */
  message: string;
  at: number;
  /** The text is too long, or too deeply nested. */
  isTooDeep: boolean;
}

/** As `parseStatements`, but it keeps no tree, and says why the text cannot be read. */
export function parseOrExplain(sql: string, grammar: Grammar): ast.Expression[] | Rejection {
  const answer =
    sql.length > MAX_PARSED_LENGTH
      ? undefined
      : callPolyglot('parse', withPlainDivision(sql, grammar), grammar);
  const parsed = JSON.parse(answer ?? '{}') as {
    ast?: string | null;
    error?: string;
    errorStart?: number | null;
  };
  if (parsed.ast) return JSON.parse(parsed.ast, toUtf16Spans(sql)) as ast.Expression[];
  const message = parsed.error ?? '';
  const before = Array.from(sql).slice(0, parsed.errorStart ?? 0);
  return { message, at: before.join('').length, isTooDeep: !answer || message.includes('E_GUARD') };
}

/** The parser lacks DuckDB's integer division. Callers take an operator's text from the tokens, not from the tree. */
function withPlainDivision(sql: string, grammar: Grammar): string {
  if (grammar !== 'duckdb' || !sql.includes('//')) return sql;
  const divisions = tokenize(sql, grammar).filter((token) => is(token, '//'));
  return splice(
    sql,
    divisions.map((token) => ({ ...tokenSpan([token]), text: '/ ' })),
  );
}

/** The library counts code points. Returns a JSON reviver, or nothing where the two counts agree. */
function toUtf16Spans(sql: string) {
  if (!/[\u{10000}-\u{10FFFF}]/u.test(sql)) return undefined;
  const offsets = Array.from(sql.matchAll(/[^]/gu), ({ index }) => index);
  const convert = (offset: number) => offsets[offset] ?? sql.length;
  return (key: string, value: unknown) =>
    key === 'span' && isSpan(value)
      ? { ...value, start: convert(value.start), end: convert(value.end) }
      : value;
}

function isSpan(value: unknown): value is Span {
  return typeof value === 'object' && value !== null && 'start' in value && 'end' in value;
}
