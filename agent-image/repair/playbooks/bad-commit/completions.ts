// Fixes for a commit that added a column in one place, but not in another that needs it.
import type { Grammar } from '../../../sql/parser.js';
import {
  findColumnUses,
  findSelects,
  findUnions,
  isBareColumn,
  type Item,
  provides,
  queryOf,
  type Select,
  tokensOf,
  visibleSources,
} from '../../../sql/selects.js';
import { is, sourceText, splice, type Splice, toIdentifier, tokenSpan } from '../../../sql/tokens.js';
import { lineAt } from './words.js';

const spanOf = (select: Select, item: Item) => tokenSpan(tokensOf(select, item));
const findGroupBy = ({ clauses }: Select) => clauses.find(({ keyword }) => keyword === 'group');

/** Adds a selected column to the GROUP BY, by name or by position to match the existing keys. */
export function groupedBy(sql: string, grammar: Grammar, column: string): string {
  const name = column.toLowerCase();
  const splices = findSelects(sql, grammar).flatMap((select): Splice[] => {
    const position = select.items.findIndex(
      (item) => item.names.includes(name) && isBareColumn(select, item),
    );
    const [item, clause] = [select.items[position], findGroupBy(select)];
    if (!item || !clause) return [];
    const group = tokensOf(select, clause);
    if (group.some((token) => is(token, 'all') || toIdentifier(token) === name)) return [];
    const { end } = tokenSpan(group);
    if (group.at(-1)?.kind !== 'number')
      return [{ start: end, end, text: `, ${sourceText(sql, tokensOf(select, item))}` }];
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
  grammar: Grammar,
  isNew: (line: string) => boolean,
): { text: string; column?: string } {
  const splices: Splice[] = [];
  let column: string | undefined;
  for (const branches of findUnions(sql, grammar)) {
    for (const short of branches) {
      const long = branches.find(({ items }) => items.length === short.items.length + 1);
      if (!long) continue;
      const position = long.items.findIndex(
        (item) => isBareColumn(long, item) && isNew(lineAt(sql, spanOf(long, item).start)),
      );
      const [added, previous] = [long.items[position], short.items[position - 1]];
      if (!added || !previous) continue;
      column = long.tokens[added.to - 1]?.text;
      const isQualified = short.sources.length === 1 && findColumnUses(short).some((use) => use.qualifier);
      const qualifier = isQualified ? `${short.sources[0]?.alias}.` : '';
      // Reuses the separator that follows the previous item.
      const { end } = spanOf(short, previous);
      const separator = /^\s*,\s*/.exec(sql.slice(end))?.[0] ?? ', ';
      splices.push({ start: end, end, text: separator + qualifier + column });
    }
  }
  return { text: splice(sql, splices), column };
}

/** Adds a column that is read from a CTE to the CTE's select list, if its only table has that column. */
export function passedThrough(
  sql: string,
  grammar: Grammar,
  column: string,
  tableHas: (table: string) => boolean,
): string {
  const name = column.toLowerCase();
  const splices = new Map<number, Splice>();
  const canPass = (select: Select) =>
    select.sources.length === 1 &&
    select.sources.every((source) => provides(source, name, tableHas)) &&
    select.modifiers.from === select.modifiers.to &&
    !findGroupBy(select);
  for (const { select, token, qualifier } of findSelects(sql, grammar).flatMap(findColumnUses)) {
    const sources = toIdentifier(token) === name ? visibleSources(qualifier, select) : [];
    if (sources.some((source) => provides(source, name, tableHas))) continue;
    const [inner, ...others] = sources
      .map(queryOf)
      .filter((query) => query?.kind === 'select')
      .filter(canPass);
    const [last, previous] = inner?.items.toReversed().map((item) => spanOf(inner, item)) ?? [];
    if (!last || others.length > 0) continue;
    const separator = previous ? sql.slice(previous.end, last.start) : ', ';
    const text = (/^\s*,\s*$/.test(separator) ? separator : ', ') + token.text;
    splices.set(last.end, { start: last.end, end: last.end, text });
  }
  return splice(sql, [...splices.values()]);
}
