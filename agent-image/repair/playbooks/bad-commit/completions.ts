// Fixes for a commit that added a column in one place, but not in another that needs it.
import { isBareColumn, isColumnUse, outline, provides, visibleSources } from '../../../sql/scopes.js';
import { is, splice, type Splice, toIdentifier, tokenEnd } from '../../../sql/tokens.js';
import { lineAt } from './fixes.js';

/** Adds a selected column to the GROUP BY, by name or by position to match the existing keys. */
export function groupedBy(sql: string, column: string): string {
  const splices = outline(sql).scopes.flatMap(({ items, words }): Splice[] => {
    const position = items.findIndex(
      ({ tokens }) => isBareColumn(tokens) && toIdentifier(tokens.at(-1)) === column.toLowerCase(),
    );
    const group = words
      .filter(({ clause, token }) => clause === 'group' && !is(token, ';'))
      .map(({ token }) => token);
    const last = group.at(-1);
    const written = items[position]?.tokens.map(({ text }) => text).join('');
    const isListed = group.some((token) => is(token, 'all') || toIdentifier(token) === column.toLowerCase());
    if (!last || !written || isListed) return [];
    const end = tokenEnd(last);
    if (last.kind !== 'number') return [{ start: end, end, text: `, ${written}` }];
    const ordinals = group.filter(({ kind }) => kind === 'number').map(({ text }) => Number(text));
    // A column inserted among the keys shifts the last key to the next position.
    const next = ordinals.includes(position + 1) ? Math.max(...ordinals) + 1 : position + 1;
    return [{ start: end, end, text: `, ${next}` }];
  });
  return splice(sql, splices);
}

/** Adds a column that is new in one branch of a union to the others, with the same position and name. */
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
    if (!earlier) continue;
    const [short, long] = earlier.items.length < later.items.length ? [earlier, later] : [later, earlier];
    const position = long.items.findIndex(
      ({ tokens }) => isBareColumn(tokens) && isNew(lineAt(sql, tokens[0]?.start ?? 0)),
    );
    const name = long.items[position]?.tokens.at(-1);
    const last = short.items[position - 1]?.tokens.at(-1);
    if (!name || !last) continue;
    const qualifier =
      short.sources.length === 1 && short.words.some((word) => word.qualifier)
        ? `${short.sources[0]?.alias}.`
        : '';
    // Reuses the separator that follows the previous item.
    const end = tokenEnd(last);
    const separator = /^\s*,\s*/.exec(sql.slice(end))?.[0] ?? ', ';
    splices.push({ start: end, end, text: separator + qualifier + name.text });
    column = name.text;
  }
  return { text: splice(sql, splices), column };
}

/** Adds a column that is read from a CTE to the CTE's select list, if its only table has that column. */
export function passedThrough(sql: string, column: string, tableHas: (table: string) => boolean): string {
  const name = column.toLowerCase();
  const splices = new Map<number, Splice>();
  for (const scope of outline(sql).scopes) {
    const uses = scope.words.filter((word) => toIdentifier(word.token) === name && isColumnUse(word, scope));
    for (const { token, qualifier } of uses) {
      const sources = visibleSources(qualifier, scope);
      const candidates = sources
        .flatMap(({ branches = [] }) => (branches.length === 1 ? branches : []))
        .filter(
          ({ sources: inner, words }) =>
            inner.length === 1 &&
            inner.every((source) => provides(source, name, tableHas)) &&
            !words.some((word) => is(word.token, 'group', 'distinct')),
        );
      const [last, previous] = candidates.length === 1 ? (candidates[0]?.items.toReversed() ?? []) : [];
      const [first, final] = [last?.tokens[0], last?.tokens.at(-1)];
      if (!first || !final || sources.some((source) => provides(source, name, tableHas))) continue;
      const before = previous?.tokens.at(-1);
      const separator = before ? sql.slice(tokenEnd(before), first.start) : ', ';
      const end = tokenEnd(final);
      const text = (/^\s*,\s*$/.test(separator) ? separator : ', ') + token.text;
      splices.set(end, { start: end, end, text });
    }
  }
  return splice(sql, [...splices.values()]);
}
