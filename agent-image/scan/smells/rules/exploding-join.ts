import { isCertain, withTrailer } from '../analysis/certainty.js';
import { findJoins, hasTinySide, type Joined, mayBeUsed, tableLabel } from '../analysis/joins.js';
import { matchesOnce } from '../analysis/keys.js';
import { readsAcrossRows, resolveTable } from '../analysis/lineage.js';
import type { SmellRule } from '../rule.js';
import { findColumns, findOrder, walkExpr } from '../syntax/walk.js';

export const explodingJoin: SmellRule = {
  name: 'exploding-join',
  summary: 'A join pairs every row with every other, or multiplies rows that DISTINCT then removes.',
  *find(context) {
    const { model } = context;
    for (const joined of findJoins(context)) {
      const { select, table, join: at } = joined;
      if (hasTinySide(joined, model) || !isCertain(model, withTrailer(model, select))) continue;
      const name = tableLabel(table, model);
      // CROSS JOIN and ON TRUE show that it is intended, unless the pairs are then thrown away.
      const isDeclared = at.type === 'cross' || (at.on && findColumns(at.on).length === 0);
      if (isUnconditional(joined) && (!isDeclared || select.distinct)) {
        yield {
          at,
          reason: `No condition joins ${name} to the other tables, so this is a Cartesian product${select.distinct ? ' that DISTINCT then has to de-duplicate' : ''}.`,
          remedy: select.distinct
            ? 'Add the missing condition, or de-duplicate each side before the join.'
            : 'Add the missing condition, or write CROSS JOIN if every pair is wanted.',
          keepsRows: 'never',
        };
        continue;
      }
      if (at.type !== 'inner' || !select.distinct || select.group) continue;
      if (select.items.some(({ expr }) => readsAcrossRows(expr)) || matchesOnce(table, select, model))
        continue;
      const withoutFilter = { ...select, where: undefined };
      if (findOrder(select, context.bodies) || mayBeUsed({ ...joined, select: withoutFilter }, context))
        continue;
      yield {
        at,
        reason: `${name} only filters here: none of its columns is selected. The join makes a row for each match, and DISTINCT has to remove the duplicates.`,
        remedy: 'Use WHERE EXISTS instead of the join.',
        keepsRows: 'always',
      };
    }
  },
};

function isUnconditional({ select, table, join }: Joined): boolean {
  if (select.tables.some((other) => other.join?.using || other.join?.type.includes('natural'))) return false;
  const conditions = [select.where, ...select.tables.map((other) => other.join?.on)].flatMap(walkExpr);
  const comparisons = conditions.filter(
    ({ kind, name }) => kind !== 'operator' || !['and', 'or', 'not'].includes(name),
  );
  return (
    !join.type.match(/semi|anti/) &&
    comparisons.every((term) => {
      if (walkExpr(term).some(({ kind, name }) => kind === 'query' || (kind === 'macro' && !name)))
        return false;
      const owners = findColumns(term).map((column) => resolveTable(column, select));
      return (
        owners.length < 2 ||
        owners.every((owner) => owner === table) ||
        owners.every((owner) => owner && owner !== table)
      );
    })
  );
}
