// What a proof measures: a candidate against a baseline. Each is a handle to the tables of one build.
import type { Lineage, Reach } from '../lineage/lineage.js';
import type { Node } from '../pipelines/graph.js';
import type { Build, Fault } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import type { TableSet } from '../sandbox/table-set.js';
import type { Column, Warehouse } from '../sandbox/warehouse.js';
import type { Ref } from '../sql/trace.js';
import type { Commit } from './breaking-commit.js';
import type { PolicyFile } from './policy-file.js';

/** A saved build on today's inputs. A table that it could not build is as in production. */
export interface Baseline extends TableSet<'base' | 'reverted'> {
  revision: Revision;
  /** As a scheduler would run it: a failed test stops everything downstream. */
  build: Build;
  lineage: Lineage;
  /** The ids of the models that it built. */
  built: Set<string>;
  /** For `reverted`: the commit that was undone. */
  breaking?: Commit;
  /** For `reverted`: the files that have lost later commits' edits too. */
  overwritten?: string[];
}

export interface Candidate extends TableSet<'sandbox'> {
  revision: Revision;
  build: Build;
  lineage: Lineage;
  /** The files that differ from the base commit. */
  changedFiles: string[];
  altersOnlyComments: boolean;
  /** Faults that the base had too, and that the change does not affect. */
  remaining: Fault[];
  /** All other faults, except the sandbox's own limits. With any, the candidate is not measured. */
  faults: Fault[];
  /** Affected models that neither this warehouse nor the failed run has ever built. */
  neverBuilt: Node[];
  /** The base's faults that are gone. */
  fixed: Fault[];
}

export interface ProofContext {
  warehouse: Warehouse;
  baseline: Baseline;
  candidate: Candidate;
  production: TableSet;
  earlier: TableSet;
  /** The columns that the change can alter, by its lineage. */
  reach?: Reach;
  /** The policy's limits. */
  budget: PolicyFile['budget'];
  mayShow: (node: Node, column: string) => boolean;
}

export function findColumn(
  { lineage, find }: Pick<Candidate, 'lineage' | 'find'>,
  { table, column }: Ref,
): Column | undefined {
  return find(lineage.graph.get(table)?.relation)?.columns.find(({ name }) => name.toLowerCase() === column);
}
