// CREATE FUNCTION, taken apart so that the sandbox can create the function under its own names.
import { findClosingBracket, outermost } from '../../../sql/names.js';
import { readStatement } from '../../../sql/statements/index.js';
import { codeTokens, is, sourceText, type Token, tokenEnd } from '../../../sql/tokens.js';
import { findHazard, joinWords } from './hazards.js';
import {
  findCalls,
  findNamesRead,
  nameAt,
  type NameReference,
  stringValue,
  type Uses,
  withPlainNames,
} from './references.js';

export interface FunctionPlan {
  does: 'function';
  name: NameReference;
  /** The types of its arguments, which tell it from its overloads. */
  signature: string;
  /** All from its list of arguments to the AS of its body. */
  header: string;
  /** Its body, in any language. The whole statement, if its code is elsewhere. */
  code: string;
  /** Absent when the sandbox does not create it: it is not one SQL expression or query that is safe to run. */
  body?: Uses;
  /** IF NOT EXISTS. */
  keepsExisting: boolean;
}

const MODIFIERS = 'or replace alter temp temporary secure aggregate external data metric'.split(' ');
const SYNONYMS: [string, RegExp][] = [
  ['number', /^(dec(imal)?|numeric|(big|small|tiny|byte)?int(eger)?)$/],
  ['float', /^(float[48]|double|real)$/],
  ['varchar', /^(n?(var)?char(acter|2)?|string|text)$/],
  ['binary', /^varbinary$/],
  ['timestamp_ntz', /^(datetime|timestamp(ntz)?)$/],
  ['timestamp_ltz', /^timestampltz$/],
  ['timestamp_tz', /^timestamptz$/],
];
const QUERY_START = 'select (\n';
const QUERY_END = '\n)';

/** `undefined` for any other statement. */
export function planFunction(sql: string, tokens: Token[]): FunctionPlan | undefined {
  let at = 1;
  while (is(tokens[at], ...MODIFIERS)) at++;
  if (!is(tokens[0], 'create') || !is(tokens[at], 'function')) return undefined;
  const keepsExisting = is(tokens[at + 1], 'if');
  const name = nameAt(tokens, at + (keepsExisting ? 4 : 1));
  if (!name || name.parts.length > 3 || !is(tokens[name.next], '(')) return undefined;
  const as = outermost(tokens, name.next, 'as');
  const header = tokens.slice(name.next, as < 0 ? undefined : as);
  const text = as === tokens.length - 2 && tokens[as + 1]?.kind === 'string' ? tokens[as + 1] : undefined;
  const language = outermost(header, 0, 'language');
  const isSql =
    (language < 0 || is(header[language + 1], 'sql')) &&
    !/ (external|metric) /.test(joinWords(tokens.slice(0, at + 1))) &&
    outermost(header, 0, 'service') < 0;
  const code = text ? stringValue(text).trim() : sql;
  return {
    does: 'function',
    name,
    signature: readSignature(header),
    header: sourceText(sql, header),
    code,
    body: text && isSql && !findHazard(header) ? readBody(code) : undefined,
    keepsExisting,
  };
}

/** Each argument's tokens. `tokens` start at the bracket before the first. */
export function splitArguments(tokens: Token[]): Token[][] {
  const rest = tokens.slice(1, findClosingBracket(tokens, 0));
  const all: Token[][] = [];
  while (rest.length > 0) {
    const comma = outermost(rest, 0, ',');
    all.push(rest.splice(0, comma < 0 ? rest.length : comma + 1));
  }
  return all;
}

export function readSignature(tokens: Token[]): string {
  return splitArguments(tokens)
    .map(([, type]) => type?.text.toLowerCase() ?? '')
    .map((type) => SYNONYMS.find(([, pattern]) => pattern.test(type))?.[0] ?? type)
    .join(', ');
}

/** A body is an expression or a query, so it is read inside a SELECT. `undefined` for anything else. */
export function readBody(code: string): Uses | undefined {
  const own = codeTokens(code, 'snowflake');
  if (is(own.at(-1), ';')) own.pop();
  if (is(own[0], 'begin', 'declare')) return undefined;
  const sql = withPlainNames(QUERY_START + code.slice(0, tokenEnd(own.at(-1))) + QUERY_END);
  const tokens = codeTokens(sql, 'snowflake');
  const statement = readStatement(tokens, 'snowflake');
  if (findHazard(tokens) || statement.writes.length > 0) return undefined;
  return { sql, reads: findNamesRead(statement), calls: findCalls(statement) };
}

/** The body in the `sql` of `readBody`. */
export function unwrapBody(sql: string): string {
  return sql.slice(QUERY_START.length, -QUERY_END.length);
}
