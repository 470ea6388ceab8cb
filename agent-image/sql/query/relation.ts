// The columns of a table or a query, and how a name finds one.
import type { Grammar } from '../parser.js';
import { bracketed, type Derivation, joined, separated, unknown } from './derivation.js';
import type { Cte, ParsedQuery, Query, Range } from './model.js';

export interface Column {
  name: string;
  value: Derivation;
}

export interface Relation {
  columns: Column[];
  /** Present when `columns` is not all of them: what any other column comes from. */
  others?: Derivation;
  rows: Derivation;
  /** Its ORDER BY, which an aggregate that reads it can observe. */
  order?: Derivation;
}

export interface BoundSource extends Relation {
  /** What can qualify its columns: an alias, or each ending of a table's name. */
  qualifiers: string[][];
  /** Its alias stands for one value, as for an element of an array. */
  element?: Derivation;
}

/** What the names in one SELECT can mean. */
export interface Scope {
  sources: BoundSource[];
  /** The columns of `*`. Those that a join merges are in it once. */
  star: Column[];
  merged: Map<string, Derivation>;
  /** The outputs so far. */
  aliases: Map<string, Derivation>;
  /** Whether an output's name can be used here, and whether it then hides a column. */
  aliasRule: 'hidden' | 'last' | 'shared' | 'first';
  windows: ReadonlyMap<string, Range>;
  outer?: Scope;
}

export interface Environment {
  parsed: ParsedQuery;
  grammar: Grammar;
  ctes: Map<Cte, Relation>;
  findTable: (parts: string[]) => Relation | undefined;
  traceQuery: (query: Query, outer?: Scope) => Relation;
}

export interface Found {
  value: Derivation;
  /** How many parts of the name it took. The rest are fields. */
  length: number;
}

export function emptyScope(outer?: Scope): Scope {
  return {
    sources: [],
    star: [],
    merged: new Map(),
    aliases: new Map(),
    aliasRule: 'hidden',
    windows: new Map(),
    outer,
  };
}

export function mapColumns<Kind extends Relation>(
  relation: Kind,
  map: (value: Derivation) => Derivation,
): Kind {
  const columns = relation.columns.map(({ name, value }) => ({ name, value: map(value) }));
  return { ...relation, columns, others: relation.others && map(relation.others) };
}

/** Applies a list of names, which may be shorter than the relation. */
export function renamed(relation: Relation, names: string[]): Relation {
  if (names.length === 0) return relation;
  const { columns, others } = relation;
  if (others || names.length > columns.length) {
    const value = joined([wholeRow(relation), others ? others : unknown()]);
    return { ...relation, columns: names.map((name) => ({ name, value })), others: others && value };
  }
  return { ...relation, columns: columns.map(({ name, value }, at) => ({ name: names[at] ?? name, value })) };
}

/** Not SQL: no spelling of a row works on every warehouse. */
export function wholeRow({ columns, others }: Pick<Relation, 'columns' | 'others'>): Derivation {
  const fields = columns.map(({ name, value }) => joined([name, ':', bracketed(value)]));
  return joined(['*', '(', separated(',', others ? [...fields, others] : fields), ')']);
}

export function findColumn({ columns }: Pick<Relation, 'columns'>, name: string, grammar: Grammar) {
  const found = columns.filter((column) => column.name === name).map(({ value }) => value);
  // DuckDB renames a repeated name. Elsewhere the two can differ in case.
  return found.length <= 1 || grammar === 'duckdb' ? found[0] : separated('union', found);
}

export function findSource({ sources }: Scope, qualifier: string[]): BoundSource | undefined {
  const key = qualifier.join('\0');
  return sources.find(({ qualifiers }) => qualifiers.some((each) => each.join('\0') === key));
}
