import { isCertain } from '../analysis/certainty.js';
import { resolveColumns, tableLabel } from '../analysis/joins.js';
import type { SmellRule } from '../rule.js';
import { allExprs, findColumns, findCtes, unwrap, walkExpr } from '../syntax/walk.js';

/** With fewer unused columns than this, naming the rest saves little. */
const MIN_UNUSED = 8;

export const wideStarCte: SmellRule = {
  name: 'wide-star-cte',
  summary: 'A `select *` CTE is read more than once, by queries that name their columns.',
  *find({ model, selects }) {
    for (const cte of findCtes(model.query)) {
      const core = unwrap(cte.query);
      if (core.kind !== 'select' || core.distinct || core.tables.length !== 1) continue;
      const [from] = core.tables;
      const star = core.items.find(({ expr }) => expr.kind === 'star' && !expr.detail);
      const relation = from && model.resolve(from);
      if (!star || !from || (relation ? relation.kind === 'seed' : from.kind !== 'name')) continue;
      const reads = selects.flatMap((select) =>
        select.tables.filter(({ query }) => query === cte.query).map((table) => ({ select, table })),
      );
      const namesItsColumns = ({ select, table }: (typeof reads)[number]) =>
        !table.isReshaped &&
        isCertain(model, select) &&
        !select.items.some(({ expr }) =>
          walkExpr(expr).some(
            ({ kind, qualifier }) =>
              kind === 'star' && (qualifier ? qualifier === table.alias : expr.kind === 'star'),
          ),
        );
      if (reads.length < 2 || !reads.every(namesItsColumns)) continue;

      const readers = reads.map(({ select }) => select);
      const columns = [core, ...readers].flatMap(allExprs).flatMap(findColumns);
      const using = readers.flatMap(({ tables }) => tables.flatMap(({ join }) => join?.using ?? []));
      const mentioned = new Set([...columns.map(({ name }) => name), ...using]);
      const all = resolveColumns(from, model);
      const unused = all?.filter((name) => !mentioned.has(name)).length;
      if (unused !== undefined && unused < MIN_UNUSED) continue;
      const width = all ? `all ${all.length} columns` : 'every column';
      yield {
        at: star,
        about: cte,
        reason: `The CTE \`${cte.name}\` takes ${width} of ${tableLabel(from, model)} and is read ${reads.length} times, by queries that name what they need. Some warehouses materialize such a CTE in full, unused columns included.`,
        remedy: 'Name the columns that are used, or read the table directly in each place.',
        keepsRows: 'always',
      };
    }
  },
};
