import type { Diagnosis } from '../../../lib/contracts/run-report.js';
import { clip } from '../../../lib/util/text.js';
import type { Graph, Node } from '../../pipelines/graph.js';
import { type Build, type Fault, faultsOf, nameOfFault, realFaultsOf } from '../../pipelines/pipeline.js';
import type { Dialect } from '../../sandbox/dialect.js';
import type { Workspace } from '../../workspace.js';

const MAX_LISTED = 500;

/** What a fault is about: the model itself, or those that a test reads. */
function subjectsOf(graph: Graph, fault: Fault): Node[] {
  // The fault may be from another build of the project.
  const node = fault.node && (graph.get(fault.node.id) ?? fault.node);
  if (!node) return [];
  return node.kind === 'test' ? graph.parentsOf(node) : [node];
}

/**
 * The fault that this run is for: the named node's, else that of what it reads, else the first. One that is the
 * sandbox's own counts only where it kept the named node from running, or no node is named.
 */
export function focusOf(build: Build, named: string | undefined): Fault | undefined {
  const { graph } = build;
  const faults = faultsOf(build);
  const node = named === undefined ? undefined : graph.find(named);
  const upstream = graph.upstream(node ? [node] : []);
  const above = faults.filter((fault) =>
    subjectsOf(graph, fault).some((subject) => upstream.includes(subject)),
  );
  const isReal = ({ limit }: Fault) => !limit;
  const hasPassed = /pass|warn/.test(build.results.get(node?.id ?? '')?.status ?? '');
  return (
    // A unit test fails in the place of a model that does not run.
    above.find((fault) => fault.node?.kind === 'model' && isReal(fault)) ??
    faults.find((fault) => node && fault.node === node) ??
    above.find(isReal) ??
    (hasPassed ? undefined : above[0]) ??
    faults.find(isReal) ??
    (hasPassed ? undefined : faults[0])
  );
}

/** One is about what the other reads, or both miss the same thing in a shared input. */
export function shareCause(dialect: Dialect, graph: Graph, a: Fault, b: Fault): boolean {
  if (!a.node || !b.node) return true;
  const [first = [], second = []] = [a, b].map((fault) => subjectsOf(graph, fault));
  const [aboveFirst = [], aboveSecond = []] = [first, second].map((nodes) => graph.upstream(nodes));
  if (first.some((node) => aboveSecond.includes(node)) || second.some((node) => aboveFirst.includes(node)))
    return true;
  // Every failed test says the same.
  if (a.node.kind === 'test' || b.node.kind === 'test') return false;
  const [one, other] = [a, b]
    .map(({ error }) => dialect.parseError(error))
    .map((error) => error.missingColumn?.toLowerCase() ?? error.summary);
  return one === other && aboveFirst.some((node) => aboveSecond.includes(node));
}

/** `after` is the build of a patch, which may mend more than it set out to. */
export function extentOf(
  { base: commit, warehouse: { dialect } }: Workspace,
  build: Build,
  focus: Fault,
  after?: Build,
): NonNullable<Diagnosis['extent']> {
  const { graph } = build;
  const isFixed = ({ node }: Fault) => node && after && after.results.get(node.id)?.status !== 'fail';
  const faults = realFaultsOf(build);
  const covered = faults.filter((fault) => shareCause(dialect, graph, fault, focus) || isFixed(fault));
  const others: Fault[] = [];
  for (const fault of faults.filter((each) => !covered.includes(each))) {
    if (!others.some((other) => shareCause(dialect, graph, other, fault))) others.push(fault);
  }
  const stale = graph
    .downstream(covered.flatMap((fault) => subjectsOf(graph, fault)))
    .filter(({ kind, relation }) => kind === 'exposure' || (kind === 'model' && relation));
  return {
    commit,
    stale: stale.slice(0, MAX_LISTED).map(({ name, kind, owner }) => ({ name, kind, owner })),
    covers: covered.slice(0, MAX_LISTED).map(nameOfFault),
    others: others
      .slice(0, MAX_LISTED)
      .map((fault) => ({ node: nameOfFault(fault), error: clip(fault.error, 4000) })),
  };
}
