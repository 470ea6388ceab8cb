import type { TableChange } from '../../lib/contracts/proof.js';
import type { Graph, Node } from '../pipelines/graph.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import type { Lineage } from '../lineage/lineage.js';

/** What a policy's rules can ask about. */
export const CONDITIONS = {
  new_duplicate_keys: 'A key that was unique now repeats.',
  lost_rows: 'Rows no longer arrive, and they are not exact copies of rows that do.',
  added_rows: 'The change adds rows.',
  changed_values: 'The change alters values.',
  new_nulls: 'Values become NULL, or a column that had no NULL gains some.',
  masked_values: 'Real values are blanked, or a constant stands in for them.',
  lost_columns: 'A table that people read loses a column.',
  added_columns: 'A table gains a column.',
  retyped_column: "A column's type changes.",
  widened_column: "A number's type changes and keeps its scale.",
  removed_model: 'A model is deleted or disabled.',
  edited_test: 'A test, contract, freshness rule or protective label is removed or changed.',
  moved_test: 'A test follows a renamed table or column, and asserts the same.',
  needs_backfill: 'An incremental table differs from what a full rebuild would give.',
  accounted_change:
    'Values or rows change in a way that is fully accounted for, such as dropped exact copies.',
  confirmed_repair: 'Changed code gives the last good values again.',
  unchecked_values: 'The change can alter values that could not be compared with anything.',
  unstable_columns: 'Columns differ from one build to the next, so they were not compared.',
  unseen_inputs: 'The sandbox cannot see some input, and the change does not act on it.',
  unchecked_build: 'With no warehouse, the change was not built.',
  redefined_term: "A glossary term's definition is changed or removed.",
  unstated_redefinition: "A column's values change, and the term or description that defines it does not.",
  still_fails: 'A model or test still fails, for a cause that the change does not reach.',
  edited_policy: 'The change edits the policy. The old one judged it.',
  broken_consumer: "A consumer's column is gone, or its saved query no longer runs.",
  catalog_gap: 'The catalog could not tell in full who reads what the change alters, or what it means.',
  unowned_consumer: 'An affected consumer has no owner.',
  contradicted_declaration: "A consumer's own queries read a column that it does not declare.",
} as const;
export type Condition = keyof typeof CONDITIONS;

/** One thing that was measured. The policy decides what it means. */
export interface Fact {
  condition: Condition;
  /** A whole sentence, with its numbers. */
  message: string;
  node?: Node;
  column?: string;
  /** How many rows it concerns. */
  rows?: number;
}

/** What the change itself does to one table. The night's new and updated rows are not in it. */
export interface Effect {
  node: Node;
  change: TableChange;
  /** In lower case: columns whose values or type it alters, or may alter unseen. */
  columns: string[];
  /** It adds or removes rows, or may do so unseen. */
  altersRows: boolean;
}

/** A candidate that builds, measured. The sandbox holds its build; the `base` side holds the base commit's. */
export interface Evidence {
  workspace: Workspace;
  /** The project before the change. Empty when neither the base nor any stand-in for it parses. */
  before: Graph;
  oldLineage: Lineage;
  /** The candidate, and its lineage. */
  revision: Revision;
  lineage: Lineage;
  /** The change mends something that failed. */
  isRepair: boolean;
  /** One for each table or view that the change reaches, in build order. */
  effects: Effect[];
  /** Incremental tables that hold rows which a full rebuild would not, with how many. */
  history: Map<string, number>;
}
