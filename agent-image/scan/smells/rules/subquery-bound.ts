import { findFilters, isStored, LARGE_ROWS, looksLikeTime, readsItself } from '../analysis/filters.js';
import { traceColumn } from '../analysis/lineage.js';
import { isCorrelated } from '../guards.js';
import type { SmellRule } from '../rule.js';
import { within } from '../syntax/tree.js';
import { findTables, walkExpr } from '../syntax/walk.js';

export const subqueryBound: SmellRule = {
  name: 'subquery-bound',
  summary: 'A time filter takes its bound from a subquery, which can prevent partition pruning.',
  *find(context) {
    const { model, facts } = context;
    for (const { select, term, subject, operator, bound } of findFilters(context)) {
      const query = walkExpr(bound).find((part) => part.query)?.query;
      if (!query || !operator.startsWith('>') || !looksLikeTime(subject.name) || isCorrelated(query))
        continue;
      const tables = findTables(query);
      if (!isStored(subject, select, model) || tables.length === 0) continue;
      const table = traceColumn(subject, select).at(-1)?.table;
      const rows = facts.rows?.get((table && model.resolve(table)?.name) ?? '');
      // dbt's usual watermark is everywhere, so it is reported only where the table is known to be large.
      const isUsual = readsItself(query, model) || model.incremental.some((span) => within(term, span));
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
