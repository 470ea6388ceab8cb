// Puts synthetic rows into words.
import { clip, count } from '../../../lib/util/text.js';
import type { Input } from './compose.js';
import type { Example } from './example.js';
import type { Experiment } from './experiment.js';
import { type Field, listInputs, rowIds } from './fields.js';
import { type Case, toRows, type Variation } from './rows.js';
import type { Cell } from './values.js';

const MAX_VALUE_LENGTH = 40;
export const MAX_NAMED = 3;

/** A column's value in each of the case's rows, as it is shown. */
type Show = (field: Field) => string[];

export function formatCell(cell: Cell | undefined, isText: boolean): string {
  if (cell === null || cell === undefined) return 'NULL';
  return isText
    ? `'${clip(cell, MAX_VALUE_LENGTH).replaceAll("'", "''")}'`
    : clip(cell.replace(/ 00:00:00$/, ''), MAX_VALUE_LENGTH);
}

export const formatList = (items: string[]) => new Intl.ListFormat('en-GB').format(items);

const names = (some: { name: string }[]) => formatList(some.map(({ name }) => name));
const isQuantity = ({ domain }: Field) => /number|date|timestamp/.test(domain.kind);

/** What the input must hold, as a phrase. */
export function describeInput({ experiment, cases, needsManyRows, isMadeUp }: Example): string {
  const changed = experiment.counts.filter(({ isChanged }) => isChanged);
  const [first] = changed.length > 0 ? changed : experiment.counts;
  if (!needsManyRows || !first) return describeCases(experiment, cases, isMadeUp);
  if (first.isLimit) return `input that gives more than ${count(first.written, 'row')}`;
  const group = `a group of about ${count(first.written, 'row')}`;
  const edits = cases
    .map((each) => each.filter(({ kind }) => kind === 'edit'))
    .filter(({ length }) => length > 0);
  return edits.length > 0 ? `${describeCases(experiment, edits, isMadeUp)} in ${group}` : group;
}

/** Such as "a row of orders with amount = 0". Numbers and dates are real unless `isMadeUp`. Text never is. */
export function describeCases({ fields, plan }: Experiment, cases: Case[], isMadeUp = true): string {
  const start = (field: Field) =>
    isMadeUp || field.domain.isText || !isQuantity(field) ? field.madeUp : (field.samples[0] ?? null);
  const operands = plan.changed.filter(
    ({ isKey, domain }) => !isKey && domain.kind !== 'opaque' && (isMadeUp || !domain.isText),
  );
  const inputs = listInputs(fields);
  const [first = '', ...others] = new Set(
    cases.map((variations) => {
      const rows = toRows(fields, [variations], start);
      const show: Show = ({ input, name, domain }) => {
        const at = input.columns.findIndex((column) => column.name === name);
        return (rows.get(input) ?? []).map((row) => formatCell(row[at], domain.isText ?? false));
      };
      const parts = [
        ...describeEdits(variations, operands, show),
        ...describeGroup(fields, variations, show),
        ...variations.flatMap((variation) => describeShape(fields, variation, show)),
      ];
      return (
        formatList(parts) || `${inputs.length > 1 ? 'matching rows' : 'an ordinary row'} of ${names(inputs)}`
      );
    }),
  );
  const more = others.length > 2 ? [count(cases.length - 1, 'other row')] : others;
  return [first, ...more].join(', together with ');
}

/** With the few other values that the changed code computes with, since its result depends on them too. */
function describeEdits(variations: Case, operands: Field[], show: Show): string[] {
  const edits = variations.filter((each) => each.kind === 'edit');
  const related =
    operands.length > MAX_NAMED
      ? []
      : operands.filter((field) => edits.some((edit) => edit.field.input === field.input));
  const shown = [
    ...new Set([
      ...edits.flatMap(({ partners }) => partners ?? []),
      ...related,
      ...edits.map(({ field }) => field),
    ]),
  ];
  const describe = (field: Field) => {
    const [value = 'NULL'] = show(field);
    if (value === 'NULL') return `${field.name} NULL`;
    const others =
      names(listInputs(field.linked.filter((other) => other !== field))) || 'the table that it joins';
    const isAlone = edits.findLast((edit) => edit.field === field)?.isAlone;
    return `${field.name} = ${value}${isAlone ? ` (no exact match in ${others})` : ''}`;
  };
  return listInputs(shown).map(
    (input) =>
      `a row of ${input.name} with ${formatList(shown.filter((field) => field.input === input).map(describe))}`,
  );
}

const listValues = (field: Field, show: Show) => `${field.name} = (${show(field).join(', ')})`;

function describeGroup(fields: Field[], variations: Case, show: Show): string[] {
  const further = variations.filter((each) => each.kind === 'row');
  if (!further[0]) return [];
  const { input, row } = further[0];
  const varied = new Set(
    variations.flatMap((each) => (each.kind === 'cell' || each.kind === 'column' ? each.field : [])),
  );
  const differences = formatList([
    ...rowIds(fields, input).map(({ name }) => `a ${row < 0 ? 'falling' : 'rising'} ${name}`),
    ...[...varied].map((field) => listValues(field, show)),
  ]);
  return [
    `${further.length + 1} rows of ${input.name} that ${differences ? `differ only in ${differences}` : 'are identical'}`,
  ];
}

function describeShape(fields: Field[], variation: Variation, show: Show): string | [] {
  const inputs = listInputs(fields);
  if (variation.kind === 'repeat') return `${count(variation.count, 'different row')} of ${names(inputs)}`;
  if (variation.kind === 'without') {
    const kept = inputs.filter((input) => !variation.inputs.includes(input));
    const joinedTo = (some: Input[], others: Input[]) => {
      const keys = fields.filter(
        ({ input, linked }) => some.includes(input) && linked.some((each) => others.includes(each.input)),
      );
      return names(keys.length > 0 ? listInputs(keys) : some);
    };
    return kept.length > 0
      ? `a row of ${joinedTo(kept, variation.inputs)} with no match in ${joinedTo(variation.inputs, kept)}`
      : `no rows in ${names(inputs)}`;
  }
  if (variation.kind !== 'copies') return [];
  const { input, moved, nulled } = variation;
  const own = [...new Set([...moved, ...(nulled ? [nulled] : [])])].filter((field) => field.input === input);
  const same = fields.filter(
    (field) => field.input === input && !own.includes(field) && (field.isKey || field.linked.length > 1),
  );
  const rows = `${variation.count} rows of ${input.name}`;
  if (own.length === 0) return `${variation.count} identical rows of ${input.name}`;
  if (own.length > MAX_NAMED + 1)
    return `${rows} that differ in most columns${same.length > 0 ? `, with the same ${names(same)}` : ''}`;
  const isShown = (field: Field) => field === nulled || (variation.count <= MAX_NAMED && !field.isRowId);
  return `${rows} that differ only in ${formatList(own.map((field) => (isShown(field) ? listValues(field, show) : field.name)))}`;
}
