import { isCertain } from '../analysis/certainty.js';
import { findWatermarks } from '../analysis/filters.js';
import { snippet } from '../edits.js';
import type { SmellRule } from '../rule.js';
import type { Expr } from '../syntax/tree.js';
import { unwrap } from '../syntax/walk.js';

const PASSES_NULL = /^(cast|[-+]|date_?add|timestampadd|date_trunc|date|to_(date|timestamp\w*))$/;

export const nullWatermark: SmellRule = {
  name: 'null-watermark',
  summary: 'An incremental filter compares with a MAX that is NULL while the table is empty.',
  *find(context) {
    const { model } = context;
    const [first] = findWatermarks(context)
      .filter(({ term, bound }) => isCertain(model, term) && isNullWhenEmpty(bound))
      .toSorted((a, b) => a.term.start - b.term.start);
    if (!first) return;
    yield {
      at: first.term,
      reason: `If this table is ever empty, the MAX that ${snippet(model, first.subject)} is compared with is NULL. That run and every later one then load no rows, without an error.`,
      remedy: 'Wrap the MAX in COALESCE, with a value before all the data.',
      keepsRows: 'never',
    };
  },
};

function isNullWhenEmpty({ kind, name, args, query }: Expr): boolean {
  const core = query && unwrap(query);
  if (!core)
    return (kind === 'call' && name === 'max') || (PASSES_NULL.test(name) && args.some(isNullWhenEmpty));
  if (core.kind !== 'select' || core.tables.length !== 1 || core.tables[0]?.query) return false;
  return core.items.some(({ expr }) => isNullWhenEmpty(expr));
}
