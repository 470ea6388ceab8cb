// SQL with everything hidden that a pattern must not look into, at the offsets of the original text.
import { calleeName, parseTags, type Tag } from '../../../agent-image/sql/jinja-tags.js';

export interface Span {
  start: number;
  end: number;
}

/** A stretch of a file that starts and ends with code. */
export interface Part extends Span {
  text: string;
  /**
   * In lower case, with comments blanked and `·` inside quotes. Each character of a Jinja tag is `¤` for a
   * `ref` or `source`, `¶` for any other `{{ }}`, and `§` for a `{% %}`.
   */
  masked: string;
  /** As `masked`, with `·` also inside brackets and between `case` and `end`. */
  outline: string;
}

export const COLUMN = String.raw`(?:[a-z_]\w*|"·*")(?:\.(?:\w+|"·*"))*`;
export const LITERAL = String.raw`(?:\d+(?:\.\d+)?|'·*')`;
/** An expression that binds tighter than any operator. */
export const TERM = String.raw`(?!(?:not|any|all|some)\b)(?:case·*end|(?:date |timestamp )?${LITERAL}|\w*\(·*\)|${COLUMN})(?:::\w+(?:\(·*\))?)*`;

/** A regular expression made of others, with backslashes as in a literal. */
export const pattern = (source: TemplateStringsArray, ...parts: string[]) =>
  new RegExp(String.raw(source, ...parts));

const COMMENT_OR_QUOTED = /--[^\r\n]*|\/\*[^]*?\*\/|'(?:[^']|'')*'|"(?:[^"]|"")*"|\$\$[^]*?\$\$/g;

export function parseFile(text: string, hasJinja: boolean): Part {
  const plain = text
    .replace(/[A-Z]+/g, (letters) => letters.toLowerCase())
    .replace(/[\x80-\uffff]/g, (char) => (/\s/.test(char) ? ' ' : 'z'));
  const masked = (hasJinja ? maskTags(plain, parseTags(text)) : plain).replace(COMMENT_OR_QUOTED, (found) => {
    if (/^[-/]/.test(found)) return ' '.repeat(found.length);
    const quote = found.startsWith('"') ? '"' : "'";
    return quote + '·'.repeat(found.length - 2) + quote;
  });
  return { start: 0, end: text.length, text, masked, outline: hideNested(masked) };
}

function maskTags(text: string, tags: Tag[]): string {
  let masked = '';
  for (const tag of tags) {
    if (tag.start < masked.length) continue;
    const length = tag.end - tag.start + (tag.body?.length ?? 0);
    masked += text.slice(masked.length, tag.start) + maskOf(tag, length);
  }
  return (masked + text.slice(masked.length)).replace(/\{#[^]*?#\}/g, ({ length }) => ' '.repeat(length));
}

function maskOf(tag: Tag, length: number): string {
  if (tag.statement) return '§'.repeat(length);
  const callee = calleeName(tag);
  if (callee === 'config') return ' '.repeat(length);
  if (callee === 'dbt_utils.group_by') return 'group by '.padEnd(length, '¶');
  return (callee === 'ref' || callee === 'source' ? '¤' : '¶').repeat(length);
}

/** The insides of the outermost brackets and `case` expressions. */
function findNested(masked: string): Span[] {
  const spans: Span[] = [];
  const open: { mark: string; start: number }[] = [];
  for (const { 0: mark, index } of masked.matchAll(/[()[\]{}]|(?<![\w.])(?:case|end)\b/g)) {
    if (/[([{]|case/.test(mark)) open.push({ mark, start: index + mark.length });
    else if (mark !== 'end' || open.at(-1)?.mark === 'case') {
      const opening = open.pop();
      if (opening && open.length === 0) spans.push({ start: opening.start, end: index });
    }
  }
  return spans;
}

function hideNested(masked: string): string {
  let outline = '';
  for (const { start, end } of findNested(masked))
    outline += masked.slice(outline.length, start) + '·'.repeat(end - start);
  return outline + masked.slice(outline.length);
}

/** The code between two offsets of a part, without the comments and `{% %}` tags at either end. */
export function slice(part: Part, from: number, to = part.text.length): Part {
  while (from < to && /[\s§]/.test(part.masked.charAt(from))) from++;
  while (from < to && /[\s§]/.test(part.masked.charAt(to - 1))) to--;
  const masked = part.masked.slice(from, to);
  const text = part.text.slice(from, to);
  return { start: part.start + from, end: part.start + to, text, masked, outline: hideNested(masked) };
}

/** The part and, at every depth, the inside of each bracket and `case`. */
export function levelsOf(part: Part): Part[] {
  return [part, ...findNested(part.masked).flatMap(({ start, end }) => levelsOf(slice(part, start, end)))];
}

/** The whole match and then its groups. A group that took no part in the match is empty. */
export type Match = [Part, Part, Part, Part, Part];

export function findAll(part: Part, regex: RegExp, view: 'outline' | 'masked' = 'outline'): Match[] {
  if (!regex.test(part[view])) return [];
  return [...part[view].matchAll(new RegExp(regex, 'dg'))].map(({ indices, index }) => {
    const group = (number: number) => slice(part, ...(indices?.[number] ?? [index, index]));
    return [group(0), group(1), group(2), group(3), group(4)];
  });
}

export function split(part: Part, separator: RegExp): Part[] {
  const parts: Part[] = [];
  let from = 0;
  for (const { 0: found, index } of part.outline.matchAll(new RegExp(separator, 'g'))) {
    parts.push(slice(part, from, index));
    from = index + found.length;
  }
  return [...parts, slice(part, from)].filter(({ text }) => text !== '');
}

/** Whether Jinja can change how the part parses. */
export const varies = ({ masked }: Part) => /[§¶]/.test(masked);

export const contains = (outer: Span, inner: Span) => outer.start <= inner.start && inner.end <= outer.end;

/** Each element with the one after it. */
export function neighbours<T>(list: T[]): [T, T][] {
  return list.flatMap((first, at): [T, T][] => {
    const second = list[at + 1];
    return second === undefined ? [] : [[first, second]];
  });
}
