// Runs an incremental model again, as the nights after the next would.
import type { Node } from '../../pipelines/graph.js';
import { listFaults } from '../../pipelines/pipeline.js';
import { isNumber, isTime } from '../../sandbox/dialect.js';
import { countTableRows, preserveSandbox, tableDataset } from '../../sandbox/table-set.js';
import { catchSqlError, type Table, unlessSqlError } from '../../sandbox/warehouse.js';
import type { Workspace } from '../../workspace.js';
import type { ProofContext } from '../context.js';
import { diff } from '../diff/diff.js';
import { isIdName } from '../diff/keys.js';
import type { Rehearsal } from './decide.js';

interface Plan {
  table: Table;
  /** The words that only the incremental run's SQL has. They name the columns that its filter reads. */
  filterWords: string[];
  /** Columns that differ at every run. */
  volatile: string[];
}

export function rehearse(
  { pipeline }: Workspace,
  { warehouse, candidate }: ProofContext,
  node: Node,
  { table, filterWords, volatile }: Plan,
): Promise<Rehearsal> {
  const { quote, parseType, parseError, qualify } = warehouse.dialect;
  const run = async () => {
    const [fault] = listFaults(await pipeline.build(candidate.revision, { only: [node] }));
    return fault && parseError(fault.error).summary;
  };
  const countRows = async () => (await countTableRows(warehouse, 'sandbox', table)) ?? 0;

  return preserveSandbox(warehouse, async () => {
    const error = await run();
    if (error) return { error, unsettled: 0 };
    const [first, second] = [
      tableDataset(warehouse, 'candidate', table),
      tableDataset(warehouse, 'sandbox', table),
    ];
    const found = await unlessSqlError(diff(warehouse, first, second, node.keys, volatile));
    const unsettled = found ? found.added + found.removed + found.changed : 0;
    if (unsettled > 0) return { unsettled };

    const ordered = table.columns.filter(
      ({ name, type }) => isTime(parseType(type)) || isNumber(parseType(type)) || isIdName(name),
    );
    const filtered = ordered.filter(({ name }) => filterWords.includes(name.toLowerCase()));
    const watermarks = filtered.length > 0 ? filtered : ordered.filter(({ type }) => isTime(parseType(type)));
    const newest = (watermarks.length > 0 ? watermarks : ordered.slice(0, 1)).map(
      ({ name }) => `${quote(name)} = (select max(${quote(name)}) from ${qualify(table)})`,
    );
    const whole = await countRows();
    if (newest.length > 0)
      await catchSqlError(warehouse.run(`delete from ${qualify(table)} where ${newest.join(' or ')}`));
    const left = await countRows();
    if (left === whole) return { unsettled };
    return {
      unsettled,
      error: await run(),
      reload: { deleted: whole - left, restored: (await countRows()) - left },
    };
  });
}
