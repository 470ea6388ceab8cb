import { isCertain } from '../analysis/certainty.js';
import { LARGE_ROWS, looksLikeTime } from '../analysis/filters.js';
import { readsAcrossRows } from '../analysis/lineage.js';
import type { Model, ProjectRelation } from '../project/project.js';
import type { SmellRule } from '../rule.js';
import type { Body } from '../syntax/tree.js';
import { allExprs } from '../syntax/walk.js';

export const fullRebuild: SmellRule = {
  name: 'full-rebuild',
  summary: 'A large table is rebuilt in full on every run.',
  *find({ model, facts, project }) {
    const { relation, head: at, query: about } = model;
    if (relation.materialized !== 'table' || !model.isWhole) return;
    const remedy = 'Make it incremental, with a unique key and a lookback for late rows.';
    const rows = facts.rows?.get(relation.name);
    if (rows !== undefined) {
      const reason = `All ${rows.toLocaleString('en')} rows are rebuilt on every run.`;
      if (rows >= LARGE_ROWS) yield { at, about, reason, remedy, keepsRows: 'data' };
      return;
    }
    const parent =
      project.kind === 'dbt' && isCertain(model, about) ? findCopiedRelation(about, model) : undefined;
    // Only large tables are clustered, so `cluster_by` is evidence of size.
    const clustering = [parent?.config.cluster_by].flat();
    if (parent?.materialized !== 'incremental') return;
    if (!clustering.some((key) => typeof key === 'string' && looksLikeTime(key))) return;
    const reason = `Every run copies all of \`${parent.name}\` row for row, though that table is large enough to be incremental and clustered.`;
    yield { at, about, reason, remedy, keepsRows: 'data' };
  },
};

/** The relation that the query copies row for row, with no filter or aggregation. */
function findCopiedRelation(body: Body, model: Model): ProjectRelation | undefined {
  if (body.kind === 'query') return body.isLimited ? undefined : findCopiedRelation(body.body, model);
  if (body.kind !== 'select' || body.where || body.group || body.distinct || body.qualify) return undefined;
  const [first, ...joined] = body.tables;
  const looksAcrossRows = allExprs(body).some(readsAcrossRows);
  if (!first || first.isReshaped || looksAcrossRows || joined.some(({ join }) => join?.type !== 'left'))
    return undefined;
  return first.query ? findCopiedRelation(first.query, model) : model.resolve(first);
}
