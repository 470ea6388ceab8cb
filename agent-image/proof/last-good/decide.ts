// Decides whether a table has its last good values back, from counts alone.
import { count, number } from '../../../lib/util/text.js';
import type { Condition } from '../evidence.js';
import { CHURN, FEW_UPDATES } from '../thresholds.js';

/** How many rows may differ: none, the usual churn of one column, or that of a whole table. */
export type Tolerance = 'none' | 'column' | 'table';

export interface ColumnCounts {
  name: string;
  /** It is a total, and nothing shows which of its rows the new data entered. */
  mayHoldNewRows?: boolean;
  /** Among the otherwise unchanged rows: it keeps its value, gets another, gets one for a NULL, or becomes NULL. */
  agreed: number;
  altered: number;
  filled: number;
  nulled: number;
  /** Rows in which it gets another value, and another column changes too. New rows explain that in a total. */
  alteredWithOthers?: number;
  /** NULLs in the last good table, and in the rows loaded since. */
  oldNulls: number;
  newNulls: number;
}

export interface TableCounts {
  name: string;
  key: string[];
  /** The failed run overwrote the table, so its last good rows come from Time Travel. */
  isTimeTravel?: boolean;
  rowsBefore: number;
  removed: number;
  /** Gained rows that sort among the old ones, so they were not newly loaded. */
  addedOldRows: number;
  /** Rows in which no column differs that the change cannot reach. */
  unchangedRows: number;
  /** Without those that differ at every run. */
  columns: ColumnCounts[];
}

export interface LastGoodResult {
  /** They match, they differ, or that cannot be told. */
  condition: 'confirmed_repair' | 'changed_values' | 'unchecked_values';
  /** A sentence with the numbers. */
  detail: string;
  /** The column that it is about. */
  column?: string;
  /** The column held NULLs before. */
  hadNulls?: boolean;
  /** For a match: the rows that differ all the same, and are taken for updates. */
  tolerated?: number;
}

/** For a change that a match on the old rows cannot confirm. */
export function withoutConfirmation(condition: LastGoodResult['condition']): Condition {
  return condition === 'confirmed_repair' ? 'unchecked_values' : condition;
}

interface Question {
  /** In lower case: the columns that the change reaches. */
  columns: string[];
  /** It can also add or remove rows. */
  selectsRows: boolean;
  tolerance: Tolerance;
}

/** A result for each column that is evidence either way. Unless the tolerance is `none`, a load may fill in NULLs. */
export function decideLastGood(table: TableCounts, question: Question): LastGoodResult[] {
  const { name, rowsBefore, removed, addedOldRows, unchangedRows } = table;
  const { columns, selectsRows, tolerance } = question;
  const shared = rowsBefore - removed;
  const seen = Math.min(CHURN.most, Math.max(CHURN.least, 1 - unchangedRows / Math.max(1, shared)));
  const churn = Math.max(seen, Math.min(FEW_UPDATES.share, FEW_UPDATES.rows / rowsBefore));
  const differs = (detail: string, column?: string): LastGoodResult[] => [
    { condition: 'changed_values', detail, column },
  ];
  const isReached = (column: string) => columns.includes(column.toLowerCase());
  const toleratedRows = tolerance === 'none' && selectsRows ? 0 : churn * rowsBefore;
  if ((selectsRows || table.key.some(isReached)) && removed > toleratedRows)
    return differs(`${name} is missing ${number(removed)} of production's ${count(rowsBefore, 'row')}.`);
  if (selectsRows && addedOldRows > toleratedRows)
    return differs(`${name} gains ${count(addedOldRows, 'old row')} that production left out.`);

  const checked = table.columns.filter((column) => isReached(column.name));
  if (checked.length === 0 && selectsRows) {
    const detail = `${name} keeps ${number(shared)} of production's ${count(rowsBefore, 'row')}, and gains only new ones.`;
    return [{ condition: 'confirmed_repair', detail }];
  }

  const allowed = { none: 0, column: churn, table: CHURN.wholeTable }[tolerance] * unchangedRows;
  return checked.flatMap(
    ({ name: column, agreed, nulled, oldNulls, newNulls, ...rest }): LastGoodResult[] => {
      const subject = `${name}.${column}`;
      const among = count(unchangedRows, rest.mayHoldNewRows ? 'row' : 'otherwise unchanged row');
      const caveat = rest.mayHoldNewRows ? ' It is a total, which newly loaded rows can change too.' : '';
      const altered = rest.altered + (tolerance === 'none' ? rest.filled : 0);
      if (nulled > 0) return differs(`${subject} becomes NULL in ${number(nulled)} of ${among}.`, column);
      if (altered > allowed)
        return differs(
          `${subject} differs from its last good value in ${number(altered)} of ${among}.${caveat}`,
          column,
        );
      if (oldNulls === 0 && newNulls > 0)
        return differs(`${subject} was never NULL, but is NULL in ${count(newNulls, 'new row')}.`);
      const { alteredWithOthers: hidden = 0 } = rest;
      if (hidden > Math.max(FEW_UPDATES.rows, CHURN.wholeTable * shared)) {
        const doubt = `${subject} differs in ${number(hidden)} of ${count(shared, 'row')} where other columns changed too. That is more than a load usually updates.`;
        return [{ condition: 'unchecked_values', detail: doubt, column }];
      }
      const detail = `${subject} keeps its last good value${table.isTimeTravel ? ', read by Time Travel,' : ''} in ${number(unchangedRows - altered)} of ${among}.`;
      return agreed > 0
        ? [{ condition: 'confirmed_repair', detail, column, hadNulls: oldNulls > 0, tolerated: altered }]
        : [];
    },
  );
}
