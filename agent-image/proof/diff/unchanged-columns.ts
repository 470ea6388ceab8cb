import { ROWS } from '../../lineage/lineage.js';
import { unlessSqlError, type Warehouse } from '../../sandbox/warehouse.js';
import { diff, type Diff } from './diff.js';
import { findUniqueKey } from './keys.js';
import { type Pairing, projection } from './pairing.js';

/**
 * With no key, or a key that changes, a changed row counts as one lost and one gained. This pairs such rows on the
 * columns that the change leaves alone. `reached` has the columns that it can alter, in lower case.
 */
export async function pairOnUnchangedColumns(
  warehouse: Warehouse,
  found: Diff,
  reached: ReadonlyMap<string, unknown> | undefined,
): Promise<Diff> {
  const { pairing, added, removed, duplicates } = found;
  // New duplicates are reported on the key that they break.
  if (
    !reached ||
    added === 0 ||
    removed === 0 ||
    (pairing.key.length > 0 && duplicates.after > duplicates.before)
  )
    return found;
  const { before, after, pairs } = pairing;
  const isSame = (await unlessSqlError(compareEachColumn(warehouse, pairing))) ?? [];
  const unchanged = pairs
    .filter(({ name }, at) => isSame[at] || !reached.has(name.toLowerCase()))
    .map((pair) => pair.before);
  if (unchanged.length === 0 || unchanged.length === pairs.length) return found;
  const unique = await findUniqueKey(warehouse, before.from, unchanged, []);
  // Where other rows are selected, a lost row and a gained one that share a few values are unrelated.
  const key = unique ?? (reached.has(ROWS) ? undefined : unchanged.map(({ name }) => name));
  const ignored = before.columns.filter((column) => !pairs.some((pair) => pair.before === column));
  const paired =
    key &&
    (await diff(
      warehouse,
      before,
      after,
      [key],
      ignored.map(({ name }) => name),
    ));
  return paired && paired.added + paired.removed < added + removed
    ? { ...paired, isKeyDeclared: false, duplicates: { before: 0, after: 0 } }
    : found;
}

/** For each pair, whether both sides hold the same values, in any order. */
async function compareEachColumn(warehouse: Warehouse, pairing: Pairing): Promise<boolean[]> {
  const sums = pairing.pairs.map((_, at) => `sum(${warehouse.dialect.rowHash([`c${at}`])})`).join(', ');
  const querySums = async (side: 'before' | 'after') =>
    (await warehouse.query(`select ${sums} from (${projection(pairing, side)}) as hashed`)).rows[0] ?? [];
  const [old, now] = [await querySums('before'), await querySums('after')];
  return old.map((sum, at) => sum === now[at]);
}
