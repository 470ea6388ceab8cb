// Column lineage inside one query. It may say that something is unknown, and never leaves out a source.
import type { Grammar } from './parser.js';
import { allDependencies, type Derivation, joined, plain, type Ref, unknown } from './query/derivation.js';
import { parseQuery } from './query/parse-query.js';
import type { Environment, Relation } from './query/relation.js';
import { traceQuery } from './query/trace-query.js';

export {
  allDependencies,
  ANYTHING,
  type Derivation,
  directRefs,
  type Ref,
  writeSql,
} from './query/derivation.js';

export interface Trace {
  /** By name in lower case, in order. One with no name is `#` and its position. */
  columns: Map<string, Derivation>;
  /** Every clause that decides which rows there are. */
  rows: Derivation;
}

/** No `columns` means that they are not known. */
export type Resolver = (parts: string[]) => { id: string; columns: string[] } | undefined;

/** `undefined` when the query's columns cannot even be listed. */
export function trace(sql: string, resolve: Resolver, grammar: Grammar): Trace | undefined {
  const { isWhole, ...found } = tracePartly(sql, resolve, grammar) ?? {};
  return isWhole && 'rows' in found ? found : undefined;
}

/** The columns that a query reads, by their table's id. `undefined` when it may read others. */
export function traceColumns(
  sql: string,
  resolve: Resolver,
  grammar: Grammar,
): Map<string, string[]> | undefined {
  const found = trace(sql, resolve, grammar);
  const parts = found ? [...found.columns.values(), found.rows] : [];
  if (!found || parts.some(({ isUnknown }) => isUnknown)) return undefined;
  const columns = new Map<string, string[]>();
  for (const { table, column } of parts.flatMap(allDependencies))
    if (column !== '*') columns.set(table, [...(columns.get(table) ?? []), column]);
  return columns;
}

/** The columns that can be listed, where a star hides the rest. */
export function tracePartly(
  sql: string,
  resolve: Resolver,
  grammar: Grammar,
): (Trace & { isWhole: boolean }) | undefined {
  const parsed = parseQuery(sql, grammar);
  if (!parsed) return undefined;
  const tables = new Map<string, Relation>();
  const env: Environment = {
    parsed,
    grammar,
    ctes: new Map(),
    traceQuery: (query, outer) => traceQuery(env, query, outer),
    findTable(parts) {
      const table = resolve(parts);
      if (table && !tables.has(table.id)) tables.set(table.id, toRelation(table.id, table.columns));
      return table && tables.get(table.id);
    },
  };
  try {
    const { columns, others, rows } = env.traceQuery(parsed.query);
    // Jinja's statements can change any part of the query.
    const doubt = parsed.hidden.length > 0 ? unknown() : plain();
    let everything: Ref[] | undefined;
    const close = (part: Derivation): Derivation => {
      const value = joined([part, doubt]);
      if (!value.isUnknown) return value;
      if (!everything) for (const parts of parsed.tables) env.findTable(parts);
      everything ??= [...tables.values()].flatMap(listRefs);
      return { ...value, controls: everything };
    };
    const byName = new Map<string, Derivation>();
    for (const { name, value } of columns) {
      const earlier = byName.get(name);
      byName.set(name, close(earlier ? joined([earlier, 'union', value]) : value));
    }
    return {
      columns: byName,
      rows: close(joined([rows, ...parsed.hidden.map(({ text }) => text)])),
      isWhole: !others,
    };
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

function toRelation(table: string, names: string[]): Relation {
  const columns = names
    .map((name) => name.toLowerCase())
    .map((name) => ({ name, value: plain({ table, column: name }) }));
  return { columns, others: names.length > 0 ? undefined : unknown(), rows: plain({ table, column: '*' }) };
}

function listRefs({ columns, rows }: Relation): Ref[] {
  return [rows, ...columns.map(({ value }) => value)]
    .flatMap(({ pieces }) => pieces)
    .filter((piece) => typeof piece !== 'string');
}
