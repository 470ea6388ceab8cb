import { count } from '../../lib/util/text.js';
import type { Node } from '../pipelines/graph.js';
import { canMean, tablesRead } from '../sql/names.js';
import { splice } from '../sql/tokens.js';
import { findTable, type Side, type Table, unlessSqlError } from '../sandbox/warehouse.js';
import { type ProofContext, rowsIn, stored } from './comparison.js';
import { datasetOf, diff } from './diff/diff.js';
import type { Fact } from './evidence.js';
import { type Reach, ROWS } from '../lineage/lineage.js';

/** An incremental table as its run left it, against the same model built from scratch. */
async function staleness(
  { warehouse, fits }: ProofContext,
  side: Side,
  tables: Table[],
  node: Node | undefined,
) {
  const table = findTable(tables, node?.relation);
  if (!node?.sql || !table || !fits((await rowsIn(warehouse, side, table)) ?? 0)) return undefined;
  const splices = tablesRead(node.sql).flatMap(({ parts, start, end }) => {
    const read = tables.find((other) => canMean(parts, other));
    return read ? [{ start, end, text: warehouse.nameOf(side, read) }] : [];
  });
  const scratch = await unlessSqlError(datasetOf(warehouse, splice(node.sql, splices)));
  return scratch && unlessSqlError(diff(warehouse, stored(warehouse, side, table), scratch, node.keys));
}

/** Rows that were already stale under the old code are not the change's doing. */
export async function incrementalFacts(
  bench: ProofContext,
  node: Node,
  reach: Reach,
): Promise<{ facts: Fact[]; history: number }> {
  const { baseline, candidate } = bench;
  const now = await staleness(bench, 'sandbox', candidate.tables, node);
  if (!now) return { facts: [], history: 0 };
  const old = baseline.lineage.graph.get(node.id);
  const before = baseline.fresh.has(node.id)
    ? await staleness(bench, baseline.side, baseline.tables, old)
    : undefined;
  const isEdited = old?.fingerprint !== node.fingerprint;
  const isNew = (column: string) => !baseline.lineage.columnsOf(node).includes(column.toLowerCase());
  const matters = (column: string) =>
    before !== undefined || isNew(column) || reach.get(node.id)?.has(column.toLowerCase());

  const facts: Fact[] = now.columns
    .filter(
      ({ column, rows }) =>
        matters(column) && rows > (before?.columns.find((other) => other.column === column)?.rows ?? 0),
    )
    .map(({ column, rows }) => ({
      condition: 'needs_backfill',
      node,
      column,
      rows,
      message: `After an incremental run, ${node.name}.${column} differs from a full rebuild in ${count(rows, 'row')}.`,
    }));
  const missing = isEdited || reach.get(node.id)?.has(ROWS) ? now.added - (before?.added ?? 0) : 0;
  if (missing > 0)
    facts.push({
      condition: 'needs_backfill',
      node,
      rows: missing,
      message: `After an incremental run, ${node.name} lacks ${count(missing, 'row')} that a full rebuild has.`,
    });
  const surplus = before ? now.removed - before.removed : now.duplicates.before - now.duplicates.after;
  if (surplus > 0)
    facts.push({
      condition: 'needs_backfill',
      node,
      rows: surplus,
      message: `After an incremental run, ${node.name} keeps ${count(surplus, 'row')} that the new code would not produce.`,
    });
  return { facts, history: now.removed };
}
