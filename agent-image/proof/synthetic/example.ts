// Turns the cases that tell two queries apart into rows that hold no real value, and into a sentence.
import { WITHHELD, withoutLiterals } from '../../../lib/row-values.js';
import { clip, count, number } from '../../../lib/util/text.js';
import { SqlError } from '../../sandbox/warehouse.js';
import type { Condition } from '../evidence.js';
import { countRows, differs, type Outcome, type Tally } from './compare.js';
import type { Experiment } from './experiment.js';
import type { Field } from './fields.js';
import { type Case, toRows, type Variation } from './rows.js';
import type { Rows } from './runner.js';
import { compareRows } from './search.js';
import type { Cell } from './values.js';

const MAX_VALUE_LENGTH = 40;
const MAX_NAMED = 3;
const MAX_FIXED_ROWS = 10;

export interface Example {
  cases: Case[];
  rows: Rows;
  outcome: Outcome;
  /** Every value in `rows` is made up, is written in the project's code, or comes from a seed. */
  isMadeUp: boolean;
  /** The queries differ only with their row counts lowered. */
  needsManyRows: boolean;
}

export async function buildExample(experiment: Experiment, found: Case[]): Promise<Example> {
  const { fields, plan, counts } = experiment;
  const madeUp = (field: Field) =>
    field.linked.some(({ isPinned }) => isPinned) ? (field.samples[0] ?? null) : field.madeUp;
  const isLowered = counts.some(({ written, lowered }) => written !== lowered);
  for (const isExact of isLowered ? [true, false] : [true]) {
    for (const passing of plan.passing.length > 0 ? [[], plan.passing] : [[]]) {
      const rows = toRows(
        fields,
        found.map((each) => [...passing, ...each]),
        madeUp,
      );
      const outcome = await compareRows(experiment, rows, { isExact });
      if (differs(outcome)) return { cases: found, rows, outcome, isMadeUp: true, needsManyRows: !isExact };
    }
    const rows = toRows(fields, found);
    const outcome = await compareRows(experiment, rows, { isExact });
    if (differs(outcome)) return { cases: found, rows, outcome, isMadeUp: false, needsManyRows: !isExact };
  }
  return {
    cases: found,
    rows: toRows(fields, found),
    outcome: { rows: [], errors: {} },
    isMadeUp: false,
    needsManyRows: false,
  };
}

/** The example with a few rows of each table that kept its real ones, if it still differs with only those. */
export async function withFixedRows(experiment: Experiment, example: Example): Promise<Example | undefined> {
  const { runner, queries, mayShow } = experiment;
  const fixed = [...new Set([...queries.before.inputs, ...queries.after.inputs])].filter(runner.isFixed);
  if (fixed.length === 0) return example;
  const rows: Rows = new Map(example.rows);
  const used = new Set([...rows.values()].flat(2));
  for (const input of fixed) {
    const texts = input.columns.map(({ name }) => `cast(${runner.dialect.quote(name)} as varchar)`);
    const result = await runner.query(
      `select ${texts.join(', ')} from ${input.from} order by ${texts.join(', ')}`,
    );
    if (result instanceof SqlError || input.columns.some(({ name }) => !mayShow(input, name)))
      return undefined;
    const joined = result.rows.filter((row) => row.some((cell) => cell !== null && used.has(cell)));
    rows.set(input, (joined.length > 0 ? joined : result.rows).slice(0, MAX_FIXED_ROWS));
  }
  const outcome = await compareRows(experiment, rows, { isExact: true });
  return differs(outcome) ? { ...example, rows, outcome } : undefined;
}

export function formatCell(cell: Cell | undefined, isText: boolean): string {
  if (cell === null || cell === undefined) return 'NULL';
  return isText
    ? `'${clip(cell, MAX_VALUE_LENGTH)}'`
    : clip(cell.replace(/ 00:00:00$/, ''), MAX_VALUE_LENGTH);
}

const formatList = (items: string[]) => new Intl.ListFormat('en-GB').format(items);

/** Such as "a row of orders with amount = 0". */
export function describeCases({ fields }: Pick<Experiment, 'fields'>, cases: Case[]): string {
  const inputs = [...new Set(fields.map(({ input }) => input))];
  const names = (some: { name: string }[]) => formatList(some.map(({ name }) => name));
  function describeCase(variations: Case): string {
    const rows = toRows(fields, [variations], ({ madeUp }) => madeUp);
    const made = variations.filter((each) => each.kind === 'edit');
    const partners = made.flatMap((edit) => edit.partners ?? []).map((field) => ({ field, isAlone: false }));
    const edits = [...partners, ...made];
    const edited = inputs.flatMap((input) => {
      const own = new Map(
        edits.filter(({ field }) => field.input === input).map((edit) => [edit.field, edit]),
      );
      const values = [...own.values()].map(({ field, isAlone }) => {
        const cell = rows.get(input)?.[0]?.[input.columns.findIndex(({ name }) => name === field.name)];
        const value =
          cell === null
            ? `${field.name} NULL`
            : `${field.name} = ${formatCell(cell, field.domain.kind === 'text')}`;
        const others = field.linked.filter((other) => other !== field).map((other) => other.input);
        return isAlone && cell !== null
          ? `${value} (no exact match in ${names([...new Set(others)]) || 'the table that it joins'})`
          : value;
      });
      return values.length > 0 ? `a row of ${input.name} with ${formatList(values)}` : [];
    });
    const parts = [...edited, ...variations.flatMap(describeShape)];
    return parts.length > 0
      ? formatList(parts)
      : `${inputs.length > 1 ? 'matching rows' : 'an ordinary row'} of ${names(inputs)}`;
  }
  function describeShape(variation: Variation): string | [] {
    if (variation.kind === 'repeat') return `${count(variation.count, 'different row')} of ${names(inputs)}`;
    if (variation.kind === 'without') {
      const kept = inputs.filter((input) => !variation.inputs.includes(input));
      return kept.length > 0
        ? `a row of ${names(kept)} with no match in ${names(variation.inputs)}`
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
    if (own.length > MAX_NAMED) return same.length > 0 ? `${rows} with the same ${names(same)}` : rows;
    return `${rows} that differ only in ${names(own)}${nulled ? `, one with ${nulled.name} NULL` : ''}`;
  }
  return [...new Set(cases.map(describeCase))].join(', together with ');
}

export interface Difference {
  condition: Condition;
  /** The positions among the compared outputs. */
  columns: number[];
  /** What happens, as a clause. */
  text: string;
}

export function describeDifference(
  experiment: Experiment,
  example: Example,
  mayShow: (column: string) => boolean,
): Difference {
  const {
    pairs,
    runner: { dialect },
    subject,
    counts,
  } = experiment;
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
    const fate =
      after === 0
        ? `the old query ${kept} it and the new one ${dropped} it`
        : `the old query ${dropped} it and the new one ${kept} it`;
    return {
      condition,
      columns: [],
      text: before + after === 1 && example.cases.flat().every(({ kind }) => kind === 'edit') ? fate : sizes,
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
    const show = (cell: Cell | undefined) =>
      cell === null || (isMadeUp && mayShow(name))
        ? formatCell(cell, dialect.parseType(column?.type ?? '').kind === 'text')
        : WITHHELD;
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
export function describeInput(experiment: Experiment, { cases, needsManyRows }: Example): string {
  const changed = experiment.counts.filter(({ isChanged }) => isChanged);
  const [first] = changed.length > 0 ? changed : experiment.counts;
  if (!needsManyRows || !first) return describeCases(experiment, cases);
  if (first.isLimit) return `input that gives more than ${count(first.written, 'row')}`;
  const group = `a group of about ${count(first.written, 'row')}`;
  const edits = cases
    .map((each) => each.filter(({ kind }) => kind === 'edit'))
    .filter(({ length }) => length > 0);
  return edits.length > 0 ? `${describeCases(experiment, edits)} in ${group}` : group;
}
