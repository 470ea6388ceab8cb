import { queryDataset } from '../../../proof/diff/diff.js';
import { pairColumns } from '../../../proof/diff/pairing.js';
import { unlessSqlError } from '../../../sandbox/warehouse.js';
import type { FailureContext, Input } from '../../playbooks/playbook.js';
import { formatColumns } from './history-fault.js';

/** How an incremental table's columns differ from those that its code selects, if they do. */
export async function describeChangedColumns(
  context: FailureContext,
  { node, table }: Input,
): Promise<string | undefined> {
  const sql = (await context.lineage()).graph.get(node.id)?.sql;
  const scratch = sql && (await unlessSqlError(queryDataset(context.workspace.warehouse, sql)));
  if (!scratch) return undefined;
  const pairs = pairColumns(table.columns, scratch.columns);
  const [added = [], dropped = []] = [scratch.columns, table.columns].map((columns) =>
    columns
      .filter((column) => !pairs.some(({ before, after }) => column === before || column === after))
      .map(({ name }) => name),
  );
  const retyped = pairs.filter(({ before, after }) => before.type !== after.type).map(({ name }) => name);
  const subject = `The incremental table ${node.name}`;
  if (added.length > 0)
    return `${subject} is missing ${formatColumns(added)}, which its code now selects. An incremental run does not add columns.`;
  if (dropped.length > 0)
    return `${subject} still has ${formatColumns(dropped)}, which its code no longer selects.`;
  return retyped.length > 0 && context.fault.node?.id === node.id
    ? `${subject} has an old type for ${formatColumns(retyped)}.`
    : undefined;
}
