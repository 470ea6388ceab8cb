import { hasCertainShape, isCertain } from '../analysis/certainty.js';
import { withoutDistinct } from '../analysis/keys.js';
import { removeSpan } from '../edits.js';
import { buildUniquenessGuard } from '../guards.js';
import type { SmellRule } from '../rule.js';
import { checkUnion } from './needless-union.js';

export const redundantDistinct: SmellRule = {
  name: 'redundant-distinct',
  summary: 'DISTINCT is applied to rows that are already unique, or that a UNION de-duplicates again.',
  *find({ model, selects, bodies }) {
    // If the UNION is to become UNION ALL, its branches must keep their DISTINCT.
    const underUnion = bodies.flatMap((body) => {
      const isPlain = body.kind === 'compound' && body.operators.every(({ name }) => name === 'union');
      return isPlain && isCertain(model, body) && checkUnion(body, model).length === 0 ? body.branches : [];
    });
    for (const select of selects) {
      const at = select.distinct;
      if (!at || !hasCertainShape(model, select)) continue;
      const proof = withoutDistinct(select, { model });
      const hit = { at, about: select, remedy: 'Remove DISTINCT.', splices: [removeSpan(model, at)] };
      const reason = `DISTINCT has nothing to remove: ${proof?.why}, so the selected rows are already unique.`;
      if (proof?.by === 'code') yield { ...hit, reason, keepsRows: 'always' };
      else if (underUnion.includes(select) && select.others.length === 0)
        yield {
          ...hit,
          reason: 'The UNION around this SELECT removes the same duplicates again.',
          keepsRows: 'always',
        };
      else if (proof) {
        const comment = 'Without DISTINCT the rows are the same only while none repeats';
        const guard = buildUniquenessGuard(model, select, hit.splices, comment);
        yield { ...hit, reason, keepsRows: 'data', splices: guard && hit.splices, guard };
      }
    }
  },
};
