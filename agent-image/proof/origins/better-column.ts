// A few rows that differ from their last good values may be updates, or a sign that a similar column was read.
import { isDeepStrictEqual } from 'node:util';
import { inlineModels, modelsBetween, replaceTables } from '../../pipelines/inline.js';
import { isNumber } from '../../sandbox/dialect.js';
import { countWhere, queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { directRefs } from '../../sql/trace.js';
import { diffWithLastGood } from '../comparison.js';
import { findColumn, type ProofContext } from '../context.js';
import { type Diff, queryDataset } from '../diff/diff.js';
import type { LastGoodComparison } from '../last-good/checks.js';
import { findLastGood } from '../last-good/reference.js';
import { CHURN } from '../thresholds.js';
import type { Origin } from './origins.js';

/** Another column of the same table that restores more last good values than the one that the patch reads. */
export async function findBetterColumn(
  context: ProofContext,
  { node, before, after }: Origin,
  { reference, column }: LastGoodComparison,
): Promise<string | undefined> {
  const { warehouse, candidate } = context;
  const { quote, parseType } = warehouse.dialect;
  const { graph, grammar } = candidate.lineage;
  const lastGood = reference && findLastGood(context, reference.node);
  if (!reference || !lastGood || !before || !after) return undefined;
  const countDiffering = (diff: Diff) => diff.columns.find((each) => each.column === column)?.rows ?? 0;
  const kindOf = (type: string) => (isNumber(parseType(type)) ? 'number' : parseType(type).kind);

  for (const ref of directRefs(after).filter(
    (each) => !directRefs(before).some((old) => isDeepStrictEqual(old, each)),
  )) {
    const source = graph.get(ref.table);
    const table = candidate.find(source?.relation);
    const chosen = findColumn(candidate, ref);
    if (!source || !table || !chosen) continue;
    const from = candidate.sqlName(table);
    const others = table.columns.filter(
      (other) => other !== chosen && kindOf(other.type) === kindOf(chosen.type),
    );
    const tests = others.map(({ name }) =>
      countWhere(`${quote(name)} is distinct from ${quote(chosen.name)}`),
    );
    const [rows = 0, ...differing] =
      (await unlessSqlError(
        queryCounts(warehouse, `select ${['count(*)', ...tests].join(', ')} from ${from}`),
      )) ?? [];
    const similar = others.filter((_, at) => differing[at] && differing[at] <= CHURN.wholeTable * rows);
    for (const other of similar) {
      const list = table.columns.map(
        (each) => `${quote((each === chosen ? other : each).name)} as ${quote(each.name)}`,
      );
      const sql = inlineModels(
        modelsBetween(graph, node, reference.node),
        (each) => replaceTables(each, [[table, `(select ${list.join(', ')} from ${from})`]], grammar),
        grammar,
      );
      const rebuilt = await unlessSqlError(queryDataset(warehouse, sql));
      const diff = rebuilt && (await diffWithLastGood(context, reference.node, lastGood, rebuilt));
      if (
        diff &&
        diff.removed <= reference.diff.removed &&
        countDiffering(diff) < countDiffering(reference.diff)
      )
        return `${source.name}.${other.name}`;
    }
  }
  return undefined;
}
