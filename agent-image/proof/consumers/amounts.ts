// Which columns of a table differ, and by how much, for a consumer's reason.
import type { TableChange } from '../../../lib/contracts/proof.js';
import { describeTotal } from '../../../lib/summary/data.js';
import { count, number } from '../../../lib/util/text.js';
import { sameName } from '../../sql/names.js';
import type { Effect } from '../evidence.js';

const MAX_CLAUSES = 4;

type IsRead = (column: string) => boolean;

/** A clause, or nothing when no difference was measured in what the consumer reads. */
export function describeAmounts(
  { change, columns, altersRows }: Effect,
  isRead: IsRead = () => true,
): string {
  const { rows, shared, totals = [], baseline } = change;
  const isRelevant = (column: string) =>
    isRead(column) && (altersRows || columns.includes(column.toLowerCase()));
  const changed = (shared?.changed ?? []).filter(({ column }) => isRelevant(column));
  const values = changed.map(({ column, rows: amount, nulled }) => {
    const total = totals.find((each) => each.column === column);
    const notes = [nulled > 0 && `${number(nulled)} now NULL`, total && `total ${describeTotal(total)}`];
    const detail = notes.filter(Boolean).join(', ');
    return `${column} differs in ${number(amount)} of ${count(shared?.rows ?? 0, 'row')}${detail && ` (${detail})`}`;
  });
  const moves = (['added', 'removed'] as const).flatMap((what) =>
    altersRows && rows?.[what] ? `${count(rows[what], 'row is', 'rows are')} ${what}` : [],
  );
  const sums = totals
    .filter(
      ({ column }) => moves.length > 0 && isRead(column) && !changed.some((each) => each.column === column),
    )
    .map((total) => `${total.column} totals ${describeTotal(total)}`);
  if (moves.length + values.length === 0) return '';
  const text = joinClauses([...moves, ...values, ...sums, ...listSchemaChanges(change, isRead)]);
  return baseline === 'production' ? `${text}, against production's older data` : text;
}

export function describeSchemaChanges(change: TableChange, isRead: IsRead = () => true): string {
  return joinClauses(listSchemaChanges(change, isRead));
}

/** Why `describeAmounts` has nothing to say of a table that the change can alter. */
export function describeNoAmount({ rows, unstable = [] }: TableChange, columns: string[]): string {
  const isUnstable = unstable.some((name) => columns.some((column) => sameName(name, column)));
  return rows && !isUnstable ? 'No value differs in the rows that were compared.' : NOT_MEASURED;
}

export const NOT_MEASURED = 'By how much was not measured.';

function listSchemaChanges(change: TableChange, isRead: IsRead): string[] {
  return [
    ...change.removed_columns.filter(isRead).map((name) => `${name} is removed`),
    ...change.retyped_columns.flatMap(({ name, from, to }) =>
      isRead(name) ? `${name} changes from ${from} to ${to}` : [],
    ),
    ...change.added_columns.filter(isRead).map((name) => `${name} is added`),
  ];
}

function joinClauses(clauses: string[]): string {
  const more = clauses.length - MAX_CLAUSES;
  return [...clauses.slice(0, MAX_CLAUSES), ...(more > 0 ? [count(more, 'more difference')] : [])].join('; ');
}
