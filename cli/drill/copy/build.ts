import type { Relation } from '../../../agent-image/sql/names.js';

/** A source, a seed or a model. */
export interface Table {
  id: string;
  /** A dbt source's is SOURCE.TABLE. */
  name: string;
  /** `source`, `seed`, or a model's materialization. */
  kind: string;
  parents: string[];
  /** How the project's own SQL names it. */
  reference: string;
  /** Absent for an ephemeral model, and for a source that is a file. */
  relation?: Relation;
  /** From the repository's root. Absent for a package's. */
  file?: string;
  /** A model's query, free of templates. */
  sql?: string;
  /** The column that a source's freshness rule reads. */
  loadedAt?: string;
}

/** One scheduled run of the whole project. */
export interface Build {
  /** Each comes after its parents. */
  tables: Table[];
  /** What each test and contract asserts, as text that changes when it is edited. */
  guards: { name: string; assertion: string }[];
  /** The queries of the tests, which return the rows that fail. */
  testQueries: string[];
  /** A line for each model or test that failed. */
  failures: string[];
}

export interface Builder {
  /** The names of the tables, where templates may compute them. It needs no warehouse. */
  listNames(): Promise<string[]>;
  build(options?: { fullRefresh?: boolean }): Promise<Build>;
  /** Runs a source's freshness rule, and says whether it failed. */
  isStale(source: Table): Promise<boolean>;
}

export function isModel({ kind }: Table): boolean {
  return kind !== 'source' && kind !== 'seed';
}

export function findReaders({ tables }: Build, { id }: Table): Table[] {
  return tables.filter(({ parents }) => parents.includes(id));
}

/** The models that read this table, directly or not. */
export function findDownstream({ tables }: Build, { id }: Table): Table[] {
  const reached = new Set([id]);
  return tables.filter(
    (table) => table.parents.some((parent) => reached.has(parent)) && reached.add(table.id),
  );
}
