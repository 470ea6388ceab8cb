// A column that restores the last good values may only resemble the right one.
import { inlineModels, modelsBetween, replaceTables } from '../../pipelines/inline.js';
import { isNumber } from '../../sandbox/dialect.js';
import { countWhere, queryCounts, unlessSqlError } from '../../sandbox/warehouse.js';
import { diffWithLastGood } from '../comparison.js';
import { findColumn, type ProofContext } from '../context.js';
import { type Diff, queryDataset } from '../diff/diff.js';
import type { LastGoodComparison } from '../last-good/checks.js';
import { findLastGood } from '../last-good/reference.js';
import { SIMILAR_SHARE } from '../thresholds.js';
import { findNewInputs, type Origin } from './origins.js';

/** A similar column of the same table that restores as many last good values as the one that the patch reads, or more. */
export async function findRivalColumn(
  context: ProofContext,
  origin: Origin,
  { reference, column }: LastGoodComparison,
): Promise<{ name: string; isBetter: boolean } | undefined> {
  const { warehouse, candidate } = context;
  const { quote, parseType } = warehouse.dialect;
  const { graph, grammar } = candidate.lineage;
  const lastGood = reference && findLastGood(context, reference.node);
  if (!reference || !lastGood) return undefined;
  const countDiffering = (diff: Diff) => diff.columns.find((each) => each.column === column)?.rows ?? 0;
  const kindOf = (type: string) => (isNumber(parseType(type)) ? 'number' : parseType(type).kind);

  for (const ref of findNewInputs(origin)) {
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
    const similar = others.filter((_, at) => differing[at] && differing[at] <= SIMILAR_SHARE * rows);
    for (const other of similar) {
      const list = table.columns.map(
        (each) => `${quote((each === chosen ? other : each).name)} as ${quote(each.name)}`,
      );
      const sql = inlineModels(
        modelsBetween(graph, origin.node, reference.node),
        (each) => replaceTables(each, [[table, `(select ${list.join(', ')} from ${from})`]], grammar),
        grammar,
      );
      const rebuilt = await unlessSqlError(queryDataset(warehouse, sql));
      const diff = rebuilt && (await diffWithLastGood(context, reference.node, lastGood, rebuilt));
      if (
        diff &&
        diff.removed <= reference.diff.removed &&
        countDiffering(diff) <= countDiffering(reference.diff)
      )
        return {
          name: `${source.name}.${other.name}`,
          isBetter: countDiffering(diff) < countDiffering(reference.diff),
        };
    }
  }
  return undefined;
}
