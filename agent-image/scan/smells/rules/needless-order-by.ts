import { isCertain, withTrailer } from '../analysis/certainty.js';
import { hasCommentOrJinja, removeSpan } from '../edits.js';
import type { RuleContext, SmellRule } from '../rule.js';
import { type Body, type Expr, type QueryNode, within } from '../syntax/tree.js';
import { allTables, findCtes, unwrap, walkBodies, walkSelect } from '../syntax/walk.js';

const USES_INPUT_ORDER =
  /^(listagg|string_agg|group_concat|array_?agg|array_unique_agg|list|json_group_\w+|first|last|any_value|arbitrary|seq[1248]|nextval|array)$/;
const NEEDS_ORDER = /^(row_number|lag|lead|ntile|(first|last|nth)_value)$/;

export const needlessOrderBy: SmellRule = {
  name: 'needless-order-by',
  summary: 'A CTE or subquery is sorted, though nothing uses the order.',
  *find(context) {
    const { model, bodies } = context;
    for (const query of bodies) {
      if (query.kind !== 'query' || !query.order || query.isLimited || query === model.query) continue;
      const core = unwrap(query);
      // TOP and DISTINCT ON pick their rows by the sort.
      if (core.kind === 'select' && core.others.length > 0) continue;
      if (!isCertain(model, withTrailer(model, query.order)) || isOrderUsed(query, context)) continue;
      const cte = findCtes(model.query).find((each) => each.query === query);
      yield {
        at: query.order,
        about: query,
        reason: `${cte ? `The CTE \`${cte.name}\`` : 'This subquery'} is sorted without a LIMIT, and nothing that reads it depends on the order.`,
        remedy: 'Remove the ORDER BY.',
        keepsRows: 'always',
        splices: hasCommentOrJinja(model, query.order) ? undefined : [removeSpan(model, query.order)],
      };
    }
  },
};

function isSensitive({ kind, name, over, detail }: Expr): boolean {
  if (kind !== 'call' || detail === 'ordered' || over?.order.length) return false;
  return (
    USES_INPUT_ORDER.test(name) ||
    NEEDS_ORDER.test(name) ||
    (!!over && name !== 'count' && over.partition.length === 0 && /^(sum|avg)$/.test(name))
  );
}

/** Follows the rows to the outer queries. SQL does not guarantee that they stay in order, but in practice they do, and code relies on it. */
function isOrderUsed(sorted: QueryNode, { model, bodies, selects }: RuleContext): boolean {
  const reached = new Set<Body>([sorted]);
  /** Still in order: only filtered and projected so far. */
  const inOrder = new Set<Body>([sorted]);
  for (const body of reached) {
    const carry = (next: Body, keepsOrder: boolean) => {
      reached.add(next);
      if (keepsOrder && inOrder.has(body)) inOrder.add(next);
    };
    for (const other of bodies) {
      if (other.kind === 'compound' && other.branches.includes(body)) carry(other, false);
      if (other.kind === 'query' && other.body === body && !other.order) carry(other, true);
    }
    for (const select of selects) {
      if (allTables(select).some(({ query }) => query === body))
        carry(select, select.tables.length === 1 && !select.group && !select.distinct);
      const calls = within(body, select) ? walkSelect(select) : [];
      if (calls.some((call) => isSensitive(call) && call.args.some(({ query }) => query === body)))
        return true;
    }
  }
  // A sort that reaches the stored table may be deliberate clustering.
  if (inOrder.has(model.query)) return true;
  const own = walkBodies(sorted);
  // A macro may read the CTE by name, in any way.
  if (model.gaps.some(({ kind, start }) => kind === 'unknown' && start > sorted.end)) return true;
  return [...reached].some((body) => {
    if (own.includes(body)) return false;
    if (body.kind === 'query') return body.isLimited;
    return body.kind === 'select' && (body.others.length > 0 || walkSelect(body).some(isSensitive));
  });
}
