import type { Graph, Node } from '../pipelines/graph.js';
import { sameRelation } from '../sql/names.js';
import type { BlindSpot, Warehouse } from '../sandbox/warehouse.js';
import type { ProofContext } from './comparison.js';
import type { Fact } from './evidence.js';
import { type Reach, ROWS } from '../lineage/lineage.js';

/** Those in these nodes or their inputs. One that is no node lies behind a view, and may feed any. */
export function blindSpotsAbove(
  warehouse: Warehouse,
  graph: Graph,
  nodes: Node[],
): (BlindSpot & { node?: Node })[] {
  const above = graph.upstream(nodes);
  return warehouse
    .blindSpots()
    .map((spot) => ({
      ...spot,
      node: graph.nodes.find(({ relation }) => sameRelation(relation, spot.relation)),
    }))
    .filter(({ node }) => (node ? above.includes(node) : above.length > 0));
}

/** Masked values and hidden rows are the same on both sides, so their agreement proves nothing. */
export function blindFacts(
  { warehouse, candidate: { lineage } }: ProofContext,
  affected: Node[],
  reach: Reach,
): Fact[] {
  return blindSpotsAbove(warehouse, lineage.graph, affected).map(({ node, column, what }) => {
    const columns = column ? [column.toLowerCase()] : [ROWS, ...(node ? lineage.columnsOf(node) : [])];
    const hidden = node && lineage.reach(columns.map((name) => ({ table: node.id, column: name })));
    const meets = ([id, changed]: [string, Map<string, unknown>]) =>
      !hidden || [...changed.keys()].some((name) => hidden.get(id)?.has(name));
    return {
      condition: [...reach].some(meets) ? 'unchecked_values' : 'unseen_inputs',
      node,
      column,
      message: `${what}.`,
    };
  });
}
