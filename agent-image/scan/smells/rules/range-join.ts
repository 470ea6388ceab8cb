import { findJoins, hasTinySide, linksTables, mayHaveKey, tableLabel } from '../analysis/joins.js';
import { snippet } from '../edits.js';
import type { SmellRule } from '../rule.js';
import { isOperator } from '../syntax/walk.js';

export const rangeJoin: SmellRule = {
  name: 'range-join',
  summary: 'A join matches on a range alone, with no equality.',
  *find(context) {
    const { model } = context;
    for (const joined of findJoins(context)) {
      const range = joined.conditions.find(
        (term) => isOperator(term, 'between', '<', '<=', '>', '>=') && linksTables(term, joined),
      );
      if (!range || mayHaveKey(joined) || hasTinySide(joined, model)) continue;
      yield {
        at: joined.join,
        reason: `The join to ${tableLabel(joined.table, model)} has a range, ${snippet(model, range)}, and no equality, so some warehouses compare every pair of rows.`,
        remedy:
          'Add an equality on a bucket such as the day or month, with each range expanded across its buckets; or use a window function or ASOF JOIN.',
        keepsRows: 'always',
      };
    }
  },
};
