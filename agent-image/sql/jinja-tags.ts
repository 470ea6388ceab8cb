// Jinja runs before SQL is read, also inside SQL's comments and strings, so it needs a lexer of its own.

export interface Tag {
  /** `if`, `set` and so on; empty for `{{ }}`. */
  statement: string;
  /** What follows the statement's name. A string keeps its quotes. */
  tokens: string[];
  /** What a `set` or `call` block captures. */
  body?: string;
  closed: boolean;
  start: number;
  end: number;
}

const OPENING = /\{[{%#]/g;
const INERT = /\{#[^]*?#\}|\{%[-+]?\s*raw\s*-?%\}[^]*?\{%[-+]?\s*endraw\s*[-+]?%\}/y;
const TOKEN = /\s*('(?:\\[^]|[^'\\])*'|"(?:\\[^]|[^"\\])*"|\w+|[=!<>]=|\*\*|\S)/y;
const CLOSING = { output: /\s*-?\}\}/y, statement: /\s*[-+]?%\}/y };

function matchAt(pattern: RegExp, source: string, index: number): RegExpExecArray | null {
  pattern.lastIndex = index;
  return pattern.exec(source);
}

/** Every tag that Jinja would run, in order. It accepts any text. */
export function parseTags(source: string): Tag[] {
  const tags: Tag[] = [];
  for (let found = matchAt(OPENING, source, 0); found;) {
    const inert = matchAt(INERT, source, found.index)?.[0];
    const tag = inert ? undefined : tagAt(source, found.index);
    if (tag) tags.push(tag);
    found = matchAt(OPENING, source, tag?.end ?? found.index + (inert?.length ?? 0));
  }
  const capturing: Tag[] = [];
  for (const tag of tags) {
    if (tag.statement === 'call' || isSetBlock(tag)) capturing.push(tag);
    const opener = ['endset', 'endcall'].includes(tag.statement) && capturing.pop();
    if (opener) opener.body = source.slice(opener.end, tag.start);
  }
  return tags;
}

export function tagAt(source: string, start: number): Tag {
  const isOutput = source[start + 1] === '{';
  const tokens: string[] = [];
  let end = start + (/[-+]/.test(source[start + 2] ?? '') ? 3 : 2);
  let braces = 0;
  for (;;) {
    const closing = braces <= 0 && matchAt(CLOSING[isOutput ? 'output' : 'statement'], source, end)?.[0];
    const [spaced = '', token] = matchAt(TOKEN, source, end) ?? [];
    // A tag that was left open ends at the next one, so that the rest of a broken file still counts.
    const meetsNext = token === '{' && /[{%]/.test(source[end + spaced.length] ?? '');
    if (closing || !token || meetsNext) {
      const statement = isOutput ? '' : (tokens.shift() ?? '');
      return { statement, tokens, closed: Boolean(closing), start, end: end + (closing || '').length };
    }
    braces += Number(token === '{') - Number(token === '}');
    tokens.push(token);
    end += spaced.length;
  }
}

export const isSetBlock = ({ statement, tokens }: Tag) => statement === 'set' && !tokens.includes('=');
export const isString = (token = '') => /^['"][^]/.test(token);
export const isName = (token = '') => /^[a-z_]\w*$/i.test(token);

/** `dbt_utils.star` in `{{ dbt_utils.star(...) }}`. */
export function calleeName({ tokens }: Tag): string {
  const open = tokens.indexOf('(');
  return (open < 0 ? tokens : tokens.slice(0, open)).join('');
}

/** Splits at each separator that is outside all brackets. */
export function splitAt(separator: string, tokens: string[]): string[][] {
  const parts: string[][] = [[]];
  let depth = 0;
  for (const token of tokens) {
    depth += Number(/^[([{]$/.test(token)) - Number(/^[)\]}]$/.test(token));
    if (token === separator && depth === 0) parts.push([]);
    else parts.at(-1)?.push(token);
  }
  return parts;
}

/** Roughly the SQL that a template can yield: its text, with each tag replaced by the strings in it. */
export function flatten(source: string): string {
  let sql = '';
  let from = 0;
  for (const { tokens, start, end } of parseTags(source)) {
    const strings = tokens.filter(isString).map((token) => token.slice(1, -1).replace(/\\(['"])/g, '$1'));
    sql += source.slice(from, start) + strings.join(' ').replace(/\\[nr]/g, '\n');
    from = end;
  }
  return sql + source.slice(from);
}
