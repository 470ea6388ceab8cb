import { type Reach, ROWS } from '../lineage/lineage.js';
import type { Graph, Node } from '../pipelines/graph.js';
import type { BlindSpot, Warehouse } from '../sandbox/warehouse.js';
import { sameRelation } from '../sql/names.js';
import type { ProofContext } from './context.js';
import type { Fact } from './evidence.js';

/** The blind spots in these nodes or upstream. One outside the graph is read through a view, so it may feed any node. */
export function findUpstreamBlindSpots(warehouse: Warehouse, graph: Graph, nodes: Node[]) {
  const upstream = graph.upstream(nodes);
  const findNode = (spot: BlindSpot) =>
    graph.nodes.find(({ relation }) => sameRelation(relation, spot.relation));
  return warehouse
    .blindSpots()
    .map((spot) => ({ ...spot, node: findNode(spot) }))
    .filter(({ node }) => (node ? upstream.includes(node) : upstream.length > 0));
}

/** Masked values and hidden rows are the same on both sides, so a match proves nothing. */
export function blindSpotFacts(
  { warehouse, candidate: { lineage } }: ProofContext,
  affected: Node[],
  reach: Reach,
): Fact[] {
  return findUpstreamBlindSpots(warehouse, lineage.graph, affected).map(({ node, column, what }) => {
    const columns = column ? [column.toLowerCase()] : [ROWS, ...(node ? lineage.getColumns(node) : [])];
    const hidden = node && lineage.reach(columns.map((name) => ({ table: node.id, column: name })));
    const overlaps = ([id, changed]: [string, Map<string, unknown>]) =>
      !hidden || [...changed.keys()].some((name) => hidden.get(id)?.has(name));
    const condition = [...reach].some(overlaps) ? 'unchecked_values' : 'unseen_inputs';
    return { condition, node, column, message: `${what}.` };
  });
}
