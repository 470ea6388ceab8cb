// Emulates TRY(expression) for the failures that conversions cause, on warehouses that lack it.
import { findClosingBracket, outermost } from './names.js';
import type { Grammar } from './parser.js';
import { codeTokens, is, type Token } from './tokens.js';

const CONVERTS =
  /^(to_(number|decimal|numeric|double|boolean|date|time|timestamp(_[nl]?tz)?)|date|parse_json|strptime)$/i;
const FALLIBLE_TYPE = /^(num|dec|u?(huge|big|small|tiny|byte)?int|float|double|real|bool|date|time)/i;
const OPERATORS = 'and or not when then else case in is like ilike between distinct from'.split(' ');
const MAKES_TEXT =
  /^([lr]?trim|upper|lower|replace|translate|substr(ing)?|left|right|[lr]pad|split_part|concat(_ws)?|regexp_(replace|substr|extract)|strftime|to_(var)?char)$/;
const PASSES_ON = /^(|nullif|coalesce|nvl|ifnull)$/;
const COMPARES = [...OPERATORS, '=', '<', '>', '<=', '>=', '<>', '!='];

interface SafeExpression {
  /** The expression, with NULL where a conversion would fail. */
  value: string;
  /** Conditions, one of which holds where it would. */
  failures: string[];
  /** The TRY_ functions take only text. Any other conversion stays as it is, and fails the query if it must. */
  isText?: boolean;
}

/** `texts` are the columns that hold text, as the SQL spells them. */
export function orNull(sql: string, texts: string[], grammar: Grammar): string {
  return read(codeTokens(sql, grammar), texts).value;
}

export function failureCondition(sql: string, texts: string[], grammar: Grammar): string {
  return anyCondition(read(codeTokens(sql, grammar), texts).failures);
}

const anyCondition = (conditions: string[]) => `coalesce(${conditions.join(' or ') || 'false'}, false)`;
const NOTHING: SafeExpression = { value: '', failures: [] };

function read(tokens: Token[], texts: string[]): SafeExpression {
  const terms: SafeExpression[] = [];
  for (let at = 0; at < tokens.length; at++) {
    const token = tokens[at];
    const isCall = token?.kind === 'word' && is(tokens[at + 1], '(') && !is(token, ...OPERATORS);
    if (is(token, 'case')) {
      const end = endOfCase(tokens, at);
      terms.push(branches(tokens.slice(at + 1, end), texts));
      at = end;
    } else if (isCall || is(token, '(')) {
      const open = isCall ? at + 1 : at;
      at = findClosingBracket(tokens, open);
      terms.push(call(isCall ? token.text.toLowerCase() : '', tokens.slice(open + 1, at), texts));
    } else if (is(token, '::')) {
      const end = is(tokens[at + 2], '(') ? findClosingBracket(tokens, at + 2) : at + 1;
      terms.push(cast(terms.pop() ?? NOTHING, tokens.slice(at + 1, end + 1)));
      at = end;
    } else if (is(token, ':', '.')) {
      const { value, failures } = terms.pop() ?? NOTHING;
      terms.push({ value: `${value}${token?.text}${tokens[++at]?.text ?? ''}`, failures });
    } else {
      const value = token?.text ?? '';
      terms.push({ value, failures: [], isText: token?.kind === 'string' || texts.includes(value) });
    }
  }
  const values = terms.map(({ value }) => value);
  const isJoined = values.includes('||') && !values.some((value) => COMPARES.includes(value.toLowerCase()));
  return {
    value: values.join(' '),
    failures: terms.flatMap(({ failures }) => failures),
    isText: terms.length === 1 ? terms[0]?.isText : isJoined,
  };
}

function call(name: string, inside: Token[], texts: string[]): SafeExpression {
  const as = name === 'cast' ? outermost(inside, 0, 'as') : -1;
  if (as > 0) return cast(read(inside.slice(0, as), texts), inside.slice(as + 1));
  const all = split(inside, ',').map((part) => read(part, texts));
  const [first = NOTHING, ...rest] = all;
  const list = all.map(({ value }) => value).join(', ');
  // TRY_TO_TIMESTAMP takes a format, and no scale.
  const hasScale = name.startsWith('to_timestamp') && rest.some(({ isText }) => !isText);
  if (CONVERTS.test(name) && first.isText && !hasScale)
    return converted(first, `try_${name === 'date' ? 'to_date' : name}(${list})`);
  const value = `${name}(${list})`;
  if (name === 'iff' || name === 'if') {
    const chosen = `${name}(${first.value}, ${rest.map(({ failures }) => anyCondition(failures)).join(', ')})`;
    return { value, failures: [...first.failures, chosen], isText: areTexts(rest) };
  }
  const isText = MAKES_TEXT.test(name) || (PASSES_ON.test(name) && areTexts(all));
  return { value, failures: all.flatMap(({ failures }) => failures), isText };
}

function areTexts(readings: SafeExpression[]): boolean {
  return readings.filter(({ value }) => !/^null$/i.test(value)).every(({ isText }) => isText);
}

function cast(input: SafeExpression, tokens: Token[]): SafeExpression {
  const type = tokens.map(({ text }) => text).join(' ');
  if (input.isText && FALLIBLE_TYPE.test(type))
    return converted(input, `try_cast(${input.value} as ${type})`);
  const isText = /^(varchar|string|text|char)/i.test(type);
  return { value: `cast(${input.value} as ${type})`, failures: input.failures, isText };
}

function converted(input: SafeExpression, value: string): SafeExpression {
  return { value, failures: [...input.failures, `((${input.value}) is not null and ${value} is null)`] };
}

/** Only the branch that is taken can fail. */
function branches(tokens: Token[], texts: string[]): SafeExpression {
  const words = ['when', 'then', 'else'];
  const keywords = ['case', ...findSeparators(tokens, words).map((at) => tokens[at]?.text.toLowerCase())];
  const parts = split(tokens, ...words).map((part) => read(part, texts));
  const results = parts.filter((_, at) => /then|else/.test(keywords[at] ?? ''));
  const spelt = (resultOf: (part: SafeExpression) => string) =>
    `${parts.map((part, at) => `${keywords[at]} ${results.includes(part) ? resultOf(part) : part.value}`).join(' ')} end`;
  const tests = parts.filter((part) => !results.includes(part));
  return {
    value: spelt(({ value }) => value),
    failures: [...tests.flatMap(({ failures }) => failures), spelt(({ failures }) => anyCondition(failures))],
    isText: areTexts(results),
  };
}

function endOfCase(tokens: Token[], start: number): number {
  let depth = 0;
  const end = tokens.findIndex(
    (token, at) => at >= start && (depth += Number(is(token, 'case')) - Number(is(token, 'end'))) === 0,
  );
  return end < 0 ? tokens.length : end;
}

function findSeparators(tokens: Token[], words: string[]): number[] {
  const found: number[] = [];
  for (let at = 0; at < tokens.length; at++) {
    if (is(tokens[at], '(')) at = findClosingBracket(tokens, at);
    else if (is(tokens[at], 'case')) at = endOfCase(tokens, at);
    else if (is(tokens[at], ...words)) found.push(at);
  }
  return found;
}

function split(tokens: Token[], ...words: string[]): Token[][] {
  const ends = [...findSeparators(tokens, words), tokens.length];
  return ends.map((end, at) => tokens.slice((ends[at - 1] ?? -1) + 1, end));
}
