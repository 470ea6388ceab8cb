import type { Graph } from '../pipelines/graph.js';
import { sameRelation } from '../sql/names.js';
import type { Cascade, WarehouseFeatures } from '../workspace.js';

/** What today's builds drop by CASCADE, and what only the change's do. A base with no graph shows nothing to be new. */
export function splitCascades({ findCascades }: WarehouseFeatures, before: Graph, after: Graph) {
  const today = findCascades?.(before.nodes) ?? [];
  const added: Cascade[] = [];
  for (const cascade of before.nodes.length > 0 ? (findCascades?.(after.nodes) ?? []) : [])
    if (![...today, ...added].some(({ dropped }) => sameRelation(dropped, cascade.dropped)))
      added.push(cascade);
  return { today, added };
}
