// Variations of the values in one row.
import { satisfyingValue, unusualValues, valuesAround } from './candidates.js';
import type { Condition } from './conditions.js';
import { type Field, isJoin, listAttributes, listFields } from './fields.js';
import { type Case, type Edit, setTo } from './rows.js';
import { formatNumber, isTimeDomain, pick, step } from './values.js';

const MAX_COMBINATIONS = 20;

export const firstSample = ({ samples }: Field) => samples[0] ?? null;

export function isComparable(a: Field, b: Field): boolean {
  return (
    !a.linked.includes(b) &&
    (a.domain.kind === b.domain.kind || (isTimeDomain(a.domain) && isTimeDomain(b.domain)))
  );
}

/** Values on both sides of the condition's constants, and of its other columns. */
export function aimAt(fields: Field[], { pieces, columns }: Condition): Edit[] {
  const own = listFields(fields, columns);
  return own.flatMap((field) => {
    const partners = own.filter((other) => isComparable(field, other)).slice(0, 2);
    // An example starts from made-up values, and the edit must keep its distance from those.
    const lists = new Map<string, string[]>();
    // Text is quoted in the example, so it must not start from a real value.
    const current = field.domain.kind === 'text' ? field.madeUp : firstSample(field);
    const around = (read: typeof firstSample) => {
      const known = partners.flatMap((other) => read(other) ?? []);
      const list = lists.get(known.join()) ?? valuesAround(field.domain, pieces, current, known);
      lists.set(known.join(), list);
      return list;
    };
    const absolute = valuesAround(field.domain, pieces, current, []);
    return [
      ...partners.flatMap((other) =>
        [0, 1, -1].map((steps) =>
          setTo(field, null, { value: (read) => step(field.domain, read(other), steps), partners: [other] }),
        ),
      ),
      ...absolute.map((value) => setTo(field, value)),
      ...around(firstSample).flatMap((value, at) =>
        absolute.includes(value)
          ? []
          : setTo(field, null, { value: (read) => around(read)[at] ?? value, partners }),
      ),
    ];
  });
}

export function unusualEdits(field: Field): Edit[] {
  return [...(field.accepted ?? []), ...unusualValues(field.domain, firstSample(field))].map((value) =>
    setTo(field, value),
  );
}

/** One edit for each column, that makes the first of its conditions true. */
export function satisfy(fields: Field[], conditions: Condition[]): Edit[] {
  const edits = new Map<Field, Edit>();
  for (const condition of conditions) {
    const { pieces, columns, clause } = condition;
    const [field, other] = listFields(fields, columns);
    if (!field || edits.has(field) || isJoin(condition) || !/^(where|on|having|when)$/.test(clause)) continue;
    const partner = other && isComparable(field, other) ? other : undefined;
    const find = (read: typeof firstSample) =>
      satisfyingValue(field.domain, pieces, (partner && read(partner)) ?? undefined);
    if (find(firstSample) === undefined) continue;
    edits.set(
      field,
      setTo(field, null, { value: (read) => find(read) ?? null, isAlone: find(firstSample) === null }),
    );
  }
  return [...edits.values()];
}

/** Edits of several columns at once.  */
export function combine(edits: Edit[]): Case[] {
  const choices = [...new Set(edits.map(({ field }) => field))].map((field) =>
    edits.filter((edit) => edit.field === field),
  );
  if (choices.length < 2) return [];
  const maybePick = (own: Edit[], seed: string) =>
    (pick([true, true, true, false], `${seed} at all`) && pick(own, seed)) || [];
  const nulls = choices.flatMap((own) => own.find(({ value }) => value(firstSample) === null) ?? []);
  return [
    nulls,
    ...Array.from({ length: MAX_COMBINATIONS }, (_, turn) =>
      choices.flatMap((own, at) => maybePick(own, `${turn} ${at}`)),
    ),
  ];
}

/** The case with the row's other numbers and dates moved along, for a test that relates them to the edited one. */
export function keepRelations(fields: Field[], variations: Case): Case[] {
  const edit = variations.findLast((each) => each.kind === 'edit');
  if (!edit) return [];
  const { field, value } = edit;
  const related = listAttributes(fields).filter(
    (other) => isComparable(field, other) && /number|date|timestamp/.test(other.domain.kind),
  );
  const scale = (other: Field) =>
    setTo(other, null, {
      value: (read) =>
        formatNumber(other.domain, (Number(read(other)) * Number(value(read))) / Number(read(field))) ??
        read(other),
    });
  const same = related.map((other) => setTo(other, null, { value }));
  const moves =
    field.domain.kind === 'number' && value(firstSample) !== null ? [related.map(scale), same] : [same];
  return related.length > 0 ? moves.map((edits) => [...edits, ...variations]) : [];
}
