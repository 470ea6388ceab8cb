// Decides what a column's new logic means, from its measurements alone.
import { count } from '../../../lib/util/text.js';
import type { Fact } from '../evidence.js';
import { type LastGoodResult, withoutConfirmation } from '../last-good/decide.js';
import { WHOLE_COLUMN } from '../thresholds.js';
import type { ValueAudit } from './value-audit.js';

export type Decision = Pick<Fact, 'condition' | 'message' | 'rows'>;

export interface NewLogic {
  /** As `table.column`. */
  name: string;
  /** With no tolerance. */
  lastGood: LastGoodResult;
  /** Absent when the expression cannot be run by itself. */
  audit?: ValueAudit;
  /** The old logic read the same columns, so the audit compares the two on every row. */
  hasSameInputs: boolean;
  /** Rows that hold a default value which the patch adds, where its inputs may be NULL. */
  defaulted: number;
  /** The rows that have last good values go through all of the new logic. */
  isTested: boolean;
  /** Another column of the model that reads the same input, and whose logic is unchanged. */
  otherReader?: string;
}

/** `undefined` when it gives the same value as the old logic in every row. */
export function decideNewLogic(logic: NewLogic): Decision | undefined {
  const { name, audit, defaulted, lastGood } = logic;
  if (defaulted > 0) {
    const message = `${name} now has a default for a missing input, and ${count(defaulted, 'row has', 'rows have')} that value.`;
    return { condition: 'masked_values', message, rows: defaulted };
  }
  if (audit && logic.hasSameInputs) return audit.changed > 0 ? decideConversion(logic, audit) : undefined;

  const { condition, detail, hadNulls } = lastGood;
  if (audit && audit.blanked > 0 && (hadNulls || condition !== 'changed_values')) {
    const message = `${name} has new logic, which gives NULL for ${count(audit.blanked, 'row')} where ${audit.input} has a value. ${detail}`;
    return { condition: withoutConfirmation(condition), message };
  }
  if (!logic.isTested) {
    const message = `${name} has new logic, which the old rows may not test. ${detail}`;
    return { condition: withoutConfirmation(condition), message };
  }
  return { condition, message: `${name} has new logic. ${detail}` };
}

function decideConversion({ name, lastGood, otherReader }: NewLogic, audit: ValueAudit): Decision {
  const { input, values, changed, blanked, invented, placeholders, nulls, dateFormats, unfaithful } = audit;
  const { condition, detail, hadNulls } = lastGood;
  if (audit.dividedByZero === changed) {
    const message = `${name} is NULL in ${count(changed, 'row')} where it divided by zero. All other rows are unchanged.`;
    return { condition: 'accounted_change', message, rows: changed };
  }
  if (blanked > 0) {
    const message = `${name} is NULL for ${count(blanked, 'row')} whose input (${input}) is a real value, not a placeholder.`;
    return { condition: 'masked_values', message, rows: blanked };
  }
  if (invented > 0) {
    const message = `${name} has a value for ${count(invented, 'row')} where ${input} has none.`;
    return { condition: 'masked_values', message, rows: invented };
  }
  if (placeholders > 0 && nulls === 0 && !hadNulls) {
    const message = `${input} was never NULL, so its ${count(placeholders, 'placeholder')} may be real values that failed to load.`;
    return { condition: 'new_nulls', message, rows: placeholders };
  }
  const decide = (result: Decision['condition'], message: string) => ({
    condition: result,
    message,
    rows: changed,
  });
  if (condition === 'changed_values')
    return decide(condition, `${name} is computed differently in ${count(changed, 'row')}. ${detail}`);
  if (audit.isExplained) {
    const conversions = [
      placeholders > 0 && `${count(placeholders, 'placeholder')} as NULL`,
      dateFormats.length > 0 &&
        `${count(changed - placeholders, 'date')} as ${dateFormats.join(' or ')}, the only format that fits them all`,
    ];
    const message = `${name} reads ${conversions.filter(Boolean).join(', and ')}. All other rows of ${input} are unchanged.`;
    return decide('accounted_change', message);
  }
  if (changed >= WHOLE_COLUMN * values && (audit.oddShapes <= 1 || unfaithful === 0))
    return {
      condition,
      message: `${name} converts all ${count(values, 'value')} of ${input}, and none becomes NULL. ${detail}`,
    };

  // The last good values may not test the rows that changed, so each must be read from its input.
  const converts = `${name} converts ${count(changed, 'row')} of ${input} differently`;
  if (unfaithful > 0)
    return decide(
      withoutConfirmation(condition),
      `${converts}, and midwatch could not confirm the new values. The other rows are unchanged.`,
    );
  if (otherReader)
    return decide(
      withoutConfirmation(condition),
      `${converts}, but ${otherReader} still reads those rows in the old way.`,
    );
  const message = `${converts}, and each result has the same digits and sign, or text, as its input. ${detail}`;
  return decide(condition === 'confirmed_repair' ? 'accounted_change' : condition, message);
}
