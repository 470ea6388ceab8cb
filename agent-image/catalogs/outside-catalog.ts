import type { Node } from '../pipelines/graph.js';
import type { Relation } from '../sql/names.js';

/** Knows who reads tables, beyond what the repository declares. */
export interface OutsideCatalog {
  /** `project` is left out of the answer. A catalog that cannot answer says so in `unknown`, and does not throw. */
  readersOf(tables: Relation[], project: Node[]): Promise<Readers>;
  /** The glossary terms with these names, and those on these tables' columns. */
  termsOf?(names: string[], tables: Relation[]): Promise<{ terms: Term[]; unknown: string[] }>;
}

export interface Term {
  name: string;
  definition: string;
  columns: { table: Relation; column: string }[];
}

export interface Readers {
  readers: OutsideReader[];
  /** What it could not know. Each is a line under "Not checked". */
  unknown: string[];
  /** Tables whose readers it should know, and could not list in full. These count for the verdict. */
  gaps?: Gap[];
  labels?: TableLabels[];
}

export interface Gap {
  table: Relation;
  /** A clause, such as "DataHub could not be reached". */
  why: string;
  /** The catalog answered, and has no such table. */
  isAbsent?: boolean;
}

/** What a catalog says of one of the project's own tables. */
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
  reads: OutsideRead[];
  queries: ObservedQuery[];
  /** Its queries are all that it does, so it is not broken while they run. */
  isWhollyKnown?: boolean;
}

export interface OutsideRead {
  table: Relation;
  /** Absent: any of them. */
  columns?: string[];
  /** `columns` come from lineage, which leaves out those that only filter or join. */
  mayReadMore?: boolean;
  /** Through a view, which the change may mend. */
  isIndirect?: boolean;
}

export interface ObservedQuery {
  /** All that may be shown of it. Readers that ran the same query share it. */
  id: string;
  /** One SELECT that names each table in full. It can hold personal values, so it goes only to the warehouse. */
  sql: string;
}

/** The node that ran a query, from the comment that dbt adds to each statement. */
export function findDbtNodeId(sql: string | null | undefined): string | undefined {
  return /"node_id":\s*"([^"]+)"/.exec(sql ?? '')?.[1];
}
