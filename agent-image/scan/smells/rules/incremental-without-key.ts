import { hasUnknownJinja } from '../analysis/certainty.js';
import { findWatermarks } from '../analysis/filters.js';
import { snippet } from '../edits.js';
import type { RuleContext, SmellRule } from '../rule.js';
import { allTables, findColumns, walkExpr } from '../syntax/walk.js';

export const incrementalWithoutKey: SmellRule = {
  name: 'incremental-without-key',
  summary: 'An incremental model has no unique key, and can load a row twice.',
  *find(context) {
    const { relation, head } = context.model;
    const { unique_key, incremental_strategy: strategy = 'merge', ...config } = relation.config;
    if (context.project.kind !== 'dbt' || relation.materialized !== 'incremental' || unique_key) return;
    // A hook may delete what the run is about to load again.
    const hasHook = Object.keys(config).some((key) => /^(pre|post)[-_]hook$/.test(key));
    const how =
      (strategy === 'merge' || strategy === 'delete+insert') && !hasHook && explainDuplicates(context);
    if (!how) return;
    yield {
      at: head,
      about: context.model.query,
      reason: `This incremental model has no \`unique_key\`, so it only appends. ${how}`,
      remedy: "Set `unique_key`. If appending is intended, set `incremental_strategy: 'append'`.",
      keepsRows: 'never',
    };
  },
};

function explainDuplicates(context: RuleContext): string | undefined {
  const { model, selects } = context;
  const watermarks = findWatermarks(context);
  const ownReads = selects.flatMap(allTables).filter((table) => model.resolve(table) === model.relation);
  // Any other read of its own table may be what prevents duplicates.
  if (ownReads.length > watermarks.length || hasUnknownJinja(model)) return undefined;
  if (model.incremental.length === 0 && selects.every(({ where }) => !where))
    return 'Nothing filters its input, so each run adds every row again.';
  for (const { term, subject, operator, bound, query } of watermarks) {
    const items = query.kind === 'query' && query.body.kind === 'select' ? query.body.items : [];
    const parts = [bound, ...items.map(({ expr }) => expr)].flatMap(walkExpr);
    const looksBack = parts.some(({ name }) => name === '-' || name === 'unary -');
    if (operator === '>=' || looksBack)
      return `${snippet(model, term)} also selects rows that were already loaded.`;
    const changed = findColumns(subject).find(({ name }) => /updat|modif|chang/.test(name));
    if (changed) return `A row whose \`${changed.name}\` changes is added again, next to its old version.`;
  }
  return undefined;
}
