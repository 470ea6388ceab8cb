import { join } from 'node:path';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { datasetOf, diff } from '../../../agent-image/proof/diff/diff.js';
import { segmentOf, totalsOf } from '../../../agent-image/proof/diff/summary.js';
import { DuckdbWarehouse } from '../../../agent-image/warehouse/duckdb/duckdb-warehouse.js';
import { tempDir } from '../../support/repo.js';

let warehouse: DuckdbWarehouse;
beforeAll(async () => {
  const places = { folder: join(tempDir(), 'copies'), checkout: tempDir() };
  warehouse = await DuckdbWarehouse.copy(
    { main: { name: 'db' }, attached: [], settings: [] },
    places,
    new AbortController().signal,
  );
});
afterAll(() => warehouse.close());

async function compare(before: string, after: string, keys: string[][] = [['k']]) {
  const found = await diff(
    warehouse,
    await datasetOf(warehouse, before),
    await datasetOf(warehouse, after),
    keys,
  );
  if (!found) throw new Error('No column is shared.');
  return found;
}

type Row = (number | null)[];
const cell = fc.option(fc.nat(3), { freq: 4 });
const rows = fc.array(fc.tuple(cell, cell, cell), { maxLength: 7 });
const sqlOf = (list: Row[], type: string, columns = 'k, x, y') =>
  `select ${columns} from (select k::int k, x::${type} x, y::${type} y from (values (0, 0, 0, false)${list.map((row) => `, (${row.map(String).join()}, true)`).join('')}) t (k, x, y, kept) where kept)`;

/** Cancels equal rows one for one, then matches what is left by key. */
function naive(before: Row[], after: Row[]) {
  const come = [...after];
  const gone = before.filter((row) => {
    const at = come.findIndex((other) => String(other) === String(row));
    return at < 0 || !come.splice(at, 1);
  });
  const changed = gone.filter(([key]) => {
    const at = come.findIndex(([other]) => other === key);
    return at >= 0 && come.splice(at, 1);
  }).length;
  const surplus = (list: Row[]) => list.length - new Set(list.map(([key]) => key)).size;
  return {
    added: come.length,
    removed: gone.length - changed,
    changed,
    duplicates: { before: surplus(before), after: surplus(after) },
  };
}

it('agrees with a naive diff, through NULL and duplicate keys, empty tables, new types and a new order', async () => {
  const types = fc.constantFrom('int', 'decimal(38, 10)', 'double', 'hugeint');
  const property = fc.asyncProperty(
    rows,
    rows,
    types,
    types,
    fc.boolean(),
    async (a, b, typeA, typeB, isUnique) => {
      const [before = [], after = []] = [a, b].map((list) =>
        isUnique ? [...new Map(list.map((row) => [row[0], row])).values()] : list,
      );
      const found = await compare(sqlOf(before, typeA), sqlOf(after, typeB, 'y as "Y", k, x'));
      expect(found).toMatchObject({
        ...naive(before, after),
        rowsBefore: before.length,
        rowsAfter: after.length,
      });
      if (!isUnique) return;
      const matches = before.flatMap((row) =>
        after.filter(([key]) => key === row[0]).map((other) => [row[1], other[1]]),
      );
      const differing = matches.filter(([was, now]) => was !== now);
      const expected = {
        column: 'x',
        rows: differing.length,
        nulled: differing.filter(([, now]) => now === null).length,
      };
      expect(found.columns.find(({ column }) => column === 'x')).toEqual(
        differing.length > 0 ? expected : undefined,
      );
    },
  );
  await fc.assert(property, { seed: 21, numRuns: 150 });
});

it.each([
  ['0.1::double + 0.2', '0.3::double', 0],
  ['0.1::double + 0.2 - 0.3', '0::double', 0],
  ['1000000.00::double', '1000000.01::double', 1],
  ["'nan'::double", "'-nan'::double", 0],
  ["'nan'::double", '1::double', 1],
  ["'inf'::double", '1e300::double', 1],
  ['-0.0::double', '0.0::double', 0],
  ['100::decimal(38, 0)', '100::decimal(38, 30)', 0],
  [`${'9'.repeat(38)}::decimal(38, 0)`, `${'9'.repeat(37)}8::hugeint`, 1],
  ["{'a': [1, null]}", "{'a': [1, null]}", 0],
  ["{'a': [1, null]}", "{'a': [1, 2]}", 1],
  ["''", 'null::varchar', 1],
  ["'007'", '7', 1],
])('%s against %s differs in %i rows', async (before, after, changed) => {
  expect((await compare(`select 1 k, ${before} v`, `select 1 k, ${after} v`)).changed).toBe(changed);
});

it.each([
  ['salesorderid', ['salesorderid']],
  ['prepaid', []],
])('takes %s for the key of rows that were doubled: %j', async (name, key) => {
  const found = await compare(
    `select range % 3 ${name} from range(6)`,
    `select range ${name} from range(3)`,
    [],
  );
  expect(found.pairing.key).toEqual(key);
});

it('compares as multisets when nothing is a key', async () => {
  const found = await compare('select unnest([1.5, 1.5, 2.5]) v', 'select unnest([1.5, 2.5, 2.5]) v', []);
  expect(found).toMatchObject({ added: 1, removed: 1, changed: 0, pairing: { key: [] } });
});

it('reports a total that moves from 0, and one too large for its type', async () => {
  const big = `${'9'.repeat(38)}::decimal(38, 0)`;
  const found = await compare(
    `select range k, 0 net, ${big} big from range(3)`,
    `select range k, range net, ${big} big from range(4)`,
  );
  expect(await totalsOf(warehouse, found)).toEqual([
    { column: 'net', before: '0', after: '6' },
    { column: 'big', before: '3e+38', after: '4e+38' },
  ]);
});

it('names the segment of a change, unless its column may not be shown', async () => {
  const sales = (price: string) =>
    `select range k, ['EU', 'US', 'APAC'][range % 3 + 1] region, 'EUR' currency, ${price} price from range(300)`;
  const found = await compare(sales('10'), sales('if(range % 3 = 2, 9, 10)'));
  expect(await segmentOf(warehouse, found, () => true)).toEqual({
    column: 'region',
    value: 'APAC',
    rows: 100,
    of: 100,
  });
  expect(await segmentOf(warehouse, found, (column) => column !== 'region')).toBeUndefined();
});
