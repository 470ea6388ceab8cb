import { count } from '../../../lib/util/text.js';
import { directRefs } from '../../sql/trace.js';
import type { ProofContext } from '../context.js';
import type { Condition, Fact } from '../evidence.js';
import { type LastGoodChecks, withoutConfirmation } from './last-good-check.js';
import { isRebinding, type Origin, traceOrigins } from './origins.js';
import { auditValues } from './value-audit.js';

/** At this share of its rows, a column has changed as a whole, so a match on the old rows also confirms the new ones. */
const WHOLE_COLUMN = 0.9;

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
  if (!after) return fact('unchecked_values', `The change to ${name} was not checked.`);
  if (directRefs(after).length === 0 && !after.isAggregate)
    return fact('masked_values', `${name} reads no column: it is the same in every row.`);

  if (!before) {
    // A reader of a new column is a separate origin. A column that production has must get its old values back.
    const isRestored = context.production
      .find(node.relation)
      ?.columns.some((old) => old.name.toLowerCase() === column);
    const comparison = isRestored ? await lastGood.compare(origin, 'column') : undefined;
    return comparison?.condition === 'changed_values' ? fact('changed_values', comparison.detail) : [];
  }
  if (isRebinding(origin)) {
    const { condition, detail } = await lastGood.compare(origin, 'column');
    const { lineage } = context.candidate;
    const isUnread =
      traceOrigins(lineage, [origin]).size === 1 &&
      lineage.graph.getChildren(node).some(({ kind }) => kind === 'model');
    const subject = `${name} applies the same logic to a different column.`;
    return condition === 'unchecked_values' && isUnread
      ? fact('accounted_change', `${subject} No model reads it.`)
      : fact(condition, `${subject} ${detail}`);
  }

  const listInputs = (part: typeof after) =>
    String([...new Set(directRefs(part).map((ref) => ref.table + ref.column))].sort());
  const audit =
    listInputs(before) === listInputs(after) ? await auditValues(context, before, after) : undefined;
  if (audit?.changed === 0) return [];
  const { condition, detail, hadNulls } = await lastGood.compare(origin, 'none');
  const unproven = withoutConfirmation(condition);
  if (!audit) {
    if (isRebinding(origin, { ignoringCasts: true }))
      return fact(condition, `${name} has the same logic, with a cast. ${detail}`);
    return fact(unproven, `${name} has new logic, which could not be checked on new rows. ${detail}`);
  }

  const { input, values, changed, blanked, invented, placeholders, nulls, dateFormats } = audit;
  if (blanked > 0) {
    const message = `${name} is NULL for ${count(blanked, 'row')} whose input (${input}) is a real value, not a placeholder.`;
    return fact('masked_values', message, blanked);
  }
  if (invented > 0) {
    const message = `${name} has a value for ${count(invented, 'row')} where ${input} has none.`;
    return fact('masked_values', message, invented);
  }
  if (placeholders > 0 && nulls === 0 && !hadNulls) {
    const message = `${input} was never NULL, so its ${count(placeholders, 'placeholder')} may be real values that failed to load.`;
    return fact('new_nulls', message, placeholders);
  }
  if (condition === 'changed_values') {
    const message = `${name} is computed differently in ${count(changed, 'row')}. ${detail}`;
    return fact('changed_values', message, changed);
  }
  if (audit.isExplained) {
    const conversions = [
      placeholders > 0 && `${count(placeholders, 'placeholder')} as NULL`,
      dateFormats.length > 0 &&
        `${count(changed - placeholders, 'date')} as ${dateFormats.join(' or ')}, the only format that fits them all`,
    ];
    const message = `${name} reads ${conversions.filter(Boolean).join(', and ')}. All other rows of ${input} are unchanged.`;
    return fact('accounted_change', message, changed);
  }
  if (changed >= WHOLE_COLUMN * values && audit.oddShapes <= 1) {
    const message = `${name} converts all ${count(values, 'value')} of ${input}, and none becomes NULL. ${detail}`;
    return fact(condition, message);
  }
  const message = `${name} converts ${count(changed, 'row')} of ${input} differently, and midwatch could not confirm the new values. The other rows are unchanged.`;
  return fact(unproven, message, changed);
}
