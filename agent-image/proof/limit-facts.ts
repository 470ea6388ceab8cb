import { posix } from 'node:path';
import { describeLimit } from '../pipelines/limits.js';
import { faultsOf } from '../pipelines/pipeline.js';
import { reachedBy } from './candidate.js';
import type { ProofContext } from './comparison.js';
import type { Fact } from './evidence.js';

const MAX_NAMED = 5;
const SETUP_FILE = /^(profiles|packages|package-lock|dependencies)\.yml$/;

/** What the change reaches outside the failed run's selection, and cannot be built on this warehouse. */
export function absentFacts({ candidate: { absent } }: ProofContext): Fact[] {
  const names = absent
    .slice(0, MAX_NAMED)
    .map(({ name }) => name)
    .join(', ');
  const more = absent.length > MAX_NAMED ? ` and ${absent.length - MAX_NAMED} more` : '';
  const message = `The change also reaches ${names}${more}, which the failed run did not select, and whose inputs this warehouse does not have.`;
  return absent.length > 0 ? [{ condition: 'unseen_inputs', message }] : [];
}

/** Both sides are built with one profile and one set of packages, so a change to these files shows in no table. */
export function setupFacts(changed: string[], project: string): Fact[] {
  return changed
    .filter(
      (file) => posix.dirname(file) === posix.normalize(project) && SETUP_FILE.test(posix.basename(file)),
    )
    .map((file) => ({
      condition: 'unchecked_values',
      message: `What the change to ${file} does: both sides were built with the same profile and packages.`,
    }));
}

/** What the sandbox could not run, where the change reaches it or something that waits for it. */
export function limitFacts({ baseline, candidate }: ProofContext, isOnlyComments: boolean): Fact[] {
  const { graph } = candidate.lineage;
  const limited = faultsOf(candidate.build).filter(({ limit }) => limit);
  if (limited.length === 0) return [];
  const fixed = graph.downstream(candidate.fixed.flatMap(({ node }) => node ?? []));
  const reached = new Set([...reachedBy(baseline.lineage.graph, graph), ...fixed]);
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
