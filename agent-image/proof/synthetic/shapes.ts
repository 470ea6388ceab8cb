// Variations of how many rows there are, and of how they join.
import { listConstants, listWords } from './candidates.js';
import type { Input } from './compose.js';
import type { Condition } from './conditions.js';
import { firstSample } from './edits.js';
import { type Field, listAttributes, listFields, rowIds } from './fields.js';
import type { RowCount } from './row-counts.js';
import { type Case, setTo, type Variation } from './rows.js';
import { isTimeDomain, step } from './values.js';

export const MAX_PAIRED_FIELDS = 8;
/** Enough for a window over a year of days. */
const MAX_SERIES = 400;
const WINDOW_SIZES = /^(preceding|following|lag|lead|ntile|nth_value)$/;

export function copy(
  input: Input,
  count: number,
  moved: Field[],
  by = 1,
): Extract<Variation, { kind: 'copies' }> {
  return { kind: 'copies', input, count, moved, by };
}

/** Rows with nothing to join to, and keys with no match. The first are the smaller example. */
export function joinCases(fields: Field[], inputs: Input[], changed: Field[]): Case[] {
  const joined = fields.filter(({ linked, isPinned }) => linked.length > 1 || isPinned);
  const keyCases = joined.flatMap((field): Case[] => {
    const alter = (value: (key: string) => string | null) =>
      setTo(field, null, { value: (read) => value(read(field) ?? ''), isAlone: true });
    const respelt = field.domain.kind === 'text' && changed.includes(field);
    return [
      alter((key) => step(field.domain, key, field.isKey ? 1 : 9001)),
      alter(() => null),
      ...(field.linked[0] === field && field.linked.length > 1 ? [setTo(field, null)] : []),
      ...(respelt
        ? [
            alter((key) => (key === key.toUpperCase() ? key.toLowerCase() : key.toUpperCase())),
            alter((key) => `${key} `),
          ]
        : []),
    ].map((edit) => [edit]);
  });
  const left = inputs.length > 1 ? inputs.map((input) => [input]) : [];
  const allBut = inputs.length > 2 ? inputs.map((input) => inputs.filter((other) => other !== input)) : [];
  return [...[...left, ...allBut].map((each): Case => [{ kind: 'without', inputs: each }]), ...keyCases];
}

/** Ties, duplicates, keys with two matches, and two versions of a row. */
export function copyCases(fields: Field[], input: Input): Case[] {
  const ids = rowIds(fields, input);
  const rest = listAttributes(fields).filter((field) => field.input === input);
  const twins =
    ids.length > 0 ? [copy(input, 2, ids), copy(input, 2, ids, -1), copy(input, 2, [...ids, ...rest])] : [];
  return [...twins, copy(input, 2, []), copy(input, 2, rest)].map((each) => [each]);
}

/** Two rows that differ in one column. */
export function pairCases(fields: Field[], wanted: Field[]): Case[] {
  return [...new Set(wanted)].slice(0, MAX_PAIRED_FIELDS).flatMap((field) => {
    const { input } = field;
    const ids = rowIds(fields, input);
    // A copy under a new id would lose the rows that are joined to it.
    const choices = ids.some(({ linked }) => linked.length > 1) ? [ids, []] : [ids];
    return choices.flatMap((moved): Case[] => [
      ...[1, -1, 7].map((by) => [copy(input, 2, [...moved, field], by)]),
      [{ ...copy(input, 2, moved), nulled: field }],
      [copy(input, 2, moved), copy(input, 2, [...moved, field], 7)],
    ]);
  });
}

/** As many rows as a changed limit or count, and one more. */
export function countCases(fields: Field[], inputs: Input[], counts: RowCount[]): Case[] {
  const sizes = new Set(
    counts.filter(({ isChanged }) => isChanged).flatMap(({ lowered }) => [lowered, lowered + 1]),
  );
  const attributes = listAttributes(fields);
  const spreads = [attributes.filter(({ domain }) => !/text|boolean|enum/.test(domain.kind)), attributes];
  return [...sizes]
    .filter((count) => count > 1)
    .flatMap((count) => [
      ...spreads.map((moved): Case => [{ kind: 'repeat', count, moved }]),
      ...inputs.flatMap((input) => {
        const ids = rowIds(fields, input);
        return [ids, [...ids, ...attributes.filter(({ isRead }) => isRead)]].map((moved) => [
          copy(input, count, moved),
        ]);
      }),
    ]);
}

/** How many rows one group needs, to go beyond each window's size and each constant that a sum is compared with. */
function findSeriesLengths(fields: Field[], conditions: Condition[]): number[] {
  return conditions.flatMap(({ pieces, columns, isChanged }) => {
    const [words, { numbers }] = [listWords(pieces), listConstants(pieces)];
    const largest = Math.max(0, ...numbers);
    if (words.some((word) => WINDOW_SIZES.test(word))) return Math.ceil(largest) + 2;
    const amounts = isChanged && words.includes('sum') ? listFields(fields, columns).map(firstSample) : [];
    // One large amount is tried anyway, so a longer series is no loss.
    return amounts
      .map((amount) => Math.floor(largest / Number(amount)) + 2)
      .filter((length) => length <= MAX_SERIES);
  });
}

/** Long runs of rows in one group, a day or a month apart. `isAimed` if a window's size may have changed. */
export function seriesCases(fields: Field[], inputs: Input[], conditions: Condition[]) {
  const lengths = findSeriesLengths(fields, conditions);
  const count = Math.max(0, ...lengths.filter((length) => length <= MAX_SERIES));
  const read = listAttributes(fields).filter(({ isRead, isGrouped }) => isRead && !isGrouped);
  const times = listAttributes(fields).filter(({ isRead, domain }) => isRead && isTimeDomain(domain));
  const cases = (count > 2 ? inputs : []).flatMap((input) => {
    const moving = (more: Field[], by = 1) => [copy(input, count, [...rowIds(fields, input), ...more], by)];
    return [moving([]), moving(read), moving([...read, ...times]), moving(times, 31)];
  });
  const isTooLong = findSeriesLengths(
    fields,
    conditions.filter(({ isChanged }) => isChanged),
  ).some((length) => length > MAX_SERIES);
  const isAimed = conditions.some(
    ({ isChanged, pieces }) => isChanged && listWords(pieces).some((word) => WINDOW_SIZES.test(word)),
  );
  return { cases, isAimed, untried: Number(isTooLong) };
}
