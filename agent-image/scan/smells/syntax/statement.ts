// One statement through the parser, in the first grammar that reads it.
import { clip } from '../../../../lib/util/text.js';
import { MASK } from '../../../sql/jinja-mask.js';
import { type Grammar, parseOrExplain, type Rejection } from '../../../sql/parser.js';
import { is, type Token, tokenEnd } from '../../../sql/tokens.js';
import { keyOf, Layout, SET_OPERATORS } from './layout.js';
import { endsValue, fitMacros, RESERVED } from './macros.js';
import { bare, type Node, type Reader } from './nodes.js';
import { createReader } from './queries.js';
import { ParseError, type QueryNode, type Span } from './tree.js';

const GRAMMARS: Grammar[] = ['snowflake', 'duckdb', 'bigquery', 'postgresql', 'databricks'];
const MAX_RENAMED_WORDS = 5;

/** Tries the warehouse's own grammar first, if that is known. The error is from the grammar that read furthest. */
export function inAnyGrammar<T>(sql: string, known: Grammar | undefined, read: (grammar: Grammar) => T): T {
  // In `a // b`, Snowflake reads a comment and DuckDB a division.
  const divides = /[\w)] *\/\/ *[\w(]/.test(sql) && !/\\'|^\s*\/\//m.test(sql);
  let furthest: ParseError | undefined;
  for (const grammar of new Set([known ?? (divides ? 'duckdb' : 'snowflake'), ...GRAMMARS])) {
    try {
      return read(grammar);
    } catch (error) {
      if (!(error instanceof ParseError)) throw error;
      if (!furthest || error.at > furthest.at) furthest = error;
    }
  }
  throw furthest;
}

export interface ParsedStatement {
  node: Node;
  reader: Reader;
  /** The macros that stand for more than a value. */
  skipped: Span[];
}

export function parseTokens(source: Token[], grammar: Grammar): ParsedStatement {
  // The parser reads backticks as quotes in grammars that have none, where the tokens would not match its tree.
  const backtick = source.findIndex((token) => is(token, '`'));
  if (backtick >= 0) throw expected('a name', source, backtick);
  const fitted = fitMacros(source);
  const { tokens, skipped } = fitted;
  const shown = bracketBranches(fitted.shown);
  let first: ParseError | undefined;
  for (let tries = 0; tries <= MAX_RENAMED_WORDS; tries++) {
    const { sql, offsets } = print(shown);
    const answer = parseOrExplain(sql, grammar);
    if (Array.isArray(answer)) {
      const [node, second] = answer;
      if (!node || second) throw new ParseError('expected one statement', tokens[0]?.start ?? 0);
      const origins = new Map(shown.map(({ start }, at) => [offsets[at] ?? 0, start]));
      return { node: bare(node), reader: createReader(new Layout(tokens, origins, skipped)), skipped };
    }
    const at = offsets.findLastIndex((offset) => offset <= answer.at);
    first ??= describeRejection(answer, shown, at);
    // The parser reserves words that warehouses allow as an alias, such as `new`. Names are read from the tokens.
    const suspect = [at, at - 1].find((each) => canRename(shown[each])) ?? -1;
    const word = keyOf(shown[suspect]);
    if (!word) break;
    for (const [each, other] of shown.entries())
      if (
        each === suspect ||
        (keyOf(other) === word && (endsValue(shown[each - 1]) || is(shown[each + 1], '.')))
      )
        shown[each] = { ...other, text: '_'.repeat(other.text.length) };
  }
  throw first;
}

const canRename = (token: Token | undefined) =>
  token?.kind === 'word' && !RESERVED.has(keyOf(token)) && /^[a-z]+$/i.test(token.text);

export function parseQuery(tokens: Token[], grammar: Grammar): { query: QueryNode; skipped: Span[] } {
  const [first] = tokens;
  if (!['select', 'with', 'from', 'values', '('].includes(keyOf(first)) && !first?.text.includes(MASK))
    throw expected('SELECT', tokens, 0);
  const { node, reader, skipped } = parseTokens(tokens, grammar);
  return { query: reader.readQuery(node, [0, reader.layout.tokens.length]), skipped };
}

/** The parser takes the UNION in `select a = (select 1) union select 2` as the subquery's, unless brackets end the branch. */
function bracketBranches(tokens: Token[]): Token[] {
  const before = new Map<Token, string>();
  /** For each open bracket, the SELECT that starts its current branch. */
  const selects: (Token | undefined)[] = [undefined];
  let endsSubquery = false;
  for (const [at, token] of tokens.entries()) {
    const key = keyOf(token);
    if (key === '(') selects.push(undefined);
    else if (key === ')') endsSubquery = !!selects.pop() || is(tokens[at - 1], ')');
    else if (key === 'select') selects.splice(-1, 1, token);
    else if (SET_OPERATORS.has(key) && !is(tokens[at - 1], '*')) {
      const [select] = selects.splice(-1, 1, undefined);
      if (select && endsSubquery && is(tokens[at - 1], ')')) before.set(select, '(').set(token, ')');
    }
  }
  if (before.size === 0) return tokens;
  return tokens.flatMap((token): Token[] => {
    const text = before.get(token);
    return text ? [{ kind: 'symbol', text, start: token.start }, token] : [token];
  });
}

/** The tokens without comments, and where each starts in that text. */
function print(tokens: Token[]): { sql: string; offsets: number[] } {
  let sql = '';
  const offsets = tokens.map(({ start, text }, at) => {
    if (at > 0 && start !== tokenEnd(tokens[at - 1])) sql += ' ';
    sql += text;
    return sql.length - text.length;
  });
  return { sql, offsets };
}

export function expected(what: string, tokens: Token[], at: number): ParseError {
  const text = tokens[at]?.text;
  const found = text?.includes(MASK) ? 'Jinja' : text ? `\`${clip(text, 30)}\`` : 'the end';
  return new ParseError(`expected ${what} but found ${found}`, tokens[at]?.start ?? tokenEnd(tokens.at(-1)));
}

/** The parser's own messages name its token types, and quote the masked text. */
function describeRejection({ message, isTooDeep }: Rejection, tokens: Token[], at: number): ParseError {
  const start = tokens[at]?.start ?? 0;
  if (isTooDeep) return new ParseError('it nests more than the parser allows', start);
  if (message.includes('Expected RParen')) return expected('`)`', tokens, at);
  const endsOnKeyword = at === tokens.length - 1 && RESERVED.has(keyOf(tokens[at]));
  if (endsOnKeyword) return expected('a value', tokens, at + 1);
  return new ParseError(
    expected('', tokens, at).message.replace(/^.*? found/, 'the parser stopped at'),
    start,
  );
}
