// Small groups of rows with mixed values, for logic that depends on their order, their ties or the gaps between them.
import { DAY_MS, HOUR_MS } from '../../../lib/util/time.js';
import { listConstants, listSpans } from './candidates.js';
import type { Input } from './compose.js';
import type { Condition } from './conditions.js';
import { type Field, listFields, listInputs, rowIds } from './fields.js';
import type { Case, Edit, Variation } from './rows.js';
import { formatNumber, formatTime, isTimeDomain, parseTime, pick, step } from './values.js';

const GROUPS = 30;
const MORE_ROWS = 4;
const MAX_VARIED = 4;
const MAX_DISTINCT = 8;

function isTelling({ isRead, isRowId, isPinned, accepted, isGrouped }: Field): boolean {
  return isRead && !isRowId && !isPinned && !accepted && !isGrouped;
}

/** `wanted` are the columns to vary, those that matter most first. */
export function groupCases(fields: Field[], wanted: Field[], conditions: Condition[]): Case[] {
  const varied = [...new Set(wanted)].filter(
    ({ isKey, isRowId, isPinned, linked }) => !isKey && !isRowId && !isPinned && linked.length === 1,
  );
  const inputs = listInputs(varied).slice(0, 2);
  const choices = new Map(
    varied.map((field) => [
      field,
      listChoices(
        field,
        conditions.filter(({ columns }) => listFields(fields, columns).includes(field)),
      ),
    ]),
  );
  const makeGroup = (input: Input, turn: number): Case => {
    const own = varied.filter((field) => field.input === input).slice(0, MAX_VARIED);
    // The others stay the same in some groups, since a filter or a partition may need that.
    const some = own.filter((_, at) => at === 0 || pick([true, true, false], `${turn} ${at}`));
    // A filter on the id may let through only the lower ones.
    const isFalling = turn % 2 === 1 && rowIds(fields, input).some(({ isKey }) => !isKey);
    const rows = Array.from({ length: MORE_ROWS }, (_, at) => (isFalling ? -1 : 1) * (at + 1));
    // These show which of the rows a query picked.
    const telling = fields.filter(
      (field) => field.input === input && isTelling(field) && !some.includes(field),
    );
    const distinct =
      turn % 3 === 0 ? [] : telling.filter((field) => turn % 3 === 1 || field.linked.length === 1);
    return [
      ...rows.map((row): Variation => ({ kind: 'row', input, row })),
      ...distinct.slice(0, MAX_DISTINCT).map((field): Variation => ({ kind: 'column', field })),
      ...rows.flatMap((row) =>
        some.flatMap((field, at): Variation[] => {
          const value = pick([undefined, ...(choices.get(field) ?? [])], `${turn} ${row} ${at}`);
          return value ? [{ kind: 'cell', field, row, value }] : [];
        }),
      ),
    ];
  };
  return inputs.flatMap((input) =>
    Array.from({ length: GROUPS / inputs.length }, (_, turn) => makeGroup(input, turn)),
  );
}

/** Few, so that ties are common, and close to the real value, so that the project's tests allow them. */
function listChoices(field: Field, conditions: Condition[]): Edit['value'][] {
  const { domain, accepted } = field;
  const pieces = conditions.flatMap((condition) => condition.pieces);
  const steps = [1, -1].map(
    (by): Edit['value'] =>
      (read) =>
        step(domain, read(field), by),
  );
  if (isTimeDomain(domain)) {
    const gaps = [HOUR_MS, -HOUR_MS, DAY_MS, ...listSpans(pieces).flatMap((span) => [span, span * 1.1])];
    return gaps.map(
      (gap) => (read) =>
        formatTime(domain, (parseTime(read(field) ?? '') ?? NaN) + Math.round(gap / 1000) * 1000) ??
        read(field),
    );
  }
  if (domain.kind === 'number' && !accepted) {
    const fraction = 3 * 10 ** -Math.min(domain.scale, 3);
    return [...steps, (read) => formatNumber(domain, Number(read(field)) - fraction) ?? read(field)];
  }
  const named = accepted ?? (domain.kind === 'text' ? listConstants(pieces).texts : []);
  return named.length > 0 ? named.map((text) => () => text) : steps;
}
