import { describeLimit } from '../pipelines/limits.js';
import { faultsOf } from '../pipelines/pipeline.js';
import { reachedBy } from './candidate.js';
import type { Bench } from './comparison.js';
import type { Fact } from './evidence.js';

/** What the sandbox could not run, where the change reaches it or something that waits for it. */
export function limitFacts({ baseline, candidate }: Bench, isOnlyComments: boolean): Fact[] {
  const { graph } = candidate.lineage;
  const limited = faultsOf(candidate.build).filter(({ limit }) => limit);
  if (limited.length === 0) return [];
  const mended = graph.downstream(candidate.mended.flatMap(({ node }) => node ?? []));
  const reached = new Set([...reachedBy(baseline.lineage.graph, graph), ...mended]);
  return limited.flatMap((fault): Fact[] => {
    const { node } = fault;
    const isNew = !baseline.build.results.get(node?.id ?? '')?.limit;
    const unbuilt = graph.downstream(
      node?.kind === 'test' ? [node, ...graph.parentsOf(node)] : node ? [node] : [],
    );
    if (!isNew && !unbuilt.some((each) => reached.has(each))) return [];
    const condition = isOnlyComments ? 'unseen_inputs' : 'unchecked_values';
    return [{ condition, node, message: `${describeLimit(fault)} It and what reads it were not compared.` }];
  });
}
