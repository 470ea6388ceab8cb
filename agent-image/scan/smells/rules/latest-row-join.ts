import { findJoins, tableLabel } from '../analysis/joins.js';
import { joinColumns } from '../analysis/keys.js';
import { bodyBehind, resolveTable } from '../analysis/lineage.js';
import type { SmellRule } from '../rule.js';
import type { FromTable } from '../syntax/tree.js';
import { isOperator, unwrap } from '../syntax/walk.js';

export const latestRowJoin: SmellRule = {
  name: 'latest-row-join',
  summary: 'A table is joined to its own MAX or MIN to pick one row for each key.',
  *find(context) {
    const { model } = context;
    const identity = (table: FromTable) =>
      table.query ?? model.resolve(table) ?? (table.parts.join('.') || table);
    for (const { select, table, join, conditions } of findJoins(context)) {
      const body = bodyBehind(table);
      const inner = body && unwrap(body);
      if (join.type !== 'inner' || inner?.kind !== 'select' || !inner.group || inner.where || inner.having)
        continue;
      const [from, ...joined] = inner.tables;
      const twin =
        from && joined.length === 0 && select.tables.find((other) => identity(other) === identity(from));
      const matched = joinColumns(table, select);
      const extreme = inner.items.find(
        ({ expr, name = '' }) =>
          /^m(ax|in)$/.test(expr.name) && expr.kind === 'call' && matched.includes(name),
      );
      const column = extreme?.expr.args[0];
      if (!twin || column?.kind !== 'column' || !inner.items.every(({ name = '' }) => matched.includes(name)))
        continue;
      const isSameColumn = conditions.some(
        (term) =>
          isOperator(term, '=') &&
          term.args.some((side) => side.name === column.name && resolveTable(side, select) === twin),
      );
      if (!isSameColumn && !join.using?.includes(column.name)) continue;
      yield {
        at: join,
        reason: `${tableLabel(twin, model)} is read twice: once for the ${extreme?.expr.name.toUpperCase()} of \`${column.name}\`, and again to join to it.`,
        remedy:
          'Read it once, with RANK in a subquery or in QUALIFY, which keeps ties as the join does. The join also drops rows whose key or value is NULL.',
        keepsRows: 'data',
      };
    }
  },
};
