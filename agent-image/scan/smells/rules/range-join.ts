import { hasTinySide, joinsIn, labelOf, links, mayHaveKey } from '../analysis/joins.js';
import { shown } from '../edits.js';
import type { Rule } from '../rule.js';
import { isOperator } from '../syntax/walk.js';

export const rangeJoin: Rule = {
  name: 'range-join',
  summary: 'A join matches on a range alone, with no equality.',
  *find(context) {
    const { model } = context;
    for (const joined of joinsIn(context)) {
      const range = joined.conditions.find(
        (term) => isOperator(term, 'between', '<', '<=', '>', '>=') && links(term, joined),
      );
      if (!range || mayHaveKey(joined) || hasTinySide(joined, model)) continue;
      yield {
        at: joined.join,
        reason: `The join to ${labelOf(joined.table, model)} has a range, ${shown(model, range)}, and no equality, so some warehouses compare every pair of rows.`,
        remedy:
          'Add an equality on a bucket such as the day or month, with each range expanded across its buckets; or use a window function or ASOF JOIN.',
        keepsRows: 'always',
      };
    }
  },
};
