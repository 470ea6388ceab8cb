import type { Node } from '../pipelines/graph.js';
import type { Relation } from '../sql/names.js';

/** Finds readers of tables that the repository does not declare. */
export interface OutsideCatalog {
  /** `project` is left out of the answer. A catalog that cannot answer says so in `unknown`, and does not throw. */
  findReaders(tables: Relation[], project: Node[]): Promise<Readers>;
  /** The glossary terms with these names, and those on these tables' columns. */
  findTerms?(names: string[], tables: Relation[]): Promise<{ terms: Term[]; unknown: string[] }>;
}

export interface Term {
  name: string;
  definition: string;
  columns: { table: Relation; column: string }[];
}

export interface Readers {
  readers: OutsideReader[];
  /** What it could not check. Each is a line under "Not checked". */
  unknown: string[];
  /** Tables whose readers it should have listed in full, but could not. These count for the verdict. */
  gaps?: CatalogGap[];
  labels?: TableLabels[];
}

export interface CatalogGap {
  table: Relation;
  /** A clause, such as "DataHub could not be reached". */
  why: string;
  /** The catalog answered, and has no such table. */
  isAbsent?: boolean;
}

/** A catalog's owners and tags for one of the project's own tables. */
export interface TableLabels {
  table: Relation;
  owners: string[];
  tags: string[];
}

export interface OutsideReader {
  name: string;
  /** Such as `user`, `view` or `dashboard`. */
  kind: string;
  owners: string[];
  tags?: string[];
  reads: OutsideTableRead[];
  queries: ObservedQuery[];
  /** `queries` is everything that it runs, so it is not broken if they all succeed. */
  isWhollyKnown?: boolean;
  /** A sentence that is shown after its impact, whatever that is. */
  note?: string;
}

export interface OutsideTableRead {
  table: Relation;
  /** Absent: any of them. */
  columns?: string[];
  /** `columns` come from lineage, which leaves out those that only filter or join. */
  mayReadMore?: boolean;
  /** Through a view, which the change may fix. */
  isIndirect?: boolean;
}

export interface ObservedQuery {
  /** The only part that may be shown. Readers that ran the same query share it. */
  id: string;
  /** One SELECT that names each table in full. It can hold personal values, so it goes only to the warehouse. */
  sql: string;
}

/** The tables and views that the project builds. */
export function listBuiltRelations(project: Node[]): Relation[] {
  return project.flatMap(({ kind, relation }) => (kind !== 'source' && relation) || []);
}

/** The node that ran a query, from the comment that dbt adds to each statement. */
export function findDbtNodeId(sql: string | null | undefined): string | undefined {
  return /"node_id":\s*"([^"]+)"/.exec(sql ?? '')?.[1];
}
