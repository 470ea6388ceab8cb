import type { Dataset } from '../../sandbox/table-set.js';
import type { Warehouse } from '../../sandbox/warehouse.js';
import { sameName } from '../../sql/names.js';
import { keyOf } from './keys.js';
import { type Pair, pairsOf } from './pairing.js';
import { tallyIfUnique, type Tally, tallyWithDuplicates } from './tally.js';

export interface Diff extends Tally {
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
  const resolved = declared.map((key) =>
    key.map((part) => pairs.find(({ name }) => sameName(name, part))?.name ?? ''),
  );
  const declaredKey = resolved.find((key) => !key.includes(''));
  const columns = pairs.map((pair) => pair.before);
  const key =
    declaredKey ??
    (await keyOf(warehouse, before.from, columns, [])) ??
    (await findIdAfter(warehouse, after, pairs)) ??
    [];

  const pairing = { dialect: warehouse.dialect, before, after, pairs, key, isUnique: true };
  const found = (await tallyIfUnique(warehouse, pairing)) ?? (await tallyWithDuplicates(warehouse, pairing));
  return { ...found, isKeyDeclared: declaredKey !== undefined };
}

/** An id that is unique only after the change, under its old name. */
async function findIdAfter(
  warehouse: Warehouse,
  { from }: Dataset,
  pairs: Pair[],
): Promise<string[] | undefined> {
  const columns = pairs.map(({ before, after }) => ({ name: after.name, type: before.type }));
  const key = await keyOf(warehouse, from, columns, [], { idsOnly: true });
  return key?.flatMap((part) => pairs.find(({ after }) => after.name === part)?.name ?? []);
}

/** A query as a dataset. It throws if the query does not bind. */
export async function datasetOf(warehouse: Warehouse, sql: string): Promise<Dataset> {
  const from = `(\n${sql}\n)`;
  return { from, columns: (await warehouse.query(`select * from ${from} as dataset limit 0`)).columns };
}
