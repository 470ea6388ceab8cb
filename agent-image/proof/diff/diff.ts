import { quoted, sameName } from '../../sql/names.js';
import { countsOf, type Warehouse } from '../../warehouse/warehouse.js';
import { keyOf } from './keys.js';
import { type Dataset, type Pair, pairedRows, type Pairing, pairsOf } from './pairing.js';

export interface ColumnDiff {
  column: string;
  /** Among the rows that both sides hold: how many differ, and how many of those became NULL. */
  rows: number;
  nulled: number;
}

export interface Diff {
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
  isKeyDeclared: boolean;
}

export function isSame({ added, removed, changed }: Diff): boolean {
  return added + removed + changed === 0;
}

/** Compares the columns that both sides have, except `ignored`. `undefined` when there are none. */
export async function diff(
  warehouse: Warehouse,
  before: Dataset,
  after: Dataset,
  declared: string[][] = [],
  ignored: string[] = [],
): Promise<Diff | undefined> {
  const pairs = pairsOf(before.columns, after.columns).filter(
    ({ name }) => !ignored.some((other) => sameName(other, name)),
  );
  if (pairs.length === 0) return undefined;
  const spelled = declared.map((key) =>
    key.map((part) => pairs.find(({ name }) => sameName(name, part))?.name ?? ''),
  );
  const declaredKey = spelled.find((key) => !key.includes(''));
  const columns = pairs.map((pair) => pair.before);
  const key =
    declaredKey ??
    (await keyOf(warehouse, before.from, columns, [])) ??
    (await idAfter(warehouse, after, pairs)) ??
    [];

  const grouped = pairs.filter(({ name }) => key.length === 0 || key.includes(name));
  const sizeOf = ({ from }: Dataset, side: 'before' | 'after') =>
    countsOf(
      warehouse,
      `select coalesce(sum(copies), 0), coalesce(sum(copies - 1), 0) from (select count(*) as copies from ${from} as dataset group by ${grouped.map((pair) => quoted(pair[side].name)).join(', ')})`,
    );
  const [rowsBefore = 0, duplicatesBefore = 0] = await sizeOf(before, 'before');
  const [rowsAfter = 0, duplicatesAfter = 0] = await sizeOf(after, 'after');
  const pairing = {
    dialect: warehouse.dialect,
    before,
    after,
    pairs,
    key,
    isUnique: key.length > 0 && duplicatesBefore + duplicatesAfter === 0,
  };

  const conditions = [
    'not in_a',
    'not in_b',
    `in_a and in_b and (${pairs.map((_, at) => `d${at}`).join(' or ')})`,
    ...pairs.flatMap((_, at) => [`in_a and in_b and d${at}`, `in_a and in_b and d${at} and b${at} is null`]),
  ];
  const [added = 0, removed = 0, changed = 0, ...counts] = await countsOf(
    warehouse,
    `select ${conditions.map(countOf).join(', ')} from ${pairedRows(pairing)}`,
  );
  const all = pairs.map(({ name }, at) => ({
    column: name,
    rows: counts[2 * at] ?? 0,
    nulled: counts[2 * at + 1] ?? 0,
  }));
  return {
    pairing,
    rowsBefore,
    rowsAfter,
    added,
    removed,
    changed,
    columns: all.filter(({ rows }) => rows > 0),
    duplicates: { before: duplicatesBefore, after: duplicatesAfter },
    isKeyDeclared: declaredKey !== undefined,
  };
}

/** An id that is unique only after the change, spelt as it was before. */
async function idAfter(
  warehouse: Warehouse,
  { from }: Dataset,
  pairs: Pair[],
): Promise<string[] | undefined> {
  const columns = pairs.map(({ before, after }) => ({ name: after.name, type: before.type }));
  const key = await keyOf(warehouse, from, columns, [], { idsOnly: true });
  return key?.flatMap((part) => pairs.find(({ after }) => after.name === part)?.name ?? []);
}

export function countOf(condition: string): string {
  return `count(case when ${condition} then 1 end)`;
}

/** A query as a dataset. It throws if the query does not bind. */
export async function datasetOf(warehouse: Warehouse, sql: string): Promise<Dataset> {
  const from = `(\n${sql}\n)`;
  return { from, columns: (await warehouse.query(`select * from ${from} as dataset limit 0`)).columns };
}
