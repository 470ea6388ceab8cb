import type { TableChange } from '../../lib/proof.js';
import type { Node } from '../pipelines/graph.js';
import { quoted, type Relation, sameName } from '../sql/names.js';
import { type Column, countsOf, type Table, unlessRefused, type Warehouse } from '../warehouse/warehouse.js';
import { keyOf } from './diff/keys.js';

/** Production's table against the sandbox's rebuild of it. */
export async function compareTable(
  warehouse: Warehouse,
  node: Node,
  relation: Relation,
  before?: Table,
  after?: Table,
): Promise<TableChange> {
  const [old, rebuilt] = [warehouse.nameOf('production', relation), warehouse.nameOf('sandbox', relation)];
  const rowsOf = async (table: string) =>
    (await unlessRefused(countsOf(warehouse, `select count(*) from ${table}`)))?.[0] ?? null;
  const [oldColumns, newColumns] = [before?.columns ?? [], after?.columns ?? []];
  const match = (columns: Column[], { name }: Column) =>
    columns.find((column) => sameName(column.name, name));
  const pairs = oldColumns.flatMap((column) => {
    const to = match(newColumns, column)?.type;
    return to ? [{ name: column.name, from: column.type, to }] : [];
  });
  const change: TableChange = {
    name: node.name,
    materialization: node.materialization ?? 'table',
    rows_before: await rowsOf(old),
    rows_after: await rowsOf(rebuilt),
    added_columns: before
      ? newColumns.filter((column) => !match(oldColumns, column)).map(({ name }) => name)
      : [],
    removed_columns: oldColumns.filter((column) => !match(newColumns, column)).map(({ name }) => name),
    retyped_columns: pairs.filter(({ from, to }) => from !== to),
  };
  // A view keeps no values from before the failure.
  if (!before || before.isView || change.rows_after === null) return change;
  const key = await keyOf(
    warehouse,
    old,
    oldColumns.filter((column) => match(newColumns, column)),
    node.keys,
  );
  if (!key) return change;

  const sides = ({ name, from, to }: (typeof pairs)[number]) =>
    ['a', 'b'].map((side) =>
      from === to ? `${side}.${quoted(name)}` : `cast(${side}.${quoted(name)} as varchar)`,
    );
  const joined = pairs
    .filter(({ name }) => key.includes(name))
    .map((pair) => sides(pair).join(' is not distinct from '));
  const counters = pairs
    .map(sides)
    .map(([a, b]) => `count_if(${a} is distinct from ${b}), count_if(${a} is not null and ${b} is null)`);
  const [rows = 0, ...counts] = await countsOf(
    warehouse,
    `select count(*), ${counters.join(', ')} from ${old} a join ${rebuilt} b on ${joined.join(' and ')}`,
  );
  const changed = pairs.map(({ name }, at) => ({
    column: name,
    rows: counts[2 * at] ?? 0,
    nulled: counts[2 * at + 1] ?? 0,
  }));
  return { ...change, shared: { key, rows, changed: changed.filter((column) => column.rows > 0) } };
}
