// NULL stands in for a column that is gone. Some warehouses need it to have the type that the query expects.
import { findQueryError, type Warehouse } from './warehouse.js';

const MAX_QUERIES = 200;

interface Attempt {
  /** SQL for each NULL. */
  nulls: string[];
  /** Empty if the query is valid. */
  error: string;
}

/** Changes the type of one NULL at a time, and goes on from each change that moves the error to a new place. */
export async function findTypedNulls(
  warehouse: Warehouse,
  nulls: string[],
  write: (nulls: string[]) => string,
): Promise<Attempt> {
  const { nullTypes = [], parseError } = warehouse.dialect;
  // A literal is checked against the type too, as in `x = 'a'`.
  const isMistyped = ({ error }: Attempt) => parseError(error).is('type_mismatch', 'bad_value');
  const attempt = async (each: string[]) => ({
    nulls: each,
    error: await findQueryError(warehouse, write(each)),
  });
  const first = await attempt(nulls);
  if (!isMistyped(first)) return first;
  const byPlace = new Map([[parseError(first.error).position, first]]);
  let queries = 0;
  for (const known of byPlace.values()) {
    for (const at of [...nulls.keys()].toReversed()) {
      for (const type of nullTypes) {
        if (++queries > MAX_QUERIES) return first;
        const next = await attempt(known.nulls.with(at, `cast(null as ${type})`));
        if (!isMistyped(next)) return next;
        const { position } = parseError(next.error);
        if (!byPlace.has(position)) byPlace.set(position, next);
      }
    }
  }
  return first;
}
