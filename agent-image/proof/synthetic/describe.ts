// Puts an example into words.
import { WITHHELD, withoutLiterals } from '../../../lib/row-values.js';
import { clip, count, number } from '../../../lib/util/text.js';
import type { Condition } from '../evidence.js';
import { countRows, type Tally } from './compare.js';
import type { Input } from './compose.js';
import type { Example } from './example.js';
import type { Experiment } from './experiment.js';
import { type Field, rowIds } from './fields.js';
import { type Case, toRows, type Variation } from './rows.js';
import type { Cell } from './values.js';

const MAX_VALUE_LENGTH = 40;
const MAX_NAMED = 3;

export function formatCell(cell: Cell | undefined, isText: boolean): string {
  if (cell === null || cell === undefined) return 'NULL';
  return isText
    ? `'${clip(cell, MAX_VALUE_LENGTH).replaceAll("'", "''")}'`
    : clip(cell.replace(/ 00:00:00$/, ''), MAX_VALUE_LENGTH);
}

const formatList = (items: string[]) => new Intl.ListFormat('en-GB').format(items);

/** Such as "a row of orders with amount = 0". Numbers and dates are real unless `isMadeUp`. Text never is. */
export function describeCases({ fields, plan }: Experiment, cases: Case[], isMadeUp = true): string {
  const start = ({ domain, madeUp, samples }: Field) =>
    isMadeUp || domain.isText || !/number|date|timestamp|boolean/.test(domain.kind)
      ? madeUp
      : (samples[0] ?? null);
  const operands = plan.changed.filter(
    ({ isKey, domain }) => !isKey && /number|date|timestamp/.test(domain.kind),
  );
  const inputs = [...new Set(fields.map(({ input }) => input))];
  const names = (some: { name: string }[]) => formatList(some.map(({ name }) => name));
  function describeCase(variations: Case): string {
    const rows = toRows(fields, [variations], start);
    const listValues = ({ input, name }: Field) =>
      rows.get(input)?.map((row) => row[input.columns.findIndex((column) => column.name === name)]) ?? [];
    const isText = ({ domain }: Field) => domain.isText ?? false;
    const made = variations.filter((each) => each.kind === 'edit');
    const hasOperands =
      made.length === variations.length &&
      made.some(({ field }) => operands.includes(field)) &&
      operands.length <= MAX_NAMED;
    const partners = [...made.flatMap((edit) => edit.partners ?? []), ...(hasOperands ? operands : [])].map(
      (field) => ({ field, isAlone: false }),
    );
    const edits = [...partners, ...made];
    const edited = inputs.flatMap((input) => {
      const own = new Map(
        edits.filter(({ field }) => field.input === input).map((edit) => [edit.field, edit]),
      );
      const values = [...own.values()].map(({ field, isAlone }) => {
        const [cell] = listValues(field);
        const value =
          cell === null ? `${field.name} NULL` : `${field.name} = ${formatCell(cell, isText(field))}`;
        const others = field.linked.filter((other) => other !== field).map((other) => other.input);
        return isAlone && cell !== null
          ? `${value} (no exact match in ${names([...new Set(others)]) || 'the table that it joins'})`
          : value;
      });
      return values.length > 0 ? `a row of ${input.name} with ${formatList(values)}` : [];
    });
    const groups = [...new Set(variations.flatMap((each) => (each.kind === 'row' ? each.input : [])))].map(
      (input) => {
        const isFalling = variations.some((each) => each.kind === 'row' && each.row < 0);
        const varied = new Set(variations.flatMap((each) => (each.kind === 'cell' ? each.field : [])));
        const values = [...varied].map(
          (field) =>
            `${field.name} = (${listValues(field)
              .map((cell) => formatCell(cell, isText(field)))
              .join(', ')})`,
        );
        return `${rows.get(input)?.length} rows of ${input.name} that differ only in ${formatList([...rowIds(fields, input).map(({ name }) => `${isFalling ? 'a falling' : 'a rising'} ${name}`), ...values]) || 'their order'}`;
      },
    );
    const parts = [...edited, ...groups, ...variations.flatMap(describeShape)];
    return parts.length > 0
      ? formatList(parts)
      : `${inputs.length > 1 ? 'matching rows' : 'an ordinary row'} of ${names(inputs)}`;
  }
  function describeShape(variation: Variation): string | [] {
    if (variation.kind === 'repeat') return `${count(variation.count, 'different row')} of ${names(inputs)}`;
    if (variation.kind === 'without') {
      const kept = inputs.filter((input) => !variation.inputs.includes(input));
      const joinedTo = (some: Input[], others: Input[]) => {
        const isJoined = (input: Input) =>
          fields.some(
            (field) => field.input === input && field.linked.some((each) => others.includes(each.input)),
          );
        return some.some(isJoined) ? some.filter(isJoined) : some;
      };
      return kept.length > 0
        ? `a row of ${names(joinedTo(kept, variation.inputs))} with no match in ${names(joinedTo(variation.inputs, kept))}`
        : `no rows in ${names(inputs)}`;
    }
    if (variation.kind !== 'copies') return [];
    const { input, moved, nulled } = variation;
    const own = [...new Set([...moved, ...(nulled ? [nulled] : [])])].filter(
      (field) => field.input === input,
    );
    const same = fields.filter(
      (field) => field.input === input && !own.includes(field) && (field.isKey || field.linked.length > 1),
    );
    const rows = `${variation.count} rows of ${input.name}`;
    if (own.length === 0) return `${variation.count} identical rows of ${input.name}`;
    if (own.length > MAX_NAMED + 1)
      return `${rows} that differ in most columns${same.length > 0 ? `, with the same ${names(same)}` : ''}`;
    return `${rows} that differ only in ${names(own)}${nulled ? `, one with ${nulled.name} NULL` : ''}`;
  }
  const [first = '', ...others] = new Set(cases.map(describeCase));
  const more = others.length > 2 ? [count(cases.length - 1, 'other row')] : others;
  return [first, ...more].join(', together with ');
}

export interface Difference {
  condition: Condition;
  /** The positions among the compared outputs. */
  columns: number[];
  /** What happens, as a clause. */
  text: string;
}

export function describeDifference(example: Example, mayShow: (column: string) => boolean): Difference {
  const {
    pairs,
    runner: { dialect },
    subject,
    counts,
  } = example.experiment;
  const {
    outcome: { rows, errors },
    isMadeUp,
    needsManyRows,
  } = example;
  const summarize = (error: string) =>
    clip(dialect.parseError(isMadeUp ? error : withoutLiterals(error)).summary, 200);
  if (errors.after)
    return {
      condition: 'changed_values',
      columns: [],
      text: `the old query runs and the new one fails (${summarize(errors.after)})`,
    };
  if (errors.before)
    return {
      condition: 'changed_values',
      columns: [],
      text: `the old query fails (${summarize(errors.before)}) and the new one hides that`,
    };

  const { before, after } = countRows(example.outcome);
  if (before !== after) {
    const condition = after < before ? 'lost_rows' : 'added_rows';
    const [kept, dropped] = subject.isIncrement ? ['loads', 'skips'] : ['keeps', 'drops'];
    const sizes =
      needsManyRows || counts.some(({ isChanged }) => isChanged)
        ? `the new query gives ${after < before ? 'fewer' : 'more'} rows than the old one`
        : `the old query gives ${count(before, 'row')} and the new one ${number(after)}`;
    const isOneRow = [...example.rows.values()].flat().length === 1;
    const fate =
      after === 0
        ? `the old query ${kept} it and the new one ${dropped} it`
        : `the old query ${dropped} it and the new one ${kept} it`;
    return {
      condition,
      columns: [],
      text: before + after === 1 && isOneRow ? fate : sizes,
    };
  }
  const [old, ...others] = rows.filter((row) => row.before > row.after);
  const findColumns = (now: Tally) => [...pairs.keys()].filter((at) => now.cells[at] !== old?.cells[at]);
  const [now] = rows
    .filter((row) => row.after > row.before)
    .sort((a, b) => findColumns(a).length - findColumns(b).length);
  const columns = old && now ? findColumns(now) : [];
  const changes = columns.slice(0, others.length > 0 ? 1 : MAX_NAMED).map((at) => {
    const { name = '', before: column } = pairs[at] ?? {};
    const { kind } = dialect.parseType(column?.type ?? '');
    const isHarmless = (cell: Cell | undefined) =>
      isMadeUp ||
      /exact|float|boolean|date|timestamp/.test(kind) ||
      Object.values(subject.queries).some((sql) => sql.includes(`'${cell}'`));
    const show = (cell: Cell | undefined) =>
      cell === null || (isHarmless(cell) && mayShow(name)) ? formatCell(cell, kind === 'text') : WITHHELD;
    const [was, is] = [show(old?.cells[at]), show(now?.cells[at])];
    return was === is ? `${name} changes` : `${name} changes from ${was} to ${is}`;
  });
  return {
    condition: 'changed_values',
    columns,
    text: formatList(changes) || 'the two queries give different rows',
  };
}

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
