// Snowflake has no TRY(expression). These two stand in for it, for the failures that conversions cause.
import { closingOf } from '../names.js';
import { codeTokens, is, type Token } from '../tokens.js';
import { outermost } from './statements.js';

const CONVERTS =
  /^(to_(number|decimal|numeric|double|boolean|date|time|timestamp(_[nl]?tz)?)|date|parse_json)$/i;
const FALLIBLE_TYPE = /^(num|dec|(big|small|tiny|byte)?int|float|double|real|bool|date|time)/i;
const OPERATORS = 'and or not when then else case in is like ilike between distinct from'.split(' ');

interface Reading {
  /** The expression, with NULL where a conversion would fail. */
  value: string;
  /** Conditions, one of which holds where it would. */
  failures: string[];
}

export function orNull(sql: string): string {
  return read(codeTokens(sql)).value;
}

export function failureOf(sql: string): string {
  return anyOf(read(codeTokens(sql)).failures);
}

const anyOf = (conditions: string[]) => `coalesce(${conditions.join(' or ') || 'false'}, false)`;

function read(tokens: Token[]): Reading {
  const terms: Reading[] = [];
  for (let at = 0; at < tokens.length; at++) {
    const token = tokens[at];
    const isCall = token?.kind === 'word' && is(tokens[at + 1], '(') && !is(token, ...OPERATORS);
    if (is(token, 'case')) {
      const end = endOfCase(tokens, at);
      terms.push(branches(tokens.slice(at + 1, end)));
      at = end;
    } else if (isCall || is(token, '(')) {
      const open = isCall ? at + 1 : at;
      at = closingOf(tokens, open);
      terms.push(call(isCall ? token.text.toLowerCase() : '', tokens.slice(open + 1, at)));
    } else if (is(token, '::')) {
      const end = is(tokens[at + 2], '(') ? closingOf(tokens, at + 2) : at + 1;
      terms.push(cast(terms.pop() ?? read([]), tokens.slice(at + 1, end + 1)));
      at = end;
    } else if (is(token, ':', '.')) {
      const { value, failures } = terms.pop() ?? read([]);
      terms.push({ value: `${value}${token?.text}${tokens[++at]?.text ?? ''}`, failures });
    } else terms.push({ value: token?.text ?? '', failures: [] });
  }
  return {
    value: terms.map(({ value }) => value).join(' '),
    failures: terms.flatMap(({ failures }) => failures),
  };
}

function call(name: string, inside: Token[]): Reading {
  const as = name === 'cast' ? outermost(inside, 0, 'as') : -1;
  if (as > 0) return cast(read(inside.slice(0, as)), inside.slice(as + 1));
  const [first = read([]), ...rest] = split(inside, ',').map(read);
  const list = (head: string) => [head, ...rest.map(({ value }) => value)].join(', ');
  if (CONVERTS.test(name))
    return converted(first, (text) => `try_${name === 'date' ? 'to_date' : name}(${list(text)})`);
  const value = `${name}(${list(first.value)})`;
  if (name !== 'iff') return { value, failures: [first, ...rest].flatMap(({ failures }) => failures) };
  const chosen = `iff(${first.value}, ${rest.map(({ failures }) => anyOf(failures)).join(', ')})`;
  return { value, failures: [...first.failures, chosen] };
}

function cast(input: Reading, tokens: Token[]): Reading {
  const type = tokens.map(({ text }) => text).join(' ');
  return FALLIBLE_TYPE.test(type)
    ? converted(input, (text) => `try_cast(${text} as ${type})`)
    : { value: `cast(${input.value} as ${type})`, failures: input.failures };
}

/** The TRY_ functions take only text. */
function converted(input: Reading, convert: (text: string) => string): Reading {
  const value = convert(`cast(${input.value} as varchar)`);
  return { value, failures: [...input.failures, `((${input.value}) is not null and ${value} is null)`] };
}

/** Only the branch that is taken can fail. */
function branches(tokens: Token[]): Reading {
  const words = ['when', 'then', 'else'];
  const keywords = ['case', ...separatorsIn(tokens, words).map((at) => tokens[at]?.text.toLowerCase())];
  const parts = split(tokens, ...words).map(read);
  const spelt = (resultOf: (part: Reading) => string) =>
    `${parts.map((part, at) => `${keywords[at]} ${/then|else/.test(keywords[at] ?? '') ? resultOf(part) : part.value}`).join(' ')} end`;
  const tests = parts.filter((_, at) => /case|when/.test(keywords[at] ?? ''));
  return {
    value: spelt(({ value }) => value),
    failures: [...tests.flatMap(({ failures }) => failures), spelt(({ failures }) => anyOf(failures))],
  };
}

function endOfCase(tokens: Token[], start: number): number {
  let depth = 0;
  const end = tokens.findIndex(
    (token, at) => at >= start && (depth += Number(is(token, 'case')) - Number(is(token, 'end'))) === 0,
  );
  return end < 0 ? tokens.length : end;
}

function separatorsIn(tokens: Token[], words: string[]): number[] {
  const found: number[] = [];
  for (let at = 0; at < tokens.length; at++) {
    if (is(tokens[at], '(')) at = closingOf(tokens, at);
    else if (is(tokens[at], 'case')) at = endOfCase(tokens, at);
    else if (is(tokens[at], ...words)) found.push(at);
  }
  return found;
}

function split(tokens: Token[], ...words: string[]): Token[][] {
  const ends = [...separatorsIn(tokens, words), tokens.length];
  return ends.map((end, at) => tokens.slice((ends[at - 1] ?? -1) + 1, end));
}
