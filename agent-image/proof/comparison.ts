import type { TableChange } from '../../lib/contracts/proof.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { keepSandbox, preserveSandbox, resetSandbox, type TableSet } from '../sandbox/table-set.js';
import { type Column, unlessSqlError } from '../sandbox/warehouse.js';
import { sameName } from '../sql/names.js';
import type { Workspace } from '../workspace.js';
import type { ProofContext } from './context.js';
import { diff, type Diff, isSame, queryDataset } from './diff/diff.js';
import { pairColumns } from './diff/pairing.js';
import { findSegment, queryTotals } from './diff/summary.js';

type ComparedTables = Omit<ProofContext, 'candidate' | 'earlier'> & { candidate: TableSet };

export interface Comparison {
  node: Node;
  change: TableChange;
  /** Both sides were built from the same inputs, so the change caused every difference. */
  isExact: boolean;
  diff?: Diff;
}

/** Production's table against the candidate's. An incremental one is rebuilt, since its old rows would always match. */
export async function diffWithProduction(
  context: ComparedTables,
  node: Node,
  production: TableSet = context.production,
): Promise<Diff | undefined> {
  const { warehouse, candidate, budget } = context;
  const [before, after] = [production.find(node.relation), candidate.find(node.relation)];
  if (!before || before.isView || !after || ((await production.countRows(before)) ?? 0) > budget.max_rows)
    return undefined;
  const rebuilt =
    node.materialization === 'incremental' &&
    node.sql &&
    (await unlessSqlError(queryDataset(warehouse, node.sql)));
  return unlessSqlError(
    diff(warehouse, production.dataset(before), rebuilt || candidate.dataset(after), node.keys),
  );
}

/** Compares one table with the baseline's, or with production's if the baseline did not build it. */
export async function compare(
  context: ComparedTables,
  node: Node,
  unstable: string[] = [],
): Promise<Comparison> {
  const { warehouse, baseline, candidate, budget } = context;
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
  const found = exact ?? (await diffWithProduction(context, node));

  const [old, now] = [before?.columns ?? [], after?.columns ?? []];
  const missing = (from: Column[], others: Column[]) =>
    from.map(({ name }) => name).filter((name) => !others.some((other) => sameName(other.name, name)));
  const change: TableChange = {
    name: node.name,
    relation: node.relation,
    materialization: node.materialization ?? 'table',
    rows_before,
    rows_after,
    added_columns: before ? missing(now, old) : [],
    removed_columns: missing(old, now),
    retyped_columns: pairColumns(old, now).flatMap(({ name, before: from, after: to }) =>
      from.type === to.type ? [] : [{ name, from: from.type, to: to.type }],
    ),
    unstable: unstable.length > 0 ? unstable : undefined,
  };
  if (found)
    Object.assign(change, await summarizeDiff(context, node, found, exact ? baseline.side : 'production'));
  return { node, change, isExact: exact !== undefined, diff: found };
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

/** Non-deterministic SQL: the clock, random values, and anything that depends on row order. */
const VOLATILE =
  /\b(now|current_time\w*|localtime\w*|get_current_\w+|sysdate|getdate|random|uuid\w*|gen_random_uuid|nextval|row_number|any_value|arbitrary|first\w*|last\w*|lag|lead|ntile|mode|limit|sample|tablesample|string_agg|listagg|list|array_agg|arg_?m\w+|m\w+_by)\b|distinct\s+on|\d\d:\d\d:\d\d|[\da-f]{8}-[\da-f]{4}-/i;

/** The table differs, and it or something upstream is non-deterministic. */
export function mayDifferByChance(graph: Graph, { node, isExact, diff: found }: Comparison): boolean {
  const isVolatile = ({ sql = '', file = '', materialization }: Node) =>
    materialization === 'snapshot' || /\.py$/i.test(file) || VOLATILE.test(sql);
  return isExact && found !== undefined && !isSame(found) && graph.upstream([node]).some(isVolatile);
}

/** Builds the baseline a second time, and compares again without the columns that differ between its two builds. */
export async function withoutUnstable(
  workspace: Workspace,
  context: ProofContext,
  comparisons: Comparison[],
): Promise<Comparison[]> {
  const { warehouse, baseline } = context;
  const { graph } = baseline.lineage;
  const suspects = comparisons.filter((each) => mayDifferByChance(graph, each));
  if (suspects.length === 0) return comparisons;

  const only = graph.upstream(suspects.map(({ node }) => node)).filter(({ id }) => baseline.built.has(id));
  const repeat = await preserveSandbox(warehouse, async () => {
    await resetSandbox(warehouse);
    await workspace.pipeline.build(baseline.revision, { only });
    return keepSandbox(warehouse, 'repeat');
  });
  const results: Comparison[] = [];
  for (const comparison of comparisons) {
    const unstable = suspects.includes(comparison)
      ? await findUnstableColumns(context, repeat, comparison)
      : [];
    results.push(unstable.length > 0 ? await compare(context, comparison.node, unstable) : comparison);
  }
  return results;
}

async function findUnstableColumns(
  { warehouse, baseline }: ProofContext,
  repeat: TableSet,
  { node }: Comparison,
): Promise<string[]> {
  const table = baseline.find(node.relation);
  if (!table) return [];
  const diffBuilds = (columns = table.columns) => {
    const part = { ...table, columns };
    return unlessSqlError(diff(warehouse, baseline.dataset(part), repeat.dataset(part), node.keys));
  };
  const whole = await diffBuilds();
  if (!whole || whole.added + whole.removed === 0) return whole?.columns.map(({ column }) => column) ?? [];
  // The key itself is unstable, or there is none.
  const unstable: string[] = [];
  for (const column of table.columns) {
    const alone = await diffBuilds([column]);
    if (alone && !isSame(alone)) unstable.push(column.name);
  }
  return unstable;
}
