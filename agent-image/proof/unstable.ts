// Finds the columns that differ between two builds of the same code.
import type { Graph, Node } from '../pipelines/graph.js';
import { keepSandbox, preserveSandbox, resetSandbox, type TableSet } from '../sandbox/table-set.js';
import { unlessSqlError } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';
import { compare, type Comparison } from './comparison.js';
import type { ProofContext } from './context.js';
import { diff, isSame } from './diff/diff.js';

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
