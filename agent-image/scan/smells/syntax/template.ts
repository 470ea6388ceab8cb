// Jinja is never run. It is blanked or masked in place, so every offset in the SQL is an offset in the file.
import { isSetBlock, isString, splitAt, type Tag } from '../../../sql/jinja-tags.js';
import type { Span } from './tree.js';

/** A letter that no SQL uses, so that `{{ name }}_total` is read as one word. */
export const MASK = '\u01C2';

/** A span where the SQL that runs may differ from the SQL that was parsed. */
export interface JinjaGap extends Span {
  /** An `optional` block was read, but may be left out. A `value` renders as one value. */
  kind: 'optional' | 'value' | 'unknown';
}

export interface Rendering {
  sql: string;
  gaps: JinjaGap[];
  /** The text that only an incremental run has. */
  incremental: Span[];
}

const BLOCKS = ['if', 'for', 'macro', 'call', 'filter'];
const SILENT_CALL = /^(config|log|print|exceptions\.\w+)$/;
const VALUE_CALL =
  /^(var|env_var|run_started_at.*|invocation_id|dbt\.(?!date_spine|generate_series|except|intersect|listagg|any_value|bool_or)\w+|dbt_utils\.((generate_)?surrogate_key|safe_\w+))$/;

/** `dbt_utils.star` in `{{ dbt_utils.star(...) }}`. */
export function calleeName({ tokens }: Tag): string {
  const open = tokens.indexOf('(');
  return (open < 0 ? tokens : tokens.slice(0, open)).join('');
}

/** The names in a tag that is just `ref('a')` or `source('a', 'b')`. */
export function parseRef(tag: Tag | undefined): { by: 'ref' | 'source'; names: string[] } | undefined {
  const [by, open, ...rest] = tag?.tokens ?? [];
  if ((by !== 'ref' && by !== 'source') || open !== '(' || rest.pop() !== ')') return undefined;
  const given = splitAt(',', rest).filter((arg) => arg.length > 0);
  if (!given.every((arg) => arg.length === 1 && isString(arg[0]))) return undefined;
  return { by, names: given.map(([name = '']) => name.slice(1, -1).toLowerCase()) };
}

/** One possible rendering of the template: each loop runs once, and each unknown condition is `assumed`. */
export function render(text: string, assumed: boolean, tags: Tag[]): Rendering {
  const gaps: JinjaGap[] = [];
  const incremental: Span[] = [];
  const open: { tag: Tag; isOn: boolean; wasOn: boolean; hasElse: boolean; since?: number }[] = [];
  let sql = '';
  const isOn = () => open.every((block) => block.isOn);
  for (const tag of tags) {
    const between = text.slice(sql.length, tag.start);
    sql += isOn() ? between : blank(between.length);
    const { statement, start, end } = tag;
    if (!tag.closed) throw new ParseError('a Jinja tag is not closed', start);
    const block = open.at(-1);
    const isBoundary = ['elif', 'else'].includes(statement) || statement.startsWith('end');
    if (isBoundary && !block) throw new ParseError(`\`${statement}\` has no block to end`, start);
    if (block && isBoundary) {
      if (block.since !== undefined && block.isOn) incremental.push({ start: block.since, end: start });
      const wasNegated = block.tag.tokens.join(' ') === 'not is_incremental ( )';
      block.since = wasNegated ? end : undefined;
    }
    if (BLOCKS.includes(statement) || isSetBlock(tag)) {
      const isShown =
        statement === 'if' ? evaluateCondition(tag, assumed) : ['for', 'filter'].includes(statement);
      const since = statement === 'if' && asksIncremental(tag) === true ? end : undefined;
      open.push({ tag, isOn: isShown, wasOn: isShown, hasElse: false, since });
    } else if (block && statement.startsWith('end')) {
      open.pop();
      const isOptional = block.tag.statement === 'if' && block.wasOn && !block.hasElse;
      if (isOn() && ['if', 'for', 'filter'].includes(block.tag.statement))
        gaps.push({ kind: isOptional ? 'optional' : 'unknown', start: block.tag.start, end });
    } else if (block && isBoundary) {
      block.isOn = !block.wasOn && (statement === 'else' || evaluateCondition(tag, assumed));
      block.wasOn ||= block.isOn;
      block.hasElse = true;
    }
    sql +=
      statement === '' && isOn() ? output(tag, gaps, /\w/.test(text[start - 1] ?? '')) : blank(end - start);
  }
  const unclosed = open.at(-1)?.tag;
  if (unclosed) throw new ParseError(`Jinja's \`${unclosed.statement}\` is not closed`, unclosed.start);
  sql += text.slice(sql.length);
  return { sql: withoutComments(sql), gaps, incremental };
}

export class ParseError extends Error {
  constructor(
    message: string,
    readonly at: number,
  ) {
    super(message);
  }
}

const blank = (length: number) => ' '.repeat(length);

function withoutComments(sql: string): string {
  return sql.replace(/\{#[^]*?(?:#\}|$)|\{%[-+]?\s*(?:end)?raw\s*[-+]?%\}/g, ({ length }) => blank(length));
}

function output(tag: Tag, gaps: JinjaGap[], followsWord: boolean): string {
  const { start, end, tokens } = tag;
  const callee = calleeName(tag);
  // A separator, as in `{{ ',' if not loop.last }}`.
  const isSeparator = isString(tokens[0]) && tokens[1] === 'if' && tokens.includes('loop');
  if (SILENT_CALL.test(callee) || isSeparator) return blank(end - start);
  if (!parseRef(tag) && callee !== 'this')
    gaps.push({ kind: VALUE_CALL.test(callee) ? 'value' : 'unknown', start, end });
  // A table's name starts with a quote, so `join{{ ref('a') }}` is two words.
  return (followsWord && parseRef(tag) ? ' ' : MASK) + MASK.repeat(end - start - 1);
}

function asksIncremental({ tokens }: Tag): boolean | undefined {
  const at = tokens.indexOf('is_incremental');
  return at < 0 ? undefined : tokens[at - 1] !== 'not';
}

function evaluateCondition(tag: Tag, assumed: boolean): boolean {
  const condition = tag.tokens.join(' ');
  if (/\bloop \. (last|first)\b/.test(condition)) return !/\bnot\b|false/i.test(condition);
  if (condition.startsWith('loop . index')) return condition.includes('==');
  return asksIncremental(tag) === false ? !assumed : assumed;
}
