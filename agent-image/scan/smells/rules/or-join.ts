import { findJoins, hasTinySide, linksTables, mayHaveKey, tableLabel } from '../analysis/joins.js';
import type { SmellRule } from '../rule.js';
import { isSameExpr, splitTerms } from '../syntax/walk.js';

export const orJoin: SmellRule = {
  name: 'or-join',
  summary: 'A join matches on one condition OR another, and has no single key.',
  *find(context) {
    for (const joined of findJoins(context)) {
      const either = joined.conditions.find((term) => {
        const [first, ...others] = splitTerms(term, 'or');
        if (others.length === 0 || !linksTables(term, joined)) return false;
        // An optimiser factors out an equality that every alternative has.
        const shared = splitTerms(first).filter((part) =>
          others.every((other) => splitTerms(other).some((each) => isSameExpr(each, part))),
        );
        const isNullSafe = others.every(
          (other) =>
            splitTerms(other).length === 2 && splitTerms(other).every(({ name }) => name === 'is null'),
        );
        return !isNullSafe && !mayHaveKey({ ...joined, conditions: shared });
      });
      if (!either || mayHaveKey(joined) || hasTinySide(joined, context.model)) continue;
      yield {
        at: joined.join,
        reason: `The join to ${tableLabel(joined.table, context.model)} matches on alternatives joined by OR, with no equality that always applies, so the warehouse may compare every pair of rows.`,
        remedy: 'Join once for each alternative, and combine the results so that no match counts twice.',
        keepsRows: 'always',
      };
    }
  },
};
