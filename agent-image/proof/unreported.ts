// No measured difference goes unreported, whatever the code that judged it overlooked.
import { altersData } from './consumers/impact.js';
import { type Fact, type MeasuredChange, uncheckedFact } from './evidence.js';

/** Facts that say a table is as it should be, or that are not about its rows. */
const NO_DIFFERENCE =
  /^(confirmed_repair|added_columns|moved_test|unowned_consumer|unseen_inputs|unstable_columns)$/;

/** A fact for each altered table that no other fact reports, in it or upstream. */
export function unreportedFacts(
  { effects, after }: Pick<MeasuredChange, 'effects' | 'after'>,
  facts: Fact[],
): Fact[] {
  const reported = facts.flatMap(({ condition, node }) =>
    node && !NO_DIFFERENCE.test(condition) ? node : [],
  );
  const explained = new Set([...reported, ...after.graph.downstream(reported)].map(({ id }) => id));
  return effects
    .filter((effect) => hasMeasuredDifference(effect) && !explained.has(effect.node.id))
    .map(({ node }) =>
      uncheckedFact(`${node.name} differs, and nothing that was checked explains why.`, node),
    );
}

/** A new type alone is judged with the schema. */
function hasMeasuredDifference(effect: MeasuredChange['effects'][number]): boolean {
  const { added = 0, removed = 0, changed = 0 } = effect.change.rows ?? {};
  return altersData(effect) && added + removed + changed > 0;
}
