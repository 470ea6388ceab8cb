// A consumer that reads the same values today is not safe if a later load or a full rebuild changes them.
import { isFlagged } from '../../../lib/summary/proof.js';
import { count } from '../../../lib/util/text.js';
import type { ConsumerRead } from '../../lineage/reads.js';
import type { MeasuredChange } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { NOT_MEASURED } from './amounts.js';
import { type Assessment, findEffect, worstAssessment } from './impact.js';

const MAX_NAMED = 3;

/** `today` stands if it is as bad. With `isOwnTable`, the consumer is the model that `reads` names. */
export function withLaterImpact(
  measured: MeasuredChange,
  today: Assessment,
  reads: ConsumerRead[],
  isOwnTable = false,
): Assessment {
  if (isFlagged(today)) return today;
  const later = reads.flatMap((read) => assessLaterRead(measured, read, isOwnTable) ?? []);
  return worstAssessment([today, ...later]) ?? today;
}

function assessLaterRead(
  measured: MeasuredChange,
  { table, evidence, columns }: ConsumerRead,
  isOwnTable: boolean,
): Assessment | undefined {
  const later = findEffect(measured, table)?.change.later;
  if (!later) return undefined;
  const isAssumed = evidence === 'worst_case';
  const where = isOwnTable ? '' : `It ${isAssumed ? 'may read' : 'reads'} ${table.name}, where `;
  const read = later.columns.filter((name) => isOwnTable || isAssumed || columns.includes(name));
  if (!later.rows && later.columns.length === 0)
    return { impact: 'advisory', evidence, reason: `A full rebuild changes the columns of ${table.name}.` };
  if (!later.rows && read.length === 0) return undefined;
  const what = later.rows ? `${where ? 'rows' : 'Its rows'} or values` : formatNames(read, MAX_NAMED);
  const when = later.stale_rows
    ? `will differ after a full rebuild, which changes ${count(later.stale_rows, 'row')}.`
    : `can differ after a later run. ${NOT_MEASURED}`;
  return { impact: 'distorted', evidence, reason: `${where}${what} ${when}`, isLater: true };
}
