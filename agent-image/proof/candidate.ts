import { DAY_MS } from '../../lib/util/time.js';
import type { Graph, Node } from '../pipelines/graph.js';
import { compiledGraph } from '../pipelines/partial.js';
import { type Build, type Fault, faultsOf, isRunnable, realFaultsOf } from '../pipelines/pipeline.js';
import { codeTokens } from '../sql/tokens.js';
import { findTable, type Table } from '../sandbox/warehouse.js';
import type { Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import type { Baseline } from './baseline.js';
import { Lineage } from '../lineage/lineage.js';

export interface Candidate {
  revision: Revision;
  build: Build;
  lineage: Lineage;
  tables: Table[];
  /** Faults that the base had too, and that the change does not reach. */
  remaining: Fault[];
  /** Any other fault but the sandbox's own. The candidate is then not measured. */
  faults: Fault[];
  /** Models that the change reaches, and that neither this warehouse nor the failed run has ever built. */
  absent: Node[];
  /** The faults of the base that are gone. */
  fixed: Fault[];
}

/** The sandbox must hold `build`. Only a fault that `isSeparate` may remain. */
export async function candidateOf(
  workspace: Workspace,
  base: Baseline,
  revision: Revision,
  build: Build,
  isSeparate: (fault: Fault) => boolean,
): Promise<Candidate> {
  const { warehouse, pipeline } = workspace;
  const old = realFaultsOf(base.build);
  const mayRemain = (fault: Fault, touched: Node[]) =>
    old.some((other) => other.node && other.node.id === fault.node?.id && isSeparate(other)) &&
    !touched.some(({ id }) => id === fault.node?.id);

  let { graph } = build;
  let touched: Node[] = [];
  let absent: Node[] = [];
  if (!build.fatal && realFaultsOf(build).every((fault) => mayRemain(fault, []))) {
    graph = await compiledGraph(pipeline, revision, build);
    touched = reachedBy(base.lineage.graph, graph);
    // The failed run's selection may leave out some of what the change reaches.
    const unbuilt = touched.filter((node) => isRunnable(node) && !build.results.has(node.id));
    absent = unbuilt.length > 0 ? lackingInputs(graph, unbuilt, await warehouse.tables('sandbox')) : [];
    const only = unbuilt.filter((node) => !absent.includes(node));
    const rest = only.length > 0 ? await pipeline.build(revision, { only }) : undefined;
    for (const [id, result] of rest?.results ?? []) build.results.set(id, result);
    build.fatal = rest?.fatal;
  }
  const tables = await warehouse.tables('sandbox');
  const all = realFaultsOf(build);
  const unbuilt = graph.downstream(faultsOf(build).flatMap(({ node, limit }) => (limit && node) || []));
  return {
    revision,
    build,
    tables,
    lineage: new Lineage(graph, tables),
    absent: absent.filter(({ kind }) => kind === 'model'),
    remaining: all.filter((fault) => mayRemain(fault, touched)),
    faults: all.filter((fault) => !mayRemain(fault, touched)),
    fixed: old.filter(
      ({ node }) =>
        !node || (build.results.get(node.id)?.status !== 'fail' && !unbuilt.some(({ id }) => id === node.id)),
    ),
  };
}

/** Those of these nodes that have no table, and wait for a model that has none either and that nothing here builds. */
function lackingInputs(graph: Graph, unbuilt: Node[], tables: Table[]): Node[] {
  const hasNoTable = ({ relation }: Node) => !findTable(tables, relation);
  const isNeverBuilt = (input: Node) =>
    input.kind === 'model' && hasNoTable(input) && !unbuilt.includes(input);
  const waiting = graph.downstream(
    unbuilt.filter((node) => hasNoTable(node) && graph.inputsOf(node).some(isNeverBuilt)),
  );
  return unbuilt.filter((node) => waiting.includes(node));
}

/** The nodes that differ between two compiled projects, and all that is downstream of them. */
export function reachedBy(before: Graph, after: Graph): Node[] {
  const differs = (node: Node) => {
    const old = before.get(node.id);
    return old?.fingerprint !== node.fingerprint || (node.kind === 'model' && !isSameSql(old, node));
  };
  return after.downstream(after.nodes.filter(differs));
}

const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;
const TIMESTAMP = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.:+Z-]*/g;

/** dbt can write the time and the id of its own run into the SQL. */
export function isSameSql(a: Node, b: Node): boolean {
  const [first, second] = [a, b].map(({ sql = '' }) =>
    codeTokens(sql)
      .map(({ kind, text }) => (kind === 'word' ? text.toLowerCase() : text))
      .join(' ')
      .replace(TIMESTAMP, (time) => (Math.abs(Date.parse(time) - Date.now()) < DAY_MS ? 'now' : time))
      .replace(UUID, (id) => (a.fingerprint === b.fingerprint ? 'id' : id)),
  );
  return first === second;
}
