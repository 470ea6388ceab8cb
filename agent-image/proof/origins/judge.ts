import { type Reach, ROWS } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import { isSameSql } from '../code-changes.js';
import type { Comparison } from '../comparison.js';
import type { ProofContext } from '../context.js';
import { type Diff, isSame } from '../diff/diff.js';
import type { Fact } from '../evidence.js';
import { LastGoodChecks } from '../last-good/checks.js';
import { withoutConfirmation } from '../last-good/decide.js';
import { judgeColumn } from './judge-column.js';
import { judgeRows } from './judge-rows.js';
import { findNewInputs, isRebinding, type Origin, traceOrigins } from './origins.js';
import { diffQueries } from './same-inputs.js';

export interface RepairReview {
  facts: Fact[];
  lastGood: LastGoodChecks;
  /** What the origins that were judged can alter. Nothing explains a difference outside it. */
  explained: Reach;
  /** What those can alter that nothing confirms or accounts for. */
  unconfirmed: Reach;
}

/**
 * Judges a repair. The old code fails or gives bad rows, so a difference from it is expected. Each origin must
 * instead be confirmed by the last good values, or accounted for row by row. `increments` has the facts of the
 * incremental models whose way of loading changed.
 */
export async function judgeOrigins(
  context: ProofContext,
  comparisons: Comparison[],
  origins: Origin[],
  increments: Map<Node, Fact[]>,
): Promise<RepairReview> {
  const { candidate } = context;
  const rowChanges = await findRowChanges(context, comparisons, origins);
  const columnOrigins = origins.filter(({ column }) => column !== ROWS);
  const judged = new Map<Origin, Fact[]>(
    [...increments].map(([node, facts]) => [{ node, column: ROWS }, facts]),
  );
  const reach = traceOrigins(candidate.lineage, [...columnOrigins, ...rowChanges.keys()]);
  const lastGood = new LastGoodChecks(context, comparisons, reach);
  const edited = origins.filter(({ column }) => column === ROWS).map(({ node }) => node);

  for (const comparison of comparisons) {
    const { node, change } = comparison;
    for (const origin of columnOrigins.filter((each) => each.node === node)) {
      const facts =
        origin.before && isUnchanged(comparison) ? [] : await judgeColumn(context, lastGood, origin, origins);
      const isRetyped = change.retyped_columns.some(({ name }) => name.toLowerCase() === origin.column);
      if (facts.length === 0 && isRetyped) facts.push(await judgeNewType(lastGood, origin));
      if (facts.length > 0) judged.set(origin, facts);
    }
    for (const [origin, local] of rowChanges)
      if (origin.node === node) judged.set(origin, await judgeRows(context, lastGood, origin, local, edited));
  }
  confirmSameRenames(judged);
  // If no origin explains why a model builds again, nothing about it has been checked.
  for (const { node } of candidate.fixed) {
    const upstream = candidate.lineage.graph.upstream(node?.kind === 'model' ? [node] : []);
    const model = upstream.find(({ id }) => id === node?.id);
    if (!model || [...judged.keys()].some((origin) => upstream.includes(origin.node))) continue;
    const origin = { node: model, column: ROWS };
    const { condition, detail } = await lastGood.compare(origin, 'column');
    const message = `${model.name} builds again, and no change to its logic explains why. ${detail}`;
    judged.set(origin, [{ condition: withoutConfirmation(condition), node: model, message }]);
  }
  const isConfirmed = ({ condition }: Fact) =>
    condition === 'confirmed_repair' || condition === 'accounted_change';
  const unconfirmed = [...judged].flatMap(([origin, facts]) => (facts.every(isConfirmed) ? [] : [origin]));
  return {
    facts: [...judged.values()].flat(),
    lastGood,
    explained: traceOrigins(candidate.lineage, [...judged.keys()]),
    unconfirmed: traceOrigins(candidate.lineage, unconfirmed),
  };
}

/** A rename that one column's last good values confirm holds for the totals that read it too. */
function confirmSameRenames(judged: Map<Origin, Fact[]>): void {
  const renames = [...judged].filter(
    ([origin]) => origin.before?.unresolved && origin.column !== ROWS && isRebinding(origin),
  );
  const describe = (origin: Origin) => JSON.stringify([origin.before?.unresolved, findNewInputs(origin)]);
  for (const [origin, [fact]] of renames) {
    const [same] =
      renames.find(
        ([other, [found]]) => found?.condition === 'confirmed_repair' && describe(other) === describe(origin),
      ) ?? [];
    if (!same || fact?.condition !== 'unchecked_values' || !origin.after?.isAggregate) continue;
    const message = `${origin.node.name}.${origin.column} follows the rename that ${same.node.name}.${same.column} confirms.`;
    judged.set(origin, [{ ...fact, condition: 'confirmed_repair', message }]);
  }
}

/** The failing build has the same values in another type. They must be the last good ones, too. */
async function judgeNewType(lastGood: LastGoodChecks, origin: Origin): Promise<Fact> {
  const { node, column } = origin;
  const { condition, detail, reference } = await lastGood.compare(origin, 'column');
  const message = `${node.name}.${column} has a new type, and the same values. ${detail}`;
  return { condition: reference ? condition : 'accounted_change', node, column, message };
}

const isUnchanged = ({ isExact, diff }: Comparison) => isExact && diff !== undefined && isSame(diff);

/** The origins that select other rows, each with its model's old query against the new one where both run. */
async function findRowChanges(context: ProofContext, comparisons: Comparison[], origins: Origin[]) {
  const changes = new Map<Origin, Diff | undefined>();
  for (const comparison of comparisons) {
    const { node, change } = comparison;
    const own = origins.filter((origin) => origin.node === node);
    const old = context.baseline.lineage.graph.get(node.id);
    const rows = own.find(({ column }) => column === ROWS);
    if (isUnchanged(comparison) || (!rows && old && isSameSql(old, node))) continue;
    // Also when the lineage found no change to the rows, since a measurement outranks it.
    const ignored = [...own.map(({ column }) => column), ...(change.unstable ?? [])];
    const local = await diffQueries(context, old, node, ignored);
    if (local ? !isSame(local) : rows) changes.set(rows ?? { node, column: ROWS }, local);
  }
  return changes;
}
