import { count } from '../../lib/util/text.js';
import { type Reach, ROWS } from '../lineage/lineage.js';
import type { Node } from '../pipelines/graph.js';
import { unlessSqlError } from '../sandbox/warehouse.js';
import { canMean } from '../sql/names.js';
import { tablesRead } from '../sql/statements/index.js';
import { splice } from '../sql/tokens.js';
import type { Baseline, Candidate, ProofContext } from './context.js';
import { diff, queryDataset } from './diff/diff.js';
import type { Fact } from './evidence.js';

/** Compares an incremental table with the same model built from scratch. */
async function diffWithFullRefresh(
  { warehouse, budget }: ProofContext,
  side: Baseline | Candidate,
  id: string,
) {
  const node = side.lineage.graph.get(id);
  const table = side.find(node?.relation);
  if (!node?.sql || !table || ((await side.countRows(table)) ?? 0) > budget.max_rows) return undefined;
  const splices = tablesRead(node.sql, warehouse.dialect.grammar).flatMap(({ parts, start, end }) => {
    const read = side.tables.find((other) => canMean(parts, other));
    return read ? [{ start, end, text: side.sqlName(read) }] : [];
  });
  const scratch = await unlessSqlError(queryDataset(warehouse, splice(node.sql, splices)));
  return scratch && unlessSqlError(diff(warehouse, side.dataset(table), scratch, node.keys));
}

/** Rows that were already stale under the old code are not caused by the change. */
export async function incrementalFacts(
  context: ProofContext,
  node: Node,
  reach: Reach,
): Promise<{ facts: Fact[]; history: number }> {
  const { baseline, candidate } = context;
  const now = await diffWithFullRefresh(context, candidate, node.id);
  if (!now) return { facts: [], history: 0 };
  const old = baseline.lineage.graph.get(node.id);
  const before = baseline.built.has(node.id)
    ? await diffWithFullRefresh(context, baseline, node.id)
    : undefined;
  const isEdited = old?.fingerprint !== node.fingerprint;
  const isNew = (column: string) => !baseline.lineage.getColumns(node).includes(column.toLowerCase());
  const matters = (column: string) =>
    before !== undefined || isNew(column) || reach.get(node.id)?.has(column.toLowerCase());

  const facts: Fact[] = [];
  const add = (rows: number, what: string, column?: string) => {
    const message = `After an incremental run, ${what}.`;
    if (rows > 0) facts.push({ condition: 'needs_backfill', node, column, rows, message });
  };
  for (const { column, rows } of now.columns) {
    const staleBefore = before?.columns.find((other) => other.column === column)?.rows ?? 0;
    if (matters(column) && rows > staleBefore)
      add(rows, `${node.name}.${column} differs from a full rebuild in ${count(rows, 'row')}`, column);
  }
  const missing = isEdited || reach.get(node.id)?.has(ROWS) ? now.added - (before?.added ?? 0) : 0;
  add(missing, `${node.name} is missing ${count(missing, 'row')} that a full rebuild has`);
  const surplus = before ? now.removed - before.removed : now.duplicates.before - now.duplicates.after;
  add(surplus, `${node.name} keeps ${count(surplus, 'row')} that the new code would not produce`);
  return { facts, history: now.removed };
}
