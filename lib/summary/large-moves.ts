// A repair can be right on a night when the new data is wrong. These are the moves that a person should see.
import type { Proof, TableChange } from '../contracts/proof.js';
import { count, groupDigits, number } from '../util/text.js';
import { clipWords } from './word-budget.js';

/** As a share of the last good amount. Loads usually add, so a loss stands out sooner than a gain. */
const LARGE = { gain: 0.25, loss: 0.05 };
/** Fewer rows are ordinary in a table of any size. */
const MIN_ROWS = 3;
const MAX_SHOWN = 2;

interface Move {
  kind: 'total' | 'nulls' | 'rows';
  /** Negative for a loss. */
  share: number;
  text: string;
}

/** The table was compared with older data, and the change does not alter this column, or with none, the rows. */
export function isNewData({ effect, baseline }: TableChange, column = ''): boolean {
  const isOwn = !effect || effect.rows || effect.columns.includes(column.toLowerCase());
  return !isOwn && baseline === 'production';
}

/** The largest of different kinds, and how many more there are. Empty when there is none. */
export function describeLargeMoves({ tables }: Pick<Proof, 'tables'>): string {
  const size = ({ share }: Move) => (share > 0 ? share / LARGE.gain : -share / LARGE.loss);
  // Among equals, the last table is nearest to what people read.
  const moves = tables
    .toReversed()
    .flatMap(listMoves)
    .filter((move) => size(move) >= 1)
    .toSorted((a, b) => size(b) - size(a));
  const shown = moves
    .filter((move) => moves.find(({ kind }) => kind === move.kind) === move)
    .slice(0, MAX_SHOWN);
  const more = moves.length - shown.length;
  return shown.map(({ text }) => text).join('; ') + (more > 0 ? ` (${number(more)} more)` : '');
}

function listMoves(table: TableChange): Move[] {
  const { name, totals = [], shared, rows } = table;
  if (!shared || !rows) return [];
  const label = (column?: string) => clipWords(column ? `${name}.${column}` : name, 2);
  const had = shared.rows + rows.removed;
  const moves: Move[] = [];
  for (const { column, before, after } of totals.filter((each) => isNewData(table, each.column))) {
    const share = (Number(after) - Number(before)) / Math.abs(Number(before));
    const text = `${label(column)} totals ${groupDigits(before)} → ${groupDigits(after)}`;
    moves.push({ kind: 'total', share, text });
  }
  for (const { column, nulled } of shared.changed.filter((each) => isNewData(table, each.column))) {
    const text = `${label(column)} becomes NULL in ${number(nulled)} of ${count(shared.rows, 'row')}`;
    if (nulled >= MIN_ROWS) moves.push({ kind: 'nulls', share: -nulled / shared.rows, text });
  }
  if (!isNewData(table)) return moves;
  // With no key, an updated row counts as both removed and added.
  const updated = shared.key.length > 0 ? 0 : Math.min(rows.added, rows.removed);
  const [added, removed] = [rows.added - updated, rows.removed - updated];
  if (removed >= MIN_ROWS) {
    const text = `${label()} loses ${number(removed)} of ${count(had, 'row')}`;
    moves.push({ kind: 'rows', share: -removed / had, text });
  }
  if (added >= MIN_ROWS) {
    const text = `${label()} gains ${count(added, 'row')} on ${number(had)}`;
    moves.push({ kind: 'rows', share: added / had, text });
  }
  return moves;
}
