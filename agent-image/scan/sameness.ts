import { isAtLeast, type TableChange } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import type { ProofResult } from '../proof/prove.js';
import { findTable, type Warehouse } from '../sandbox/warehouse.js';

/** The reasons why a rewrite's outputs are not proven identical. It uses the facts too, since a policy can be lax. */
export async function findOutputDifferences(
  { proof, facts = [] }: ProofResult,
  warehouse: Warehouse,
): Promise<string[]> {
  const serious = proof.findings.filter(({ verdict }) => isAtLeast(verdict, 'needs_human'));
  if (proof.verdict === 'block') return serious.map(({ message }) => message);
  const relevant = facts.filter(({ condition }) => !/^(unstable_columns|unseen_inputs)$/.test(condition));
  const reasons = [...serious, ...relevant].map(({ message }) => message);
  if (reasons.length > 0) return [...new Set(reasons)];

  const [first] = proof.tables;
  if (!first) return ['It changes no model.'];
  if (first.rows_after === 0) return [`${first.name} is empty, so a comparison proves nothing.`];
  return [
    ...proof.tables.flatMap((table) => describeDifference(table) ?? []),
    ...(await findReorderedColumns(warehouse)),
  ];
}

function describeDifference({ name, baseline, rows, ...columns }: TableChange): string | undefined {
  if (baseline !== 'base' || !rows) return `${name} could not be compared on the same inputs.`;
  const differing = rows.added + rows.removed + rows.changed;
  if (differing > 0) return `${name} differs in ${count(differing, 'row')}.`;
  const { added_columns, removed_columns, retyped_columns } = columns;
  const reshaped = [...added_columns, ...removed_columns, ...retyped_columns.map((column) => column.name)];
  return reshaped.length > 0
    ? `${name} differs in the columns ${reshaped.join(', ')}, or their types.`
    : undefined;
}

/** The diff matches columns by name. A reader may use their position. */
async function findReorderedColumns(warehouse: Warehouse): Promise<string[]> {
  const before = await warehouse.tables('base');
  return (await warehouse.tables('sandbox')).flatMap((table) => {
    const old = findTable(before, table);
    const isMoved = old?.columns.some(({ name }, at) => name !== table.columns[at]?.name);
    return isMoved ? [`${table.name} has its columns in a different order.`] : [];
  });
}
