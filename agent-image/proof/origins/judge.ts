import { type Reach, ROWS } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import { queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { isSameSql } from '../candidate.js';
import type { Comparison, ProofContext } from '../comparison.js';
import { datasetOf, diff, type Diff, isSame } from '../diff/diff.js';
import type { Fact } from '../evidence.js';
import { judgeColumn } from './judge-column.js';
import { judgeRows } from './judge-rows.js';
import { LastGoodChecks } from './last-good-check.js';
import { type Origin, startOf } from './origins.js';

export interface Judgement {
  facts: Fact[];
  /** The origins that nothing confirms or accounts for. */
  doubtful: Origin[];
}

/**
 * Judges a repair. The old code fails or gives bad rows, so a difference from it is expected. Each origin must
 * instead be confirmed by the last good values, or accounted for row by row.
 */
export async function judgeOrigins(
  bench: ProofContext,
  comparisons: Comparison[],
  origins: Origin[],
  reach: Reach,
): Promise<Judgement> {
  const { baseline, candidate } = bench;
  const witnesses = new LastGoodChecks(bench, reach);
  const judgement: Judgement = { facts: [], doubtful: [] };
  const record = (origin: Origin, facts: Fact[]) => {
    judgement.facts.push(...facts);
    if (facts.some(({ condition }) => !/^(confirmed_repair|accounted_change)$/.test(condition)))
      judgement.doubtful.push(origin);
  };
  const edited = origins.filter(({ column }) => column === ROWS).map(({ node }) => node);

  for (const { node, isExact, diff: exact, change } of comparisons) {
    const own = origins.filter((origin) => origin.node === node);
    const columns = own.filter(({ column }) => column !== ROWS);
    const isUnchanged = isExact && exact && isSame(exact);
    for (const origin of columns.filter(({ before }) => !isUnchanged || !before))
      record(origin, await judgeColumn(bench, witnesses, origin));

    const old = baseline.lineage.graph.get(node.id);
    const rows = own.find(({ column }) => column === ROWS);
    if (isUnchanged || (!rows && old && isSameSql(old, node))) continue;
    // Also where the lineage saw no new rows: it only suggests.
    const local = await sideBySide(bench, old, node, [
      ...columns.map(({ column }) => column),
      ...(change.unstable ?? []),
    ]);
    const origin = rows ?? { node, column: ROWS };
    if (local ? !isSame(local) : rows)
      record(origin, await judgeRows(bench, witnesses, origin, local, edited));
  }
  // Something made it build. If the lineage cannot say what, nothing has been checked.
  for (const { node } of candidate.fixed) {
    const above = candidate.lineage.graph.upstream(node?.kind === 'model' ? [node] : []);
    const model = above.find(({ id }) => id === node?.id);
    if (!model || judgement.facts.some((fact) => above.some(({ id }) => id === fact.node?.id))) continue;
    const origin = { node: model, column: ROWS };
    const { says, detail } = await witnesses.ask(candidate.lineage.reach(startOf(bench, origin)), 'column');
    const message = `${model.name} builds again, and no change to its logic explains why. ${detail}`;
    record(origin, [
      { condition: says === 'differs' ? 'changed_values' : 'unchecked_values', node: model, message },
    ]);
  }
  return judgement;
}

/** The old query is asked only for the columns that are not in question, so it often runs despite its fault. */
async function sideBySide(
  { warehouse }: ProofContext,
  old: Node | undefined,
  node: Node,
  ignored: string[],
): Promise<Diff | undefined> {
  if (!old?.sql || !node.sql) return undefined;
  const [before, after] = [
    await unlessSqlError(datasetOf(warehouse, old.sql)),
    await unlessSqlError(datasetOf(warehouse, node.sql)),
  ];
  if (!before || !after) return undefined;
  const whole = await unlessSqlError(diff(warehouse, before, after, node.keys, ignored));
  if (whole) return whole;

  // A column whose code is the same fails on the rows that a new filter drops. Only a loss can be seen so.
  const failing: string[] = [];
  for (const { name } of before.columns) {
    if (
      !(await unlessSqlError(
        queryCounts(
          warehouse,
          `select max(hash(${warehouse.dialect.quote(name)})) from ${before.from} as dataset`,
        ),
      ))
    )
      failing.push(name);
  }
  const rest = await unlessSqlError(diff(warehouse, before, after, node.keys, [...ignored, ...failing]));
  return rest && rest.removed > rest.duplicates.before ? rest : undefined;
}
