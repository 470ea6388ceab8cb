import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { queryDataset, diff } from '../dist/agent-image/proof/diff/diff.js';
import { DuckdbSession } from '../dist/agent-image/warehouses/duckdb/session.js';
import { duckdbDialect } from '../dist/agent-image/warehouses/duckdb/dialect.js';
import { atMost, medians } from './measure.mjs';
import { reladiff } from './reladiff.mjs';

const FILE = join(process.cwd(), 'tables.duckdb');

/** Ten columns. One row in a hundred has another amount. */
const tables = (rows) => `
  create table before as select
    n as id, (hash(n) % 100000)::int as customer_id, (hash(n, 1) % 5000)::int as product_id,
    date '2024-01-01' + (n % 730)::int as day, timestamp '2024-01-01' + to_seconds(n) as created_at,
    ['new', 'paid', 'sent', 'back'][1 + n % 4] as status, 'note ' || hash(n, 2) % 1000000 as note,
    (hash(n, 3) % 100000 / 100)::decimal(12, 2) as amount, hash(n, 4) % 1000 / 7 as weight, n % 3 = 0 as is_gift
  from range(${rows}) as t (n);
  create table after as select * replace ((amount + (id % 100 = 0)::int)::decimal(12, 2) as amount) from before;
  create table shuffled as from after order by hash(id);
  checkpoint`;

async function timeDiffs(rows) {
  rmSync(FILE, { force: true });
  const session = await DuckdbSession.open(FILE, new AbortController().signal);
  await session.run(tables(rows));
  // The same setting as the proof's connection.
  await session.run("set disabled_optimizers = 'common_subexpressions'");
  const warehouse = { dialect: duckdbDialect, query: (sql) => session.query(sql) };
  const [before, after, shuffled] = [
    await queryDataset(warehouse, 'from before'),
    await queryDataset(warehouse, 'from after'),
    await queryDataset(warehouse, 'from shuffled'),
  ];
  const hash = `hash(${before.columns.map(({ name }) => name).join(', ')})`;
  const against = (other) => [
    async () => assert.equal((await diff(warehouse, before, other, [['id']])).changed, rows / 100),
    () =>
      session.query(
        `select (select bit_xor(${hash}) from before), (select bit_xor(${hash}) from ${other.from})`,
      ),
  ];
  const times = await medians(5, ...against(after), ...against(shuffled));
  session.close();
  return { times, columns: before.columns.map(({ name }) => name) };
}

const small = await timeDiffs(1e6);
const { times, columns } = await timeDiffs(1e7);
atMost(4, 'diff of 10M rows, to hashing both tables', times[0], times[1]);
atMost(4, 'the same with one side shuffled', times[2], times[3]);
atMost(1.5, 'the same, to ten diffs of 1M rows', times[0], 10 * small.times[0]);
atMost(1 / 3, 'the same, to reladiff', times[0], await reladiff(`duckdb://${FILE}`, columns));
