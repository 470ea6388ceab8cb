// Small edits that may undo a slip of the keyboard. Each returns whole texts; the proof has the last word.
import { distance } from 'fastest-levenshtein';
import { isNearMiss } from '../../history/small-repair.js';
import { isBareColumn, outline } from '../../sql/scopes.js';
import { codeTokens, identifierOf, is, splice, type Splice, tokenize } from '../../sql/tokens.js';

const WORD = /[\p{L}_][\p{L}\p{N}_$]*/gu;
const KEYWORDS =
  'select from where group order having qualify join left inner outer distinct case when then else end between partition union with coalesce'.split(
    ' ',
  );

export const wordsIn = (text: string): string[] => text.match(WORD) ?? [];

/** The one known name that is nearest to a mistyped one. */
export function nearestName(typed: string, known: string[]): string | undefined {
  const names = new Map(
    known
      .filter((name) => name !== typed && isNearMiss(typed, name))
      .map((name) => [name.toLowerCase(), name]),
  );
  const gap = (name: string) => distance(typed.toLowerCase(), name.toLowerCase());
  const [best, second] = [...names.values()].sort((a, b) => gap(a) - gap(b));
  return best !== undefined && (second === undefined || gap(second) > gap(best)) ? best : undefined;
}

export function respelt(text: string, typed: string, name: string): string {
  return text.replace(WORD, (word) => (word.toLowerCase() === typed.toLowerCase() ? name : word));
}

/** With each template as a plain name, so that the warehouse can parse it. */
export function withoutJinja(sql: string): string {
  const stub = (text: string) => (/^\{\{(?!-?\s*config\b)/.test(text) ? 'jinja' : '');
  const templates = tokenize(sql).filter(({ kind, text }) => kind === 'jinja' || text.startsWith('{#'));
  return splice(
    sql,
    templates.map(({ text, start }) => ({ start, end: start + text.length, text: stub(text) })),
  );
}

/** Texts with one comma, keyword or bracket more, fewer or mended, on or beside a new line. */
export function syntaxMends(sql: string, isNew: (line: string) => boolean): { text: string; what: string }[] {
  const tokens = codeTokens(sql);
  const leadsWithCommas = (sql.match(/^\s*,/gm)?.length ?? 0) > (sql.match(/,\s*$/gm)?.length ?? 0);
  const mends: (Splice & { what: string })[] = [];
  for (const [at, token] of tokens.entries()) {
    const next = tokens[at + 1];
    const { start, text } = token;
    const end = start + text.length;
    if (!isNew(lineAt(sql, start)) && !(next && isNew(lineAt(sql, next.start)))) continue;
    const insert = (position: number, added: string, what: string) =>
      mends.push({ start: position, end: position, text: added, what });
    if (is(token, ',', ')'))
      mends.push({ start, end, text: '', what: text === ',' ? 'a stray comma' : 'a stray bracket' });
    const keyword =
      token.kind === 'word' &&
      !KEYWORDS.includes(text.toLowerCase()) &&
      nearestName(text.toLowerCase(), KEYWORDS);
    if (keyword)
      mends.push({
        start,
        end,
        text: text === text.toUpperCase() ? keyword.toUpperCase() : keyword,
        what: `the mistyped keyword \`${text}\``,
      });
    if (!next) continue;
    const endsLine = sql.slice(end, next.start).includes('\n');
    if (endsLine && !is(token, ',') && !is(next, ','))
      insert(leadsWithCommas ? next.start : end, leadsWithCommas ? ', ' : ',', 'a missing comma');
    if (is(next, 'as') || endsLine) insert(end, ')', 'a missing bracket');
    if (is(next, 'as')) insert(end, next.text === 'AS' ? ' END' : ' end', 'a missing END');
  }
  return mends.map((mend) => ({ text: splice(sql, [mend]), what: mend.what }));
}

/** A template that lost a brace, a bracket or a quote. */
export function jinjaMended(sql: string): string {
  return sql
    .replace(/(\{\{[^{}\n]*)\}(?!\})/g, '$1}}')
    .replace(/(?<!\{)\{(\s*(?:ref|source)\([^{}\n]*\}\})/g, '{{$1')
    .replace(/(\{\{\s*\w+\([^(){}\n]*?)(\s*\}\})/g, '$1)$2')
    .replace(/(\{\{\s*ref\((['"])\w+)(\)\s*\}\})/g, '$1$2$3');
}

/** A selected column that the GROUP BY leaves out is added to it, in the style that it has. */
export function groupedBy(sql: string, column: string): string {
  const splices = outline(sql).scopes.flatMap(({ items, words }): Splice[] => {
    const position = items.findIndex(
      ({ tokens }) => isBareColumn(tokens) && identifierOf(tokens.at(-1)) === column.toLowerCase(),
    );
    const group = words
      .filter(({ clause, token }) => clause === 'group' && !is(token, ';'))
      .map(({ token }) => token);
    const last = group.at(-1);
    const written = items[position]?.tokens.map(({ text }) => text).join('');
    const isListed = group.some((token) => is(token, 'all') || identifierOf(token) === column.toLowerCase());
    if (!last || !written || isListed) return [];
    const end = last.start + last.text.length;
    if (last.kind !== 'number') return [{ start: end, end, text: `, ${written}` }];
    const ordinals = group.filter(({ kind }) => kind === 'number').map(({ text }) => Number(text));
    // A column that was put among the keys has pushed the last of them out.
    const next = ordinals.includes(position + 1) ? Math.max(...ordinals) + 1 : position + 1;
    return [{ start: end, end, text: `, ${next}` }];
  });
  return splice(sql, splices);
}

/** A column that one branch of a union gained is added to the others, at the same place and under the same name. */
export function inEveryBranch(
  sql: string,
  isNew: (line: string) => boolean,
): { text: string; column?: string } {
  const { scopes } = outline(sql);
  const splices: Splice[] = [];
  let column: string | undefined;
  for (const later of scopes.filter(({ joiner }) => joiner !== '')) {
    const earlier = scopes
      .slice(0, scopes.indexOf(later))
      .findLast(
        ({ outer, items }) => outer === later.outer && Math.abs(items.length - later.items.length) === 1,
      );
    const [short, long] = [earlier ?? later, later].sort((a, b) => a.items.length - b.items.length);
    const position =
      long?.items.findIndex(
        ({ tokens }) => isBareColumn(tokens) && isNew(lineAt(sql, tokens[0]?.start ?? 0)),
      ) ?? -1;
    const [name, previous] = [long?.items[position]?.tokens.at(-1), short?.items[position - 1]?.tokens];
    const last = previous?.at(-1);
    if (!earlier || !name || !last || !short) continue;
    const qualifier =
      short.sources.length === 1 && short.words.some((word) => word.qualifier)
        ? `${short.sources[0]?.alias}.`
        : '';
    // The new item is set off from the one before it as the next one is.
    const end = last.start + last.text.length;
    const separator = /^\s*,\s*/.exec(sql.slice(end))?.[0] ?? ', ';
    splices.push({ start: end, end, text: separator + qualifier + name.text });
    column = name.text;
  }
  return { text: splice(sql, splices), column };
}

function lineAt(sql: string, at: number): string {
  return sql.slice(sql.lastIndexOf('\n', at) + 1).split(/\r?\n/, 1)[0] ?? '';
}
