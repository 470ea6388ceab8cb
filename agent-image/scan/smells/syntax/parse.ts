import { type Masked, maskJinja } from '../../../sql/jinja-mask.js';
import type { Tag } from '../../../sql/jinja-tags.js';
import type { Grammar } from '../../../sql/parser.js';
import { codeTokens, is } from '../../../sql/tokens.js';
import { inAnyGrammar, parseQuery } from './statement.js';
import { ParseError, type QueryNode } from './tree.js';
import { findSelects } from './walk.js';

export const MAX_CHARACTERS = 1_000_000;

export interface Parsed extends Pick<Masked, 'gaps' | 'incremental'> {
  query: QueryNode;
}

/** The line starts of the last file, cached because its findings are located one after another. */
let lines = { text: '', starts: [0] };

export function lineAt(text: string, offset: number): number {
  if (lines.text !== text)
    lines = { text, starts: [0, ...[...text.matchAll(/\r\n?|\n/g)].map((end) => end.index + end[0].length)] };
  let [low, high] = [1, lines.starts.length];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if ((lines.starts[middle - 1] ?? 0) <= offset) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function describeParseError(error: unknown, text: string): string {
  if (error instanceof ParseError) return `line ${lineAt(text, error.at)}: ${error.message}`;
  if (error instanceof RangeError) return 'it is nested too deeply to analyse';
  return `midwatch failed on it (${String(error)})`;
}

export function findUnreadableReason(text: string): string | undefined {
  if (text.length > MAX_CHARACTERS)
    return `it has more than ${MAX_CHARACTERS.toLocaleString('en')} characters`;
  return text.includes('\0') ? 'it is not UTF-8 text. Save it as UTF-8' : undefined;
}

/** A dbt model's tree, or why it has none. It never throws. */
export function parseModel(text: string, tags: Tag[], known?: Grammar): Parsed | string {
  let reason = findUnreadableReason(text);
  if (reason) return reason;
  for (const assumed of tags.some(({ statement }) => statement === 'if') ? [true, false] : [true]) {
    try {
      const { sql, gaps, incremental, error } = maskJinja(text, { assumed, tags });
      if (error) throw new ParseError(error.message, error.at);
      const { query, skipped } = inAnyGrammar(sql, known, (grammar) => {
        const tokens = codeTokens(sql, grammar);
        if (is(tokens.at(-1), ';')) tokens.pop();
        if (tokens.length === 0) throw new ParseError('it contains no SQL', 0);
        return parseQuery(tokens, grammar);
      });
      if (findSelects(query).length === 0 && skipped.length > 0)
        throw new ParseError('a macro writes the whole query', query.start);
      const unknown = skipped.map((span) => ({ ...span, kind: 'unknown' as const }));
      return { query, gaps: [...gaps, ...unknown], incremental };
    } catch (failure) {
      reason ??= describeParseError(failure, text);
    }
  }
  return reason ?? '';
}
