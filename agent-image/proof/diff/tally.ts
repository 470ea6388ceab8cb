import { quoted } from '../../sql/names.js';
import { countOf, countsOf, type Warehouse } from '../../warehouse/warehouse.js';
import { pairedRows, type Pairing } from './pairing.js';

interface ColumnDiff {
  column: string;
  /** Among the rows that both sides hold: how many differ, and how many of those became NULL. */
  rows: number;
  nulled: number;
}

export interface Tally {
  pairing: Pairing;
  rowsBefore: number;
  rowsAfter: number;
  added: number;
  removed: number;
  changed: number;
  /** Only those that differ. */
  columns: ColumnDiff[];
  /** Rows beyond the first for each value of the key, or with no key, of the whole row. */
  duplicates: { before: number; after: number };
}

/**
 * One join, on the assumption that the key is unique. Its own counts show whether that held, which spares
 * grouping both sides, the larger half of the work. `undefined` when it did not.
 */
export async function ifUnique(warehouse: Warehouse, pairing: Pairing): Promise<Tally | undefined> {
  const { before, after, pairs, key } = pairing;
  if (key.length === 0) return undefined;
  const [rowsBefore = 0, rowsAfter = 0] = await countsOf(
    warehouse,
    `select ${[before, after].map(({ from }) => `(select count(*) from ${from} as dataset)`).join(', ')}`,
  );
  // A key that repeats on both sides would square the rows.
  const rows = `(select * from ${pairedRows(pairing)} limit ${rowsBefore + rowsAfter + 1}) as limited`;
  const loneKey = pairs.flatMap(({ name }, at) =>
    key.includes(name) ? `case when not in_a then b${at} when not in_b then a${at} end` : [],
  );
  const conditions = ['in_a and in_b', ...conditionsOf(pairing)];
  const [loneKeys, matched = 0, ...counts] = await countsOf(
    warehouse,
    `select ${countOf('n0 = 0')}, ${conditions.map((_, at) => `coalesce(sum(n${at}), 0)`).join(', ')}
    from (select ${conditions.map((condition, at) => `${countOf(condition)} as n${at}`).join(', ')}
      from ${rows} group by in_a and in_b, ${loneKey.join(', ')}) as tallies`,
  );
  const found = differencesOf(pairing, counts);
  // A repeat among the matched rows makes more matches than the other side has rows for.
  const isUnique =
    matched + found.removed === rowsBefore &&
    matched + found.added === rowsAfter &&
    loneKeys === found.added + found.removed;
  return isUnique ? { ...found, rowsBefore, rowsAfter, duplicates: { before: 0, after: 0 } } : undefined;
}

/** For a key that repeats, or none. */
export async function withRepeats(warehouse: Warehouse, assumed: Pairing): Promise<Tally> {
  const pairing = { ...assumed, isUnique: false };
  const { pairs, key } = pairing;
  const grouped = pairs.filter(({ name }) => key.length === 0 || key.includes(name));
  const sizeOf = (side: 'before' | 'after') =>
    countsOf(
      warehouse,
      `select coalesce(sum(copies), 0), coalesce(sum(copies - 1), 0) from (select count(*) as copies from ${pairing[side].from} as dataset group by ${grouped.map((pair) => quoted(pair[side].name)).join(', ')})`,
    );
  const [rowsBefore = 0, before = 0] = await sizeOf('before');
  const [rowsAfter = 0, after = 0] = await sizeOf('after');
  const counts = await countsOf(
    warehouse,
    `select ${conditionsOf(pairing).map(countOf).join(', ')} from ${pairedRows(pairing)}`,
  );
  return { ...differencesOf(pairing, counts), rowsBefore, rowsAfter, duplicates: { before, after } };
}

/** What is counted among the paired rows, in the order that `differencesOf` reads. */
function conditionsOf({ pairs }: Pairing): string[] {
  return [
    'not in_a',
    'not in_b',
    `in_a and in_b and (${pairs.map((_, at) => `d${at}`).join(' or ')})`,
    ...pairs.flatMap((_, at) => [`in_a and in_b and d${at}`, `in_a and in_b and d${at} and b${at} is null`]),
  ];
}

function differencesOf(pairing: Pairing, [added = 0, removed = 0, changed = 0, ...counts]: number[]) {
  const all = pairing.pairs.map(({ name }, at) => ({
    column: name,
    rows: counts[2 * at] ?? 0,
    nulled: counts[2 * at + 1] ?? 0,
  }));
  return { pairing, added, removed, changed, columns: all.filter(({ rows }) => rows > 0) };
}
