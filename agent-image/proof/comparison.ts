import type { TableChange } from '../../lib/contracts/proof.js';
import type { Node } from '../pipelines/graph.js';
import type { Dataset, TableSet } from '../sandbox/table-set.js';
import { type Column, type Table, unlessSqlError } from '../sandbox/warehouse.js';
import { sameName } from '../sql/names.js';
import type { ProofContext } from './context.js';
import { diff, type Diff, isSame } from './diff/diff.js';
import { pairColumns } from './diff/pairing.js';
import { pairOnUnchangedColumns } from './diff/unchanged-columns.js';
import { findSegment, queryTotals } from './diff/summary.js';

type ComparedTables = Omit<ProofContext, 'candidate' | 'earlier'> & { candidate: TableSet };

export interface Comparison {
  node: Node;
  change: TableChange;
  /** Both sides were built from the same inputs, so the change caused every difference. */
  isExact: boolean;
  diff?: Diff;
}

/** The last good table against the candidate's. `undefined` when there is none, or it is over the budget. */
export async function diffWithLastGood(
  { warehouse, candidate, budget }: ComparedTables,
  node: Node,
  lastGood: TableSet,
  instead?: Dataset,
): Promise<Diff | undefined> {
  const [before, after] = [lastGood.find(node.relation), candidate.find(node.relation)];
  if (!before || before.isView || !after || ((await lastGood.countRows(before)) ?? 0) > budget.max_rows)
    return undefined;
  return unlessSqlError(
    diff(warehouse, lastGood.dataset(before), instead ?? candidate.dataset(after), node.keys),
  );
}

/** Compares one table with the baseline's, or with production's if the baseline did not build it. */
export async function compare(
  context: ComparedTables,
  node: Node,
  unstable: string[] = [],
): Promise<Comparison> {
  const { warehouse, baseline, candidate, production, budget } = context;
  const [before, after] = [baseline.find(node.relation), candidate.find(node.relation)];
  const [rows_before, rows_after] = [await baseline.countRows(before), await candidate.countRows(after)];
  const isInBudget = Math.max(rows_before ?? 0, rows_after ?? 0) <= budget.max_rows;
  // A view can be built and still fail when it is read.
  const exact =
    baseline.built.has(node.id) && before && after && isInBudget
      ? await unlessSqlError(
          diff(warehouse, baseline.dataset(before), candidate.dataset(after), node.keys, unstable),
        )
      : undefined;
  const paired = exact && (await pairOnUnchangedColumns(warehouse, exact, context.reach?.get(node.id)));
  const found = paired ?? (await diffWithLastGood(context, node, production));
  const change: TableChange = {
    name: node.name,
    relation: node.relation,
    materialization: node.materialization ?? 'table',
    rows_before,
    rows_after,
    ...compareSchemas(before, after),
    unstable: unstable.length > 0 ? unstable : undefined,
    ...(found && (await summarizeDiff(context, node, found, exact ? baseline.side : 'production'))),
  };
  return { node, change, isExact: exact !== undefined, diff: found };
}

/** A failing build is no reference for a reader. Of the schema changes, only those that also differ from the last good table count. */
export async function describeAgainstLastGood(
  context: ComparedTables,
  { node, change }: Comparison,
  lastGood: TableSet,
  found: Diff,
): Promise<TableChange> {
  const schema = compareSchemas(lastGood.find(node.relation), context.candidate.find(node.relation));
  const isRetyped = ({ name }: { name: string }) =>
    change.retyped_columns.some((other) => sameName(other.name, name));
  return {
    ...change,
    rows_before: found.rowsBefore,
    added_columns: change.added_columns.filter((name) => schema.added_columns.includes(name)),
    removed_columns: change.removed_columns.filter((name) => schema.removed_columns.includes(name)),
    retyped_columns: schema.retyped_columns.filter(isRetyped),
    ...(await summarizeDiff(context, node, found, 'production')),
  };
}

function compareSchemas(before: Table | undefined, after: Table | undefined) {
  const [old, now] = [before?.columns ?? [], after?.columns ?? []];
  const missing = (from: Column[], others: Column[]) =>
    from.map(({ name }) => name).filter((name) => !others.some((other) => sameName(other.name, name)));
  return {
    added_columns: before ? missing(now, old) : [],
    removed_columns: missing(old, now),
    retyped_columns: pairColumns(old, now).flatMap(({ name, before: from, after: to }) =>
      from.type === to.type ? [] : [{ name, from: from.type, to: to.type }],
    ),
  };
}

async function summarizeDiff(
  { warehouse, mayShow }: ComparedTables,
  node: Node,
  found: Diff,
  baseline: TableChange['baseline'],
): Promise<Partial<TableChange>> {
  const { added, removed, changed, columns, duplicates, pairing, rowsBefore } = found;
  const { key } = pairing;
  const isChanged = !isSame(found);
  return {
    baseline,
    rows: { added, removed, changed },
    shared: { key, rows: rowsBefore - removed, changed: columns },
    duplicates: duplicates.before + duplicates.after > 0 ? { key, ...duplicates } : undefined,
    totals: isChanged
      ? (await queryTotals(warehouse, found))?.filter(({ column }) => mayShow(node, column))
      : undefined,
    // Against older data, it would only find the newly loaded rows.
    segment:
      isChanged && baseline !== 'production'
        ? await findSegment(warehouse, found, (column) => mayShow(node, column))
        : undefined,
  };
}
