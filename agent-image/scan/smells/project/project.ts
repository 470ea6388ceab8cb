import type { Parsed } from '../syntax/parse.js';
import type { Expr, FromTable, Span } from '../syntax/tree.js';

/** Columns that a test declares unique together. */
interface DeclaredKey {
  columns: string[];
  /** dbt's `unique` ignores NULLs, so several rows may have one. */
  allowsNulls: boolean;
}

/** A model, seed, snapshot, source or other table that the project declares. */
export interface ProjectRelation {
  name: string;
  kind: 'model' | 'seed' | 'snapshot' | 'source';
  /** How a query in this project names it. */
  spelling: string;
  /** The name in the warehouse, as far as the project states it. */
  location: { database?: string; schema?: string; table: string };
  /** `view`, `table`, `incremental` and so on; `unknown` when Jinja decides. */
  materialized: string;
  /** dbt's settings. A value that Jinja computes is `COMPUTED`. */
  config: Record<string, unknown>;
  keys: DeclaredKey[];
  /** In order, if its query determines them. */
  columns?: () => (string | undefined)[] | undefined;
  parents: ProjectRelation[];
  /** The models, snapshots, analyses, macros and exposures that name it. Tests do not count. */
  readers: string[];
}

export const COMPUTED = Symbol('computed');

/** The position of a macro's body in the expanded text. */
export interface Inlined extends Span {
  macro: string;
  /** The length of the call that it replaces. */
  length: number;
}

/** A query that fills a relation. A file in a SQL folder may hold several. */
export interface Model extends Parsed {
  relation: ProjectRelation;
  file: string;
  /** The file's text, unless a macro was `inlined`. */
  text: string;
  inlined?: Inlined;
  /** Where a finding about the whole model points. */
  head: Span;
  /** The relation holds this query's rows and no others. */
  isWhole: boolean;
  /** The relation that a table in the query refers to, if known. */
  resolve(table: FromTable): ProjectRelation | undefined;
  /** For a MERGE in a SQL folder. */
  merge?: { alias: string; on: Expr };
  /** For a task in a SQL folder. */
  task?: Span & { isScheduled: boolean; hasCondition: boolean };
}

export interface ScannedProject {
  kind: 'dbt' | 'folder';
  /** Read one at a time, so that few trees are in memory at once. */
  files: { file: string; ignored: string[]; read(): Model[] | string }[];
  relations: ProjectRelation[];
  /** From the repository's root. */
  testFolder: string;
  /** Every file, by its path. */
  texts: Map<string, string>;
  /** Some `ref` is computed, so any model may have a reader. */
  hasComputedRefs: boolean;
  /** Config files that could not be read. */
  errors: { file: string; reason: string }[];
  /** Every rule that a setting names, with its file. */
  ignores: { file: string; rule: string }[];
}

export function createRelation(
  name: string,
  kind: ProjectRelation['kind'],
  more: Partial<ProjectRelation> = {},
): ProjectRelation {
  const empty = { config: {}, keys: [], parents: [], readers: [] };
  return { name, kind, spelling: name, location: { table: name }, materialized: 'table', ...empty, ...more };
}
