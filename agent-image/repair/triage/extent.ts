import { type AffectedExposure, mergeExposures } from '../../../lib/contracts/exposures.js';
import type { Diagnosis } from '../../../lib/contracts/run-report.js';
import { clip } from '../../../lib/util/text.js';
import { type Graph, isUnitTest, type Node } from '../../pipelines/graph.js';
import {
  type Build,
  type Fault,
  faultName,
  isFailedAssertion,
  listFaults,
  listRealFaults,
} from '../../pipelines/pipeline.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Workspace } from '../../workspace.js';

const MAX_LISTED = 500;

/** The failed model itself, or the models that a failed test reads. */
function faultSubjects(graph: Graph, fault: Fault): Node[] {
  // The fault may be from another build of the project.
  const node = fault.node && (graph.get(fault.node.id) ?? fault.node);
  if (!node) return [];
  return node.kind === 'test' ? graph.getParents(node) : [node];
}

/** What a fault keeps from being built, or from being trusted. */
export function findBlockedNodes(graph: Graph, fault: Fault): Node[] {
  return graph
    .downstream(faultSubjects(graph, fault))
    .filter(({ kind, relation }) => kind === 'model' && relation);
}

/**
 * The fault to repair: the named node's, else an upstream one, else the first. A fault caused by a sandbox
 * limit counts only if it kept the named node from running, or if no node is named.
 */
export function findMainFault(build: Build, named: string | undefined): Fault | undefined {
  const { graph } = build;
  const faults = listFaults(build);
  const node = named === undefined ? undefined : graph.find(named);
  const upstream = graph.upstream(node ? [node] : []);
  const above = faults.filter((fault) =>
    faultSubjects(graph, fault).some((subject) => upstream.includes(subject)),
  );
  const isReal = ({ limit }: Fault) => !limit;
  const hasPassed = /pass|warn/.test(build.results.get(node?.id ?? '')?.status ?? '');
  return (
    // A broken model also fails its unit test, so the model comes first.
    above.find((fault) => fault.node?.kind === 'model' && isReal(fault)) ??
    faults.find((fault) => node && fault.node === node) ??
    above.find(isReal) ??
    (hasPassed ? undefined : above[0]) ??
    faults.find(isReal) ??
    (hasPassed ? undefined : faults[0])
  );
}

/** True if one fault is upstream of the other, or both have the same error and a shared input. */
export function shareCause(dialect: Dialect, graph: Graph, a: Fault, b: Fault): boolean {
  if (!a.node || !b.node) return true;
  const [first = [], second = []] = [a, b].map((fault) => faultSubjects(graph, fault));
  const [aboveFirst = [], aboveSecond = []] = [first, second].map((nodes) => graph.upstream(nodes));
  if (first.some((node) => aboveSecond.includes(node)) || second.some((node) => aboveFirst.includes(node)))
    return true;
  // All failed tests have the same error text, so it cannot be compared.
  if (a.node.kind === 'test' || b.node.kind === 'test') return false;
  const [one, other] = [a, b]
    .map(({ error }) => dialect.parseError(error))
    .map((error) => error.missingColumn?.toLowerCase() ?? error.summary);
  return one === other && aboveFirst.some((node) => aboveSecond.includes(node));
}

/** The exposures among `nodes`. Metrics and semantic models are not shown to anyone by themselves. */
export function toAffectedExposures(nodes: Node[], state: AffectedExposure['state']): AffectedExposure[] {
  return nodes
    .filter(({ kind, semantic }) => kind === 'exposure' && !semantic)
    .map(({ name, meta, owner }) => ({
      name,
      type: typeof meta?.type === 'string' ? meta.type : undefined,
      owner,
      state,
    }));
}

/** The nodes, and what reads them directly or through views. */
function addLiveReaders(graph: Graph, nodes: Node[]): Node[] {
  const isStored = ({ kind, materialization = '' }: Node) =>
    kind === 'model' && !/^(view|ephemeral)$/.test(materialization);
  const found = new Set(nodes);
  for (const node of found)
    for (const child of graph.getChildren(node)) if (!isStored(child)) found.add(child);
  return [...found];
}

function findAffectedExposures(graph: Graph, fault: Fault): AffectedExposure[] {
  const { node } = fault;
  const subjects = faultSubjects(graph, fault);
  // A project that does not parse builds nothing.
  const downstream = node ? graph.downstream(subjects) : graph.nodes;
  if (node?.kind !== 'test' || isUnitTest(node)) {
    // If its input has changed, production's old view fails in the same way.
    const views = node?.materialization === 'view' ? subjects : [];
    return [
      ...toAffectedExposures(addLiveReaders(graph, views), 'may_be_down'),
      ...toAffectedExposures(downstream, 'stale'),
    ];
  }
  // A data test runs after its table is written.
  const tested = isFailedAssertion(fault) ? subjects.filter(({ id }) => (node.test?.table ?? id) === id) : [];
  return [
    ...toAffectedExposures(addLiveReaders(graph, tested), 'wrong'),
    ...toAffectedExposures(downstream, 'probably_stale'),
  ];
}

/** `after` is the build of a patch, which may fix other faults too. */
export function findExtent(
  { base: commit, warehouse: { dialect } }: Workspace,
  build: Build,
  focus: Fault,
  after?: Build,
): NonNullable<Diagnosis['extent']> {
  const { graph } = build;
  const isFixed = ({ node }: Fault) => node && after && after.results.get(node.id)?.status !== 'fail';
  const faults = listRealFaults(build);
  const covered = faults.filter((fault) => shareCause(dialect, graph, fault, focus) || isFixed(fault));
  const others: Fault[] = [];
  for (const fault of faults.filter((each) => !covered.includes(each))) {
    if (!others.some((other) => shareCause(dialect, graph, other, fault))) others.push(fault);
  }
  const stale = graph
    .downstream(covered.flatMap((fault) => faultSubjects(graph, fault)))
    .filter(({ kind, relation }) => kind === 'exposure' || (kind === 'model' && relation));
  return {
    commit,
    stale: stale.slice(0, MAX_LISTED).map(({ name, kind, owner }) => ({ name, kind, owner })),
    // With no graph, they are not known.
    exposures:
      graph.nodes.length > 0
        ? mergeExposures(covered.flatMap((fault) => findAffectedExposures(graph, fault)))
        : undefined,
    covers: covered.slice(0, MAX_LISTED).map(faultName),
    others: others
      .slice(0, MAX_LISTED)
      .map((fault) => ({ node: faultName(fault), error: clip(fault.error, 4000) })),
  };
}
