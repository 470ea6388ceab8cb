// Small edits that may fix a typo. They are only candidates: the proof decides.
import { distance } from 'fastest-levenshtein';
import { isNearMiss } from '../../../proof/small-repair.js';
import type { Grammar } from '../../../sql/parser.js';
import { codeTokens, is, splice, type Splice } from '../../../sql/tokens.js';

const WORD = /[\p{L}_][\p{L}\p{N}_$]*/gu;
const KEYWORDS =
  'select from where group order having qualify join left inner outer distinct case when then else end between partition union with coalesce'.split(
    ' ',
  );

export const splitWords = (text: string): string[] => text.match(WORD) ?? [];

/** The known name nearest to a mistyped one, unless there is a tie. */
export function nearestName(typed: string, known: string[]): string | undefined {
  const near = known.filter((name) => name !== typed && isNearMiss(typed, name));
  const names = new Map(near.map((name) => [name.toLowerCase(), name]));
  const gap = (name: string) => distance(typed.toLowerCase(), name.toLowerCase());
  const [best, second] = [...names.values()].sort((a, b) => gap(a) - gap(b));
  return best !== undefined && (second === undefined || gap(second) > gap(best)) ? best : undefined;
}

export function replaceWord(text: string, typed: string, name: string): string {
  return text.replace(WORD, (word) => (word.toLowerCase() === typed.toLowerCase() ? name : word));
}

/** Variants with one comma, keyword or bracket added, removed or corrected, on or next to a new line. */
export function syntaxVariants(
  sql: string,
  isNew: (line: string) => boolean,
  grammar: Grammar,
): { text: string; what: string }[] {
  const tokens = codeTokens(sql, grammar);
  const leadsWithCommas = (sql.match(/^\s*,/gm)?.length ?? 0) > (sql.match(/,\s*$/gm)?.length ?? 0);
  const edits: (Splice & { what: string })[] = [];
  for (const [at, token] of tokens.entries()) {
    const next = tokens[at + 1];
    const { start, text } = token;
    const end = start + text.length;
    if (!isNew(lineAt(sql, start)) && !(next && isNew(lineAt(sql, next.start)))) continue;
    const insert = (position: number, added: string, what: string) =>
      edits.push({ start: position, end: position, text: added, what });
    if (is(token, ',', ')'))
      edits.push({ start, end, text: '', what: text === ',' ? 'a stray comma' : 'a stray bracket' });
    const keyword =
      token.kind === 'word' &&
      !KEYWORDS.includes(text.toLowerCase()) &&
      nearestName(text.toLowerCase(), KEYWORDS);
    if (keyword) {
      const cased = text === text.toUpperCase() ? keyword.toUpperCase() : keyword;
      edits.push({ start, end, text: cased, what: `the mistyped keyword \`${text}\`` });
    }
    if (!next) continue;
    const endsLine = sql.slice(end, next.start).includes('\n');
    if (endsLine && !is(token, ',') && !is(next, ','))
      insert(leadsWithCommas ? next.start : end, leadsWithCommas ? ', ' : ',', 'a missing comma');
    if (is(next, 'as') || endsLine) insert(end, ')', 'a missing bracket');
    if (is(next, 'as')) insert(end, next.text === 'AS' ? ' END' : ' end', 'a missing END');
  }
  return edits.map((edit) => ({ text: splice(sql, [edit]), what: edit.what }));
}

/** Restores a missing brace, bracket or quote in a Jinja expression. */
export function withJinjaFixed(sql: string): string {
  return sql
    .replace(/(\{\{[^{}\n]*)\}(?!\})/g, '$1}}')
    .replace(/(?<!\{)\{(\s*(?:ref|source)\([^{}\n]*\}\})/g, '{{$1')
    .replace(/(\{\{\s*\w+\([^(){}\n]*?)(\s*\}\})/g, '$1)$2')
    .replace(/(\{\{\s*ref\((['"])\w+)(\)\s*\}\})/g, '$1$2$3');
}

export function lineAt(sql: string, at: number): string {
  return sql.slice(sql.lastIndexOf('\n', at) + 1).split(/\r?\n/, 1)[0] ?? '';
}
