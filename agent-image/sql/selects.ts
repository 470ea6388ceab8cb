// The SELECTs of a file and the columns that they name, for edits by position. No table's columns need be known.
import type { Grammar } from './parser.js';
import type { Item, Query, Range, Select, Source } from './query/model.js';
import { parseQueriesIn } from './query/parse-query.js';
import { is, toIdentifier, type Token } from './tokens.js';

export type { Item, Select, Source };

export interface ColumnUse {
  select: Select;
  /** The column's name, or a Jinja call that stands for a value. */
  token: Token;
  /** `o` in `o.total`. */
  qualifier?: string;
  /** The offset of the qualifier, if there is one. */
  start: number;
  /** It is a whole entry of the select list, and so gives that its name. */
  isOutput: boolean;
  /** Only a name can stand here: in a star's EXCLUDE or RENAME, or in USING. */
  list?: 'star' | 'using';
}

/** With each Jinja condition taken as true. */
export function findSelects(text: string, grammar: Grammar): Select[] {
  return parseQueriesIn(text, grammar).flatMap(({ selects }) => selects);
}

/** Also with each condition taken as false, so one SELECT may be here twice. */
export function findSelectsInBranches(text: string, grammar: Grammar): Select[] {
  const others = text.includes('{%') ? parseQueriesIn(text, grammar, false) : [];
  return [...findSelects(text, grammar), ...others.flatMap(({ selects }) => selects)];
}

/** The SELECTs that each set operation joins. */
export function findUnions(text: string, grammar: Grammar): Select[][] {
  return parseQueriesIn(text, grammar).flatMap(({ unions }) =>
    unions.map((branches) => branches.flatMap((branch) => firstSelect(branch) ?? [])),
  );
}

export const tokensOf = ({ tokens }: Select, { from, to }: Range) => tokens.slice(from, to);

export function findColumnUses(select: Select): ColumnUse[] {
  const { tokens } = select;
  const values = select.columns.flatMap((from) => {
    const parts = [from];
    for (let at = from; is(tokens[at + 1], '.') && !is(tokens[at + 3], '('); at += 2) parts.push(at + 2);
    const isTable = (at: number) => visibleSources(toIdentifier(tokens[at]) ?? '', select).length > 0;
    const table = parts.slice(0, -1).find(isTable);
    // With no table of that name in sight, `a.b` is a field of a column, or a column of an outer statement's table.
    const candidates = table === undefined ? parts.slice(0, 2) : [table + 2];
    return candidates.flatMap((at): ColumnUse[] => {
      const token = tokens[at];
      const qualifier = at > from ? toIdentifier(tokens[at - 2]) : undefined;
      const isOutput = select.items.some((item) => item.from === from && item.to === at + 1);
      return token ? [{ select, token, qualifier, start: tokens[from]?.start ?? 0, isOutput }] : [];
    });
  });
  const listed = (list: ColumnUse['list'], names: Token[]) =>
    names.map((token): ColumnUse => ({ select, token, start: token.start, isOutput: false, list }));
  return [
    ...values,
    ...select.items.flatMap(({ star }) => listed('star', star?.listed ?? [])),
    ...select.sources.flatMap(({ usingTokens }) => listed('using', usingTokens)),
  ];
}

/** `total` or `o.total`, with no alias. */
export function isBareColumn(select: Select, item: Item): boolean {
  return findColumnUses(select).some(
    ({ isOutput, token }) => isOutput && token === select.tokens[item.to - 1],
  );
}

/** The sources that a name may be read from. */
export function visibleSources(qualifier: string | undefined, select: Select | undefined): Source[] {
  if (!select) return [];
  const own = select.sources.filter(({ alias }) => qualifier === undefined || alias === qualifier);
  return own.length > 0 ? own : visibleSources(qualifier, select.outer);
}

function firstSelect(query: Query | undefined): Select | undefined {
  if (query?.kind === 'compound') return firstSelect(query.branches[0]?.query);
  return query?.kind === 'select' ? query : undefined;
}

/** The query behind a CTE or a subquery. */
export function queryOf({ input }: Pick<Source, 'input'>): Query | undefined {
  return input.kind === 'cte' ? input.cte.query : input.kind === 'query' ? input.query : undefined;
}

/** Where a source would get a column from: `true` if the query defines it, or else the names of the tables. */
export function findProviders(
  source: Pick<Source, 'input' | 'columnAliases'>,
  column: string,
): (string[] | true)[] {
  const { input, columnAliases } = source;
  if ([...columnAliases, ...(input.kind === 'cte' ? input.cte.columns : [])].includes(column)) return [true];
  if (input.kind === 'table') return [input.parts];
  if (input.kind === 'unpivot' && [input.name, ...input.values].includes(column)) return [true];
  if (input.kind === 'pivot' || input.kind === 'unpivot') return findProviders(input.source, column);
  const select = firstSelect(queryOf(source));
  return (select?.items ?? []).flatMap(({ names, star }) => {
    if (!star) return names.includes(column) || [];
    if (star.replaced.has(column) || [...star.renamed.values()].includes(column)) return true;
    if (star.excluded.includes(column) || star.renamed.has(column)) return [];
    const sources = select?.sources.filter(({ alias }) => (star.qualifier.at(-1) ?? alias) === alias);
    return (sources ?? []).flatMap((inner) => findProviders(inner, column));
  });
}

/** Whether a source has this column. `tableHas` answers for the real tables, by the last part of their names. */
export function provides(source: Source, column: string, tableHas: (table: string) => boolean): boolean {
  return findProviders(source, column).some((parts) => parts === true || tableHas(parts.at(-1) ?? ''));
}
