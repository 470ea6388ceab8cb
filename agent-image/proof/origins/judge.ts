import { type Reach, ROWS } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import { queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { isSameSql } from '../code-changes.js';
import type { Comparison } from '../comparison.js';
import type { ProofContext } from '../context.js';
import { diff, type Diff, isSame, queryDataset } from '../diff/diff.js';
import type { Fact } from '../evidence.js';
import { judgeColumn } from './judge-column.js';
import { judgeRows } from './judge-rows.js';
import { LastGoodChecks, withoutConfirmation } from './last-good-check.js';
import type { Origin } from './origins.js';

interface RepairReview {
  facts: Fact[];
  /** The origins that nothing confirms or accounts for. */
  unconfirmed: Origin[];
}

/**
 * Judges a repair. The old code fails or gives bad rows, so a difference from it is expected. Each origin must
 * instead be confirmed by the last good values, or accounted for row by row.
 */
export async function judgeOrigins(
  context: ProofContext,
  comparisons: Comparison[],
  origins: Origin[],
  reach: Reach,
): Promise<RepairReview> {
  const { baseline, candidate } = context;
  const lastGood = new LastGoodChecks(context, reach);
  const review: RepairReview = { facts: [], unconfirmed: [] };
  const record = (origin: Origin, facts: Fact[]) => {
    review.facts.push(...facts);
    if (facts.some(({ condition }) => !/^(confirmed_repair|accounted_change)$/.test(condition)))
      review.unconfirmed.push(origin);
  };
  const edited = origins.filter(({ column }) => column === ROWS).map(({ node }) => node);

  for (const { node, isExact, diff: exact, change } of comparisons) {
    const own = origins.filter((origin) => origin.node === node);
    const columns = own.filter(({ column }) => column !== ROWS);
    const isUnchanged = isExact && exact && isSame(exact);
    for (const origin of columns.filter(({ before }) => !isUnchanged || !before))
      record(origin, await judgeColumn(context, lastGood, origin));

    const old = baseline.lineage.graph.get(node.id);
    const rows = own.find(({ column }) => column === ROWS);
    if (isUnchanged || (!rows && old && isSameSql(old, node))) continue;
    // Also when the lineage found no change to the rows, since it can miss one.
    const ignored = [...columns.map(({ column }) => column), ...(change.unstable ?? [])];
    const local = await diffQueries(context, old, node, ignored);
    const origin = rows ?? { node, column: ROWS };
    if (local ? !isSame(local) : rows)
      record(origin, await judgeRows(context, lastGood, origin, local, edited));
  }
  // If no origin explains why a model builds again, nothing about it has been checked.
  for (const { node } of candidate.fixed) {
    const upstream = candidate.lineage.graph.upstream(node?.kind === 'model' ? [node] : []);
    const model = upstream.find(({ id }) => id === node?.id);
    if (!model || review.facts.some((fact) => upstream.some(({ id }) => id === fact.node?.id))) continue;
    const origin = { node: model, column: ROWS };
    const { condition, detail } = await lastGood.compare(origin, 'column');
    const message = `${model.name} builds again, and no change to its logic explains why. ${detail}`;
    record(origin, [{ condition: withoutConfirmation(condition), node: model, message }]);
  }
  return review;
}

/** Compares the old and new query on the unchanged columns only, so the old one often runs despite its fault. */
async function diffQueries(
  { warehouse }: ProofContext,
  old: Node | undefined,
  node: Node,
  ignored: string[],
): Promise<Diff | undefined> {
  if (!old?.sql || !node.sql) return undefined;
  const before = await unlessSqlError(queryDataset(warehouse, old.sql));
  const after = await unlessSqlError(queryDataset(warehouse, node.sql));
  if (!before || !after) return undefined;
  const whole = await unlessSqlError(diff(warehouse, before, after, node.keys, ignored));
  if (whole) return whole;

  // An unchanged column may fail on the rows that a new filter drops. Without it, only lost rows can be detected.
  const failing: string[] = [];
  for (const { name } of before.columns) {
    const probe = `select max(hash(${warehouse.dialect.quote(name)})) from ${before.from} as dataset`;
    if (!(await unlessSqlError(queryCounts(warehouse, probe)))) failing.push(name);
  }
  const rest = await unlessSqlError(diff(warehouse, before, after, node.keys, [...ignored, ...failing]));
  return rest && rest.removed > rest.duplicates.before ? rest : undefined;
}
