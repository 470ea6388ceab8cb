import { hasCertainShape } from '../analysis/certainty.js';
import { groupKeys, inputUniqueness } from '../analysis/keys.js';
import { isConstant } from '../analysis/lineage.js';
import { hasCommentOrJinja, removeSpan } from '../edits.js';
import { buildUniquenessGuard } from '../guards.js';
import type { SmellRule } from '../rule.js';
import { findOrder, isSameExpr } from '../syntax/walk.js';

export const redundantGroupBy: SmellRule = {
  name: 'redundant-group-by',
  summary: 'GROUP BY aggregates nothing, and each group has one row.',
  *find({ model, selects, bodies }) {
    for (const select of selects) {
      const { group: at, items, having, qualify, others } = select;
      const keys = groupKeys(select);
      if (!at || !keys || having || qualify || others.length > 0 || !hasCertainShape(model, select)) continue;
      // Any call might be an aggregate that we do not know, unless it is itself grouped by.
      const isKey = ({ expr }: (typeof items)[number]) =>
        expr.kind === 'column' ||
        isConstant(expr) ||
        (at.style === 'keys' && keys.some((key) => isSameExpr(key, expr)));
      if (!items.every(isKey) || findOrder(select, bodies)) continue;
      const shownKeys = items.filter(({ expr }) => keys.some((key) => isSameExpr(key, expr)));
      const proof = inputUniqueness(select, shownKeys, { model });
      if (!proof) continue;
      const splices = hasCommentOrJinja(model, at) ? undefined : [removeSpan(model, at)];
      const reason = `This GROUP BY aggregates nothing, and its rows are unique already: ${proof.why}.`;
      const hit = { at, about: select, reason, remedy: 'Remove the GROUP BY.' };
      if (proof.by === 'code') {
        yield { ...hit, keepsRows: 'always', splices };
        continue;
      }
      const comment = 'Without GROUP BY the rows are the same only while none repeats';
      const guard = buildUniquenessGuard(model, select, splices ?? [], comment);
      yield { ...hit, keepsRows: 'data', splices: guard && splices, guard };
    }
  },
};
