import { findJoins, type Joined, mayBeUsed, tableLabel } from '../analysis/joins.js';
import { joinColumns, matchesOnce } from '../analysis/keys.js';
import { hasCommentOrJinja, removeSpan, textAt } from '../edits.js';
import { buildGuard, type Guard } from '../guards.js';
import type { Model } from '../project/project.js';
import type { SmellRule } from '../rule.js';

export const unusedJoin: SmellRule = {
  name: 'unused-join',
  summary: 'A LEFT JOIN adds no column that is used.',
  *find(context) {
    const { model } = context;
    for (const joined of findJoins(context)) {
      const { select, table, join: at } = joined;
      if (at.type !== 'left' || mayBeUsed(joined, context)) continue;
      const proof = matchesOnce(table, select, model);
      const unused = `No column of ${tableLabel(table, model)} is used outside this LEFT JOIN`;
      const splices = hasCommentOrJinja(model, at) ? undefined : [removeSpan(model, at)];
      if (proof) {
        const reason = `${unused}, and it matches at most one row: ${proof.why}.`;
        const keepsRows = proof.by === 'code' ? 'always' : 'data';
        yield { at, reason, remedy: 'Remove the join.', keepsRows, splices };
      } else {
        const guard = buildKeyGuard(joined, model);
        const reason = `${unused}, so it can only duplicate rows.`;
        const remedy = 'If it matches at most one row, remove it, with a test that its key is unique.';
        yield { at, reason, remedy, keepsRows: 'data', splices: guard && splices, guard };
      }
    }
  },
};

function buildKeyGuard({ select, table, join }: Joined, model: Model): Guard | undefined {
  const columns = joinColumns(table, select);
  const condition = textAt(model, { start: table.end, end: join.end });
  // Quoted names have lost their case by now.
  if (columns.length === 0 || condition.includes('"')) return undefined;
  const key = columns.join(', ');
  const check = [
    `select ${key}, count(*) as copies`,
    'from guarded',
    `where ${columns.map((column) => `${column} is not null`).join(' and ')}`,
    `group by ${key}`,
    'having count(*) > 1',
  ].join('\n');
  const comment = `${model.relation.name} no longer joins to these rows, which changes nothing only while each key is here once`;
  return buildGuard(model, [table], `select * from ${textAt(model, table)}`, check, comment);
}
