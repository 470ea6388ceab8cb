import { Lineage } from '../lineage/lineage.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { compiledGraph } from '../pipelines/partial.js';
import { type Build, type Fault, isRunnable, listFaults, listRealFaults } from '../pipelines/pipeline.js';
import type { Revision } from '../repo/repository.js';
import { loadTables, type TableSet } from '../sandbox/table-set.js';
import type { Workspace } from '../workspace.js';
import { altersOnlyComments, findAffected } from './code-changes.js';
import type { Baseline, Candidate } from './context.js';

/** Finishes the build that has just run, and classifies its faults. Only a fault that `isUnrelated` may remain. */
export async function completeCandidate(
  workspace: Workspace,
  base: Baseline,
  revision: Revision,
  build: Build,
  isUnrelated: (fault: Fault) => boolean,
): Promise<Candidate> {
  const { warehouse, pipeline, repository } = workspace;
  const old = listRealFaults(base.build);
  const mayRemain = (fault: Fault, affected: Node[]) =>
    old.some((other) => other.node && other.node.id === fault.node?.id && isUnrelated(other)) &&
    !affected.some(({ id }) => id === fault.node?.id);

  let { graph } = build;
  let affected: Node[] = [];
  let neverBuilt: Node[] = [];
  if (!build.fatal && listRealFaults(build).every((fault) => mayRemain(fault, []))) {
    graph = await compiledGraph(pipeline, revision, build);
    affected = findAffected(base.lineage.graph, graph);
    // The failed run's selection may leave out some affected nodes.
    const unbuilt = affected.filter((node) => isRunnable(node) && !build.results.has(node.id));
    neverBuilt =
      unbuilt.length > 0 ? findUnbuildable(graph, unbuilt, await loadTables(warehouse, 'sandbox')) : [];
    const only = unbuilt.filter((node) => !neverBuilt.includes(node));
    const rest = only.length > 0 ? await pipeline.build(revision, { only }) : undefined;
    for (const [id, result] of rest?.results ?? []) build.results.set(id, result);
    build.fatal = rest?.fatal;
  }
  const changedFiles = await repository.changedFiles(base.revision, revision);
  const sandbox = await loadTables(warehouse, 'sandbox');
  const all = listRealFaults(build);
  const unbuilt = graph.downstream(listFaults(build).flatMap(({ node, limit }) => (limit && node) || []));
  return {
    ...sandbox,
    revision,
    build,
    lineage: new Lineage(graph, sandbox.tables, warehouse.dialect.grammar),
    changedFiles,
    altersOnlyComments: altersOnlyComments(base.lineage.graph, graph, changedFiles),
    neverBuilt: neverBuilt.filter(({ kind }) => kind === 'model'),
    remaining: all.filter((fault) => mayRemain(fault, affected)),
    faults: all.filter((fault) => !mayRemain(fault, affected)),
    fixed: old.filter(
      ({ node }) =>
        !node || (build.results.get(node.id)?.status !== 'fail' && !unbuilt.some(({ id }) => id === node.id)),
    ),
  };
}

/** The nodes that have no table, and depend on a model that has none either and will not be built. */
function findUnbuildable(graph: Graph, unbuilt: Node[], sandbox: TableSet): Node[] {
  const hasNoTable = ({ relation }: Node) => !sandbox.find(relation);
  const isNeverBuilt = (input: Node) =>
    input.kind === 'model' && hasNoTable(input) && !unbuilt.includes(input);
  const waiting = graph.downstream(
    unbuilt.filter((node) => hasNoTable(node) && graph.getInputs(node).some(isNeverBuilt)),
  );
  return unbuilt.filter((node) => waiting.includes(node));
}
