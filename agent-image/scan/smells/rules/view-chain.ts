import type { ProjectRelation } from '../project/project.js';
import type { SmellRule } from '../rule.js';

const LONG_CHAIN = 4;

export const viewChain: SmellRule = {
  name: 'view-chain',
  summary: 'A view depends on a long chain of views, all of which run again for every query.',
  *find({ model: { relation, head, query }, project }) {
    const chain = relation.materialized === 'view' ? chainUnder(relation) : [];
    if (chain.length < LONG_CHAIN) return;
    // One finding for a chain, at its top.
    const views = project.relations.filter(({ materialized }) => materialized === 'view');
    if (views.some(({ parents }) => parents.includes(relation))) return;
    yield {
      at: head,
      about: query,
      reason: `Every query of this view runs a chain of ${chain.length} views: ${chain.join(' → ')}.`,
      remedy:
        'Materialize a costly step in the middle as a table. Its rows are then only as fresh as its last build.',
      keepsRows: 'always',
    };
  },
};

const chains = new WeakMap<ProjectRelation, string[]>();

/** The longest run of views that ends in this relation. Ephemeral models are passed through. */
function chainUnder(relation: ProjectRelation): string[] {
  if (!['view', 'ephemeral'].includes(relation.materialized)) return [];
  const known = chains.get(relation);
  if (known) return known;
  // Marked first, so that a cycle ends.
  chains.set(relation, []);
  const [longest = []] = relation.parents.map(chainUnder).toSorted((a, b) => b.length - a.length);
  const chain = relation.materialized === 'view' ? [...longest, relation.name] : longest;
  chains.set(relation, chain);
  return chain;
}
