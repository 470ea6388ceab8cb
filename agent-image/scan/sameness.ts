import { isAtLeast, type TableChange } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import type { ProofResult } from '../proof/prove.js';
import { findTable, type Warehouse } from '../sandbox/warehouse.js';

/** Why a rewrite is not proven to leave every output as it is. It goes by the measurements, since a policy can be lax. */
export async function objectionsTo(
  { proof, facts = [] }: ProofResult,
  warehouse: Warehouse,
): Promise<string[]> {
  const serious = proof.findings.filter(({ verdict }) => isAtLeast(verdict, 'needs_human'));
  if (proof.verdict === 'block') return serious.map(({ message }) => message);
  const doubts = facts.filter(({ condition }) => !/^(unstable_columns|unseen_inputs)$/.test(condition));
  const objections = [...serious, ...doubts].map(({ message }) => message);
  if (objections.length > 0) return [...new Set(objections)];

  const [first] = proof.tables;
  if (!first) return ['It changes no model.'];
  if (first.rows_after === 0) return [`${first.name} is empty, so a comparison proves nothing.`];
  return [...proof.tables.flatMap((table) => differenceIn(table) ?? []), ...(await reordered(warehouse))];
}

function differenceIn({ name, baseline, rows, ...columns }: TableChange): string | undefined {
  if (baseline !== 'base' || !rows) return `${name} could not be compared on the same inputs.`;
  const differing = rows.added + rows.removed + rows.changed;
  if (differing > 0) return `${name} differs in ${count(differing, 'row')}.`;
  const { added_columns, removed_columns, retyped_columns } = columns;
  const reshaped = [...added_columns, ...removed_columns, ...retyped_columns.map((column) => column.name)];
  return reshaped.length > 0
    ? `${name} differs in the columns ${reshaped.join(', ')}, or their types.`
    : undefined;
}

/** The diff matches columns by name. A reader may go by position. */
async function reordered(warehouse: Warehouse): Promise<string[]> {
  const before = await warehouse.tables('base');
  return (await warehouse.tables('sandbox')).flatMap((table) => {
    const old = findTable(before, table);
    const isMoved = old?.columns.some(({ name }, at) => name !== table.columns[at]?.name);
    return isMoved ? [`${table.name} has its columns in another order.`] : [];
  });
}
