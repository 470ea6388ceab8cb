import { findWatermarks, LARGE_ROWS, looksLikeTime } from '../analysis/filters.js';
import { snippet } from '../edits.js';
import type { Hit, RuleContext, SmellRule } from '../rule.js';
import { findColumns, isOperator, splitTerms } from '../syntax/walk.js';

const CAVEAT =
  'A key whose old row lies outside that window would be inserted again, so add a uniqueness test on the key.';

export const unboundedMerge: SmellRule = {
  name: 'unbounded-merge',
  summary: 'A merge looks for its keys in the whole target table.',
  find(context) {
    const rows = context.facts.rows?.get(context.model.relation.name);
    if (rows !== undefined && rows < LARGE_ROWS) return [];
    return context.model.merge
      ? checkMergeStatement(context)
      : checkIncrementalModel(context, rows !== undefined);
  },
};

function checkMergeStatement({ model }: RuleContext): Hit[] {
  const { on, alias } = model.merge ?? {};
  const isKeyMatch = splitTerms(on).every((term) => {
    const columns = findColumns(term);
    const own = columns.filter(({ qualifier }) => qualifier === alias);
    if (columns.some(({ name }) => looksLikeTime(name))) return false;
    return isOperator(term, '=') && own.length === 1 && columns.length === 2;
  });
  if (!on || !isKeyMatch) return [];
  const reason = `The MERGE matches on ${snippet(model, on)} alone, so nothing limits which part of \`${model.relation.name}\` is searched.`;
  const remedy = `If the target is large, add a condition on its time column. ${CAVEAT}`;
  return [{ at: on, reason, remedy, keepsRows: 'data' }];
}

function checkIncrementalModel(context: RuleContext, isLarge: boolean): Hit[] {
  const { relation, head } = context.model;
  const { unique_key, incremental_strategy: strategy = 'merge', ...config } = relation.config;
  const keys = [unique_key].flat();
  if (relation.materialized !== 'incremental' || config.incremental_predicates || config.predicates)
    return [];
  if (strategy !== 'merge' && strategy !== 'delete+insert') return [];
  // A warehouse can prune the target by the range of a key that the table is ordered by.
  const clustering = [config.cluster_by].flat();
  const isUnordered = (key: unknown) =>
    typeof key === 'string' && !looksLikeTime(key.toLowerCase()) && !clustering.includes(key);
  if (!keys.every(isUnordered)) return [];
  if (keys.length === 0 || (!isLarge && findWatermarks(context).length === 0)) return [];
  const reason = `Each run matches its new rows on \`${keys.join(', ')}\`, with no \`incremental_predicates\` to limit which part of the table is searched.`;
  const remedy = `${isLarge ? 'Add' : 'If the table is large, add'} \`incremental_predicates\` on its time column. ${CAVEAT}`;
  return [{ at: head, reason, remedy, keepsRows: 'data' }];
}
