import { count } from '../../../lib/util/text.js';
import { refsOf } from '../../sql/trace.js';
import type { ProofContext } from '../context.js';
import type { Condition, Fact } from '../evidence.js';
import { auditValues } from './value-audit.js';
import { isRebinding, type Origin, traceOrigins } from './origins.js';
import type { LastGoodComparison, Tolerance, LastGoodChecks } from './last-good-check.js';

/** At this share of its rows, a column has changed as a whole, so a match on the old rows also confirms the new ones. */
const WHOLE_COLUMN = 0.9;

export const RESULT_CONDITIONS: Record<LastGoodComparison['result'], Condition> = {
  agrees: 'confirmed_repair',
  differs: 'changed_values',
  no_baseline: 'unchecked_values',
};

/** What a new expression does to a column, in a pipeline whose old code fails. */
export async function judgeColumn(
  context: ProofContext,
  lastGood: LastGoodChecks,
  origin: Origin,
): Promise<Fact[]> {
  const { node, column, before, after } = origin;
  const name = `${node.name}.${column}`;
  const fact = (condition: Condition, message: string, rows?: number): Fact[] => [
    { condition, node, column, rows, message },
  ];
  const reach = traceOrigins(context.candidate.lineage, [origin]);
  const compare = (tolerance: Tolerance) => lastGood.compare(reach, tolerance);
  if (!after) return fact('unchecked_values', `The change to ${name} was not checked.`);
  if (refsOf(after).length === 0 && !after.isAggregate)
    return fact('masked_values', `${name} reads no column: it is the same in every row.`);

  if (!before) {
    // A reader of a new column is a separate origin. A column that production has must get its old values back.
    const isRestored = context.production
      .find(node.relation)
      ?.columns.some((old) => old.name.toLowerCase() === column);
    const comparison = isRestored ? await compare('column') : undefined;
    return comparison?.result === 'differs' ? fact('changed_values', comparison.detail) : [];
  }
  if (isRebinding(origin)) {
    const { result, detail } = await compare('column');
    const isUnread =
      reach.size === 1 &&
      context.candidate.lineage.graph.childrenOf(node).some(({ kind }) => kind === 'model');
    const condition = result === 'no_baseline' && isUnread ? 'accounted_change' : RESULT_CONDITIONS[result];
    return fact(
      condition,
      `${name} applies the same logic to a different column. ${isUnread && result === 'no_baseline' ? 'No model reads it.' : detail}`,
    );
  }

  const listInputs = (part: typeof after) =>
    String([...new Set(refsOf(part).map((ref) => ref.table + ref.column))].sort());
  const audit =
    listInputs(before) === listInputs(after) ? await auditValues(context, before, after) : undefined;
  if (audit?.changed === 0) return [];
  const { result, detail, hadNulls } = await compare('none');
  const unproven = result === 'differs' ? 'changed_values' : 'unchecked_values';
  if (!audit) {
    if (isRebinding(origin, { ignoringCasts: true }))
      return fact(RESULT_CONDITIONS[result], `${name} has the same logic, with a cast. ${detail}`);
    return fact(unproven, `${name} has new logic, which could not be checked on new rows. ${detail}`);
  }

  const { input, values, changed, blanked, invented, placeholders, nulls, dateFormats } = audit;
  if (blanked > 0)
    return fact(
      'masked_values',
      `${name} is NULL for ${count(blanked, 'row')} whose input (${input}) is a real value, not a placeholder.`,
      blanked,
    );
  if (invented > 0)
    return fact(
      'masked_values',
      `${name} has a value for ${count(invented, 'row')} where ${input} has none.`,
      invented,
    );
  if (placeholders > 0 && nulls === 0 && !hadNulls) {
    return fact(
      'new_nulls',
      `${input} was never NULL, so its ${count(placeholders, 'placeholder')} may be real values that failed to load.`,
      placeholders,
    );
  }
  if (result === 'differs')
    return fact(
      'changed_values',
      `${name} is computed differently in ${count(changed, 'row')}. ${detail}`,
      changed,
    );
  if (audit.isExplained) {
    const conversions = [
      placeholders > 0 && `${count(placeholders, 'placeholder')} as NULL`,
      dateFormats.length > 0 &&
        `${count(changed - placeholders, 'date')} as ${dateFormats.join(' or ')}, the only format that fits them all`,
    ];
    return fact(
      'accounted_change',
      `${name} reads ${conversions.filter(Boolean).join(', and ')}. All other rows of ${input} are unchanged.`,
      changed,
    );
  }
  if (changed >= WHOLE_COLUMN * values && audit.oddShapes <= 1) {
    return fact(
      RESULT_CONDITIONS[result],
      `${name} converts all ${count(values, 'value')} of ${input}, and none becomes NULL. ${detail}`,
    );
  }
  return fact(
    unproven,
    `${name} converts ${count(changed, 'row')} of ${input} differently, and midwatch could not confirm the new values. The other rows are unchanged.`,
    changed,
  );
}
