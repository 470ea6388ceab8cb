import { isUnitTest } from '../../../pipelines/graph.js';
import { isSame } from '../../../proof/diff/diff.js';
import { unlessSqlError } from '../../../sandbox/warehouse.js';
import { type FailureContext, type Input, oncePerContext } from '../../playbooks/playbook.js';
import { findDuplicateRows } from './duplicate-rows.js';
import { passesOn } from './explains.js';
import type { FaultFinder, HistoryFault } from './history-fault.js';
import { findHistoryTables, loadIncrementalTable } from './incremental-table.js';
import { findMissingRows, findNullWatermark } from './missing-rows.js';
import { findMissedChanges, findOverlappingVersions, loadSnapshot } from './snapshot.js';
import { findDeletedRows, findOutdatedRows, findUnfilledColumn } from './stale-rows.js';

/** Those that correct less come first, so that the narrowest explanation wins. */
const INCREMENTAL_FAULTS = [
  findNullWatermark,
  findDuplicateRows,
  findMissingRows,
  findUnfilledColumn,
  findOutdatedRows,
  findDeletedRows,
];
const SNAPSHOT_FAULTS = [findOverlappingVersions, findMissedChanges];

/** The first fault in a table with history that explains the failure: with only it corrected, the failed node passes. */
export const findHistoryFault = oncePerContext(search);

async function search(context: FailureContext): Promise<HistoryFault | undefined> {
  if (isUnitTest(context.fault.node)) return undefined;
  for (const input of findHistoryTables(context)) {
    const fault = await unlessSqlError(examine(context, input));
    if (fault) return fault;
  }
  return undefined;
}

async function examine(context: FailureContext, input: Input): Promise<HistoryFault | undefined> {
  const { node } = input;
  const isSnapshot = node.materialization === 'snapshot';
  if (node.id === context.fault.node?.id) {
    // A merge fails when it matches a row twice.
    const snapshot = isSnapshot && context.error.is('duplicate_rows') && (await loadSnapshot(context, input));
    return snapshot ? findOverlappingVersions(context, snapshot) : undefined;
  }
  // A table that did not run is only out of date. Any other fault leaves the failure when the table is read as it is.
  if (context.build.results.get(node.id)?.status !== 'pass' && !isSnapshot) return undefined;
  if (await passesOn(context, node, context.workspace.warehouse.sqlName('sandbox', input.table)))
    return undefined;

  async function findFirst<Subject>(finders: FaultFinder<Subject>[], subject: Subject) {
    for (const find of finders) {
      const fault = await unlessSqlError(find(context, subject));
      if (fault && (await passesOn(context, node, fault.corrected))) return fault;
    }
    return undefined;
  }
  if (isSnapshot) {
    const snapshot = await loadSnapshot(context, input);
    const hasRun = context.build.results.get(node.id)?.status === 'pass';
    return snapshot && findFirst(hasRun ? SNAPSHOT_FAULTS : [findOverlappingVersions], snapshot);
  }
  const table = await loadIncrementalTable(context, input);
  return table && !isSame(table.difference) ? findFirst(INCREMENTAL_FAULTS, table) : undefined;
}
