import { isCertain } from '../analysis/certainty.js';
import { separatingColumn } from '../analysis/disjoint.js';
import { uniqueness } from '../analysis/keys.js';
import { resolveOutputs } from '../analysis/lineage.js';
import { matchCase } from '../edits.js';
import { buildUniquenessGuard } from '../guards.js';
import type { Model } from '../project/project.js';
import type { Hit, SmellRule } from '../rule.js';
import { type Body, type Compound, within } from '../syntax/tree.js';
import { findTables } from '../syntax/walk.js';

/** Every pair of branches is compared. */
const MAX_BRANCHES = 100;

export const needlessUnion: SmellRule = {
  name: 'needless-union',
  summary: 'UNION removes duplicates where there are none, or probably none.',
  *find({ model, bodies }) {
    for (const body of bodies) if (body.kind === 'compound') yield* checkUnion(body, model);
  },
};

export function checkUnion(compound: Compound, model: Model): Hit[] {
  const { operators } = compound;
  if (operators.some(({ name }) => name !== 'union' && name !== 'union all')) return [];
  const unions = operators.filter(({ name }) => name === 'union');
  // A UNION covers everything before it.
  const branches = compound.branches.slice(0, operators.findLastIndex(({ name }) => name === 'union') + 2);
  const [at, last] = [unions[0], branches.at(-1)];
  if (!at || !last || branches.length > MAX_BRANCHES || !unions.every((each) => isCertain(model, each)))
    return [];
  // In a recursive CTE, UNION is what ends a cycle.
  if (findTables(compound).some(({ kind, query }) => kind === 'cte' && !query)) return [];
  // A loop's branches were read once, and may run many times.
  const unknown = model.gaps.filter(({ kind }) => kind === 'unknown');
  if (unknown.some((gap) => [...unions, ...branches].some((each) => within(each, gap)))) return [];

  const columns = branches.flatMap((a, index) =>
    branches.slice(index + 1).map((b) => separatingColumn(a, b, model)),
  );
  const proofs = branches.map((branch) => uniqueness(branch, { model }));
  const splices = unions.map((each) => ({
    start: each.start,
    end: each.end,
    text: matchCase(model, each, 'union all'),
  }));
  const isDisjoint = columns.every((column) => column !== undefined);
  const differ = `Its branches always differ in ${[...new Set(columns)].map((name) => `\`${name}\``).join(' or ')}`;
  const about = { start: compound.start, end: last.end };
  if (isDisjoint && proofs.every((proof) => proof?.by === 'code')) {
    const forTwo = `This UNION looks for duplicates that cannot exist. ${differ}, and neither has duplicates of its own.`;
    const reason = branches.length > 2 ? forTwo.replace('neither', 'none') : forTwo;
    return [{ at, about, reason, remedy: 'Use UNION ALL.', keepsRows: 'always', splices }];
  }
  const tests = new Set(proofs.map((proof) => (proof?.by === 'test' ? proof.why : undefined)));
  const hasOwnKeys = !tests.has(undefined) && tests.size === branches.length && branches.every(isWide);
  if (!isDisjoint && !hasOwnKeys) return [];

  const covered = last === compound.branches.at(-1) ? compound : { ...compound, ...about, branches };
  const comment = 'UNION ALL gives the same rows as UNION only while no row repeats';
  const guard = buildUniquenessGuard(model, covered, splices, comment);
  const reason = isDisjoint
    ? `This UNION may be unnecessary. ${differ}, so it can only remove duplicates within one branch.`
    : 'This UNION may be unnecessary. Each branch selects the unique key of a different table, so it can only remove a row that is identical in two tables.';
  const remedy = 'If there are no duplicates, use UNION ALL, with a test that fails if one appears.';
  return [{ at, about, reason, remedy, keepsRows: 'data', splices: guard && splices, guard }];
}

/** A union of a key or two is usually there to merge them. */
function isWide(branch: Body): boolean {
  return (resolveOutputs(branch)?.length ?? Infinity) > 2;
}
