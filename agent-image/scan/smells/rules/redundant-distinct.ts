import { splice } from '../../../sql/tokens.js';
import { hasCertainShape, isCertain } from '../analysis/certainty.js';
import { withoutDistinct } from '../analysis/keys.js';
import { removal } from '../edits.js';
import { noRepeats } from '../guards.js';
import type { Rule } from '../rule.js';
import { judgeUnion } from './needless-union.js';

export const redundantDistinct: Rule = {
  name: 'redundant-distinct',
  summary: 'DISTINCT is applied to rows that are already unique, or that a UNION de-duplicates again.',
  *find({ model, selects, bodies }) {
    // If the UNION is to become UNION ALL, its branches must keep their DISTINCT.
    const underUnion = bodies.flatMap((body) => {
      const isPlain = body.kind === 'compound' && body.operators.every(({ name }) => name === 'union');
      return isPlain && isCertain(model, body) && judgeUnion(body, model).length === 0 ? body.branches : [];
    });
    for (const select of selects) {
      const at = select.distinct;
      if (!at || !hasCertainShape(model, select)) continue;
      const proof = withoutDistinct(select, { model });
      const hit = { at, about: select, remedy: 'Remove DISTINCT.', splices: [removal(model, at)] };
      const reason = `DISTINCT has nothing to remove: ${proof?.why}, so the selected rows are already unique.`;
      if (proof?.by === 'code') yield { ...hit, reason, keepsRows: 'always' };
      else if (underUnion.includes(select) && select.others.length === 0)
        yield {
          ...hit,
          reason: 'The UNION around this SELECT removes the same duplicates again.',
          keepsRows: 'always',
        };
      else if (proof) {
        const rows = splice(model.text.slice(0, select.end), hit.splices).slice(select.start);
        const guard = noRepeats(
          model,
          select,
          rows,
          'Without DISTINCT the rows are the same only while none repeats',
        );
        yield { ...hit, reason, keepsRows: 'data', splices: guard && hit.splices, guard };
      }
    }
  },
};
