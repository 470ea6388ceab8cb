// Builds or compiles part of a project, with the same result for that part as a full build.
import type { Revision } from '../repo/repository.js';
import { Graph, type Node } from './graph.js';
import { type Build, isRunnable, type Pipeline } from './pipeline.js';

/** These nodes and their readers, everything upstream of those, and the tests that read nothing else. */
export function regionAround(graph: Graph, nodes: Node[]): Node[] {
  return withTests(graph, new Set(graph.upstream(graph.downstream(withSubjects(graph, nodes)))));
}

/** As `regionAround`, but the readers' other inputs are left as production has them, if it has them. */
export function regionReached(graph: Graph, nodes: Node[], hasTable: (node: Node) => boolean): Node[] {
  const start = withSubjects(graph, nodes);
  const region = new Set([...graph.upstream(start), ...graph.downstream(start)]);
  for (const node of region) {
    // One script writes all its tables, and a task runs all its steps.
    const isSameRun = (parent: Node) =>
      parent.id === node.calls?.follows || (node.script !== undefined && node.id.startsWith(`${parent.id}#`));
    for (const parent of graph.getParents(node))
      if (isSameRun(parent) || !hasTable(parent)) region.add(parent);
  }
  return withTests(graph, region);
}

function withSubjects(graph: Graph, nodes: Node[]): Node[] {
  return nodes.flatMap((node) => (node.kind === 'test' ? [node, ...graph.getParents(node)] : node));
}

function withTests(graph: Graph, region: Set<Node>): Node[] {
  const isTestOfIt = (node: Node) =>
    node.kind === 'test' && graph.getParents(node).every((parent) => region.has(parent));
  return graph.nodes.filter((node) => isRunnable(node) && (region.has(node) || isTestOfIt(node)));
}

/** Builds a region. `undefined` when some of it did not run, such as a node with a name that cannot be selected. */
export async function buildPart(
  pipeline: Pipeline,
  revision: Revision,
  only: Node[],
): Promise<Build | undefined> {
  const build = await pipeline.build(revision, { only });
  return only.every(({ id }) => build.results.has(id)) ? { ...build, isPartial: true } : undefined;
}

/** The graph, with the SQL from `other` for the nodes that `takes` selects. */
export function withSqlFrom(graph: Graph, other: Graph, takes: (node: Node) => boolean): Graph {
  return new Graph(
    graph.nodes.map((node) => (takes(node) ? { ...node, sql: other.get(node.id)?.sql } : node)),
  );
}

const STORED_QUERY = /^((dynamic_)?table|(materialized_)?view|incremental)$/;
const compiled = new WeakMap<Build, Promise<Graph>>();

/**
 * A build has no SQL for what it did not run, and only the increment's for an incremental model. The sandbox must
 * hold the build, since a model may ask it for its columns.
 */
export function compiledGraph(pipeline: Pipeline, revision: Revision, build: Build): Promise<Graph> {
  const graph = compiled.get(build) ?? compile(pipeline, revision, build.graph);
  compiled.set(build, graph);
  return graph;
}

async function compile(pipeline: Pipeline, revision: Revision, graph: Graph): Promise<Graph> {
  const lacksSql = ({ kind, materialization, sql }: Node) =>
    kind === 'model' && (materialization === 'incremental' || !sql);
  const lacking = graph.nodes.filter(lacksSql);
  if (!lacking.some(({ materialization = '' }) => STORED_QUERY.test(materialization))) return graph;
  // Each name that is selected costs a pass over the project.
  const only = lacking.length * 2 < graph.nodes.length ? lacking : undefined;
  const rest = await pipeline.compile(revision, only);
  return rest.fatal ? graph : withSqlFrom(graph, rest.graph, lacksSql);
}
