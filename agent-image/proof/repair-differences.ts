// Every difference that is measured in a repair must be explained by an origin, or reported. Lineage only predicts.
import { count, number } from '../../lib/util/text.js';
import { ROWS } from '../lineage/lineage.js';
import { findColumnNature } from './column-nature.js';
import { type Comparison, describeAgainstLastGood } from './comparison.js';
import type { ProofContext } from './context.js';
import type { Diff } from './diff/diff.js';
import { isIdName } from './diff/keys.js';
import type { Effect, Fact } from './evidence.js';
import { findLastGood } from './last-good/reference.js';
import type { RepairReview } from './origins/judge.js';
import { valueFacts } from './table-facts.js';
import { MOST_ROWS } from './thresholds.js';

const isMost = (rows: number, of: number) => rows >= MOST_ROWS.rows && rows > MOST_ROWS.share * of;

/** What a repair does to one table, described against its last good values where it has any. */
export async function measureRepairEffect(
  context: ProofContext,
  review: RepairReview,
  comparison: Comparison,
): Promise<{ effect: Effect; facts: Fact[] }> {
  const { node, isExact, diff } = comparison;
  const tables = findLastGood(context, node);
  const lastGood = await review.lastGood.loadDiff(node);
  const change =
    isExact && tables && lastGood
      ? await describeAgainstLastGood(context, comparison, tables, lastGood)
      : comparison.change;

  const isWithin = (reach: RepairReview['explained'], { column }: Fact) => {
    const reached = reach.get(node.id);
    const key = diff?.pairing.key ?? [];
    const changesKey = key.length === 0 || key.some((name) => reached?.has(name.toLowerCase()));
    return (
      reached !== undefined && (column ? reached.has(column.toLowerCase()) : reached.has(ROWS) || changesKey)
    );
  };
  const onSameInputs = isExact ? valueFacts(context, comparison) : [];
  const unexplained = onSameInputs.filter((fact) => !isWithin(review.explained, fact));
  const unconfirmed = onSameInputs.filter((fact) => isWithin(review.unconfirmed, fact));
  const againstBase = (fact: Fact) => ({
    ...fact,
    message: `${fact.message} That is against the failing build.`,
  });
  const facts = [
    ...(lastGood ? await lastGoodFacts(context, review, comparison, lastGood) : unconfirmed.map(againstBase)),
    ...unexplained
      .map(againstBase)
      .map((fact) => ({ ...fact, message: `${fact.message} No edit to a query explains it.` })),
  ];

  const mayAlter = isExact
    ? unconfirmed
    : [...(review.unconfirmed.get(node.id)?.keys() ?? [])].map((column) => ({ column }));
  const altered = new Set([...mayAlter, ...facts].map(({ column = ROWS }) => column.toLowerCase()));
  for (const { name } of review.unconfirmed.has(node.id) ? change.retyped_columns : [])
    altered.add(name.toLowerCase());
  const altersRows = altered.delete(ROWS);
  return { effect: { node, change, columns: [...altered], altersRows }, facts };
}

/** Newly loaded rows explain a few differences from the last good table, and any change in a total that they enter. */
async function lastGoodFacts(
  context: ProofContext,
  review: RepairReview,
  { node }: Comparison,
  { removed, changed, rowsBefore, pairing, duplicates, isKeyDeclared }: Diff,
): Promise<Fact[]> {
  const isUnconfirmed = (column: string) =>
    review.unconfirmed.get(node.id)?.has(column.toLowerCase()) ?? false;
  const natures = new Map(
    pairing.pairs.map(({ name }) => [name, findColumnNature(context.candidate, node, name)]),
  );
  const key = pairing.isUnique ? pairing.key : [...natures.keys()];
  const isKeyStable = key.every((name) => !natures.get(name)?.isVolatile && !natures.get(name)?.isAggregate);
  const facts: Fact[] = [];
  const isSuspect = [ROWS, ...key].some(isUnconfirmed);
  if (isKeyStable && removed > 0 && (isSuspect || isMost(removed, rowsBefore))) {
    const message = `${node.name} is missing ${number(removed)} of its ${count(rowsBefore, 'last good row')}.`;
    facts.push({ condition: isSuspect ? 'lost_rows' : 'unchecked_values', node, rows: removed, message });
  }

  // A declared key is reported with every other change's duplicates.
  if (
    !isKeyDeclared &&
    duplicates.before === 0 &&
    duplicates.after > 0 &&
    pairing.key.length > 0 &&
    pairing.key.every(isIdName)
  ) {
    const message = `${node.name} was unique on ${pairing.key.join(', ')}, and now has ${count(duplicates.after, 'duplicate row')}. Check that the source was not loaded twice.`;
    facts.push({ condition: 'unchecked_values', node, rows: duplicates.after, message });
  }

  const reference = changed > 0 ? await review.lastGood.loadReference(node) : undefined;
  if (!reference) return facts;
  const { unchangedRows, columns } = reference.counts;
  for (const { name: column, altered, nulled } of columns) {
    const { isVolatile, isAggregate } = natures.get(column) ?? {};
    const rows = altered + nulled;
    const isReached = review.explained.get(node.id)?.has(column.toLowerCase());
    const isEvidence = !isVolatile && (!isAggregate || (isReached && reference.showsNewRows));
    if (!isEvidence || !(isUnconfirmed(column) ? rows > 0 : isMost(rows, unchangedRows))) continue;
    const found = `${node.name}.${column} differs from its last good value in ${number(rows)} of ${count(unchangedRows, 'otherwise unchanged row')}.`;
    const examples = () => review.lastGood.describeAlteredRows(reference, column);
    facts.push(
      isReached
        ? { condition: 'changed_values', node, column, rows, message: found, examples }
        : {
            condition: 'unchecked_values',
            node,
            column,
            rows,
            message: `${found} No edit reaches it, so check its source.`,
          },
    );
  }
  return facts;
}
