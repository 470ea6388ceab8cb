import { hasTinySide, joinsIn, labelOf, links, mayHaveKey } from '../analysis/joins.js';
import type { Rule } from '../rule.js';
import { same, termsOf } from '../syntax/walk.js';

export const orJoin: Rule = {
  name: 'or-join',
  summary: 'A join matches on one condition OR another, and has no single key.',
  *find(context) {
    for (const joined of joinsIn(context)) {
      const either = joined.conditions.find((term) => {
        const [first, ...others] = termsOf(term, 'or');
        if (others.length === 0 || !links(term, joined)) return false;
        // An optimiser factors out an equality that every alternative has.
        const shared = termsOf(first).filter((part) =>
          others.every((other) => termsOf(other).some((each) => same(each, part))),
        );
        const isNullSafe = others.every(
          (other) => termsOf(other).length === 2 && termsOf(other).every(({ name }) => name === 'is null'),
        );
        return !isNullSafe && !mayHaveKey({ ...joined, conditions: shared });
      });
      if (!either || mayHaveKey(joined) || hasTinySide(joined, context.model)) continue;
      yield {
        at: joined.join,
        reason: `The join to ${labelOf(joined.table, context.model)} matches on alternatives joined by OR, with no equality that always applies, so the warehouse may compare every pair of rows.`,
        remedy: 'Join once for each alternative, and combine the results so that no match counts twice.',
        keepsRows: 'always',
      };
    }
  },
};
