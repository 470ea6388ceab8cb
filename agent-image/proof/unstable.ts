import type { Graph, Node } from '../pipelines/graph.js';
import { findTable, unlessSqlError } from '../sandbox/warehouse.js';
import type { Workspace } from '../workspace.js';
import { type ProofContext, compare, type Comparison, stored } from './comparison.js';
import { diff, isSame } from './diff/diff.js';

/** The clock, chance, and whatever breaks a tie or depends on the order of rows. */
const VOLATILE =
  /\b(now|current_time\w*|localtime\w*|get_current_\w+|sysdate|getdate|random|uuid\w*|gen_random_uuid|nextval|row_number|any_value|arbitrary|first\w*|last\w*|lag|lead|ntile|mode|limit|sample|tablesample|string_agg|listagg|list|array_agg|arg_?m\w+|m\w+_by)\b|distinct\s+on|\d\d:\d\d:\d\d|[\da-f]{8}-[\da-f]{4}-/i;

/** The table differs, and something that it is built from could come out differently at each build. */
export function mayDifferByChance(graph: Graph, { node, isExact, diff: found }: Comparison): boolean {
  const isVolatile = ({ sql = '', file = '', materialization }: Node) =>
    materialization === 'snapshot' || /\.py$/i.test(file) || VOLATILE.test(sql);
  return isExact && found !== undefined && !isSame(found) && graph.upstream([node]).some(isVolatile);
}

/** Builds the baseline again where a difference may not be the change's, and compares without what moved. */
export async function withoutUnstable(
  workspace: Workspace,
  bench: ProofContext,
  comparisons: Comparison[],
): Promise<Comparison[]> {
  const { warehouse, baseline } = bench;
  const { graph } = baseline.lineage;
  const doubtful = comparisons.filter((each) => mayDifferByChance(graph, each));
  if (doubtful.length === 0) return comparisons;

  await warehouse.keep('candidate');
  await warehouse.reset();
  await workspace.pipeline.build(baseline.revision, {
    only: graph.upstream(doubtful.map(({ node }) => node)).filter(({ id }) => baseline.fresh.has(id)),
  });
  await warehouse.keep('repeat');
  await warehouse.reset('candidate');
  const results: Comparison[] = [];
  for (const comparison of comparisons) {
    const unstable = doubtful.includes(comparison) ? await unstableIn(bench, comparison) : [];
    results.push(unstable.length > 0 ? await compare(bench, comparison.node, unstable) : comparison);
  }
  return results;
}

async function unstableIn({ warehouse, baseline }: ProofContext, { node }: Comparison): Promise<string[]> {
  const table = findTable(baseline.tables, node.relation);
  if (!table) return [];
  const twice = (columns = table.columns) =>
    unlessSqlError(
      diff(
        warehouse,
        stored(warehouse, baseline.side, { ...table, columns }),
        stored(warehouse, 'repeat', { ...table, columns }),
        node.keys,
      ),
    );
  const whole = await twice();
  if (!whole || whole.added + whole.removed === 0) return whole?.columns.map(({ column }) => column) ?? [];
  // The key itself moves, or there is none.
  const unstable: string[] = [];
  for (const column of table.columns) {
    const alone = await twice([column]);
    if (alone && !isSame(alone)) unstable.push(column.name);
  }
  return unstable;
}
