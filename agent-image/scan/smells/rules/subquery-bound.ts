import { filtersIn, isStored, LARGE_ROWS, looksLikeTime, readsItself } from '../analysis/filters.js';
import { trail } from '../analysis/lineage.js';
import { isCorrelated } from '../guards.js';
import type { Rule } from '../rule.js';
import { partsOf, selectsIn, tablesOf } from '../syntax/walk.js';

export const subqueryBound: Rule = {
  name: 'subquery-bound',
  summary: 'A time filter takes its bound from a subquery, which can prevent partition pruning.',
  *find(context) {
    const { model, facts } = context;
    for (const { select, term, subject, operator, bound } of filtersIn(context)) {
      const query = partsOf(bound).find((part) => part.query)?.query;
      if (!query || !operator.startsWith('>') || !looksLikeTime(subject.name) || isCorrelated(query))
        continue;
      const tables = selectsIn(query).flatMap(tablesOf);
      if (!isStored(subject, select, model) || tables.length === 0) continue;
      const table = trail(subject, select).at(-1)?.table;
      const rows = facts.rows?.get((table && model.resolve(table)?.name) ?? '');
      // dbt's usual watermark is everywhere, so it is reported only where the table is known to be large.
      const isUsual =
        readsItself(query, model) ||
        model.incremental.some(({ start, end }) => start <= term.start && term.end <= end);
      if (rows === undefined ? isUsual : rows < LARGE_ROWS) continue;
      yield {
        at: term,
        reason: `The bound on \`${subject.name}\` comes from a subquery, so it is unknown when the query is planned, and some warehouses cannot use it to prune partitions.`,
        remedy: 'Fetch the bound first, and put it in the query as a constant.',
        keepsRows: 'always',
      };
    }
  },
};
