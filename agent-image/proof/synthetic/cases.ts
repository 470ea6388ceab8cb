// Chooses the cases to try, those aimed at the change first.
import type { Token } from '../../sql/tokens.js';
import { listWords, malformedValues } from './candidates.js';
import type { Input } from './compose.js';
import type { Condition, Logic } from './conditions.js';
import { aimAt, combine, firstSample, isComparable, satisfy, unusualEdits } from './edits.js';
import { type Field, listFields, listInputs, rowIds } from './fields.js';
import { groupCases } from './groups.js';
import type { RowCount } from './row-counts.js';
import { type Case, type Edit, setTo, type Variation } from './rows.js';
import {
  copy,
  copyCases,
  countCases,
  joinCases,
  MAX_PAIRED_FIELDS,
  pairCases,
  seriesCases,
} from './shapes.js';

const MAX_NEARBY_CASES = 60;
const MAX_CONTEXTS = 5;
const MAX_ALONE = 16;
const CONVERTS = /^(::|cast|(try|safe)_\w+|to_\w+|strptime|parse_\w+)$/;
/** With one of these, a row's effect can be hidden by other rows. */
const MIXES_ROWS =
  /^(group|distinct|over|limit|top|fetch|exists|union|except|intersect|cross|sum|count|avg|m(in|ax)\w*|\w+_(agg|or|and))$/;

export interface Plan {
  /** To try at once, as one input. */
  together: Case[];
  /** Each of these is a small input of its own, in which no other case can hide its effect. */
  apart: Case[][];
  /** How many cases are too large to try. */
  untried: number;
  /** The columns that the changed code reads. */
  changed: Field[];
  /** What makes a row pass the filters that both queries have. */
  passing: Edit[];
}

/** What a plan is made of. */
interface Parts {
  /** Around the constants of the changed code. */
  aimed: Edit[];
  /** Any other value of the columns that it reads. */
  unusual: Edit[];
  /** In the code around it. */
  others: Edit[];
  shapes: Case[];
  paired: Case[];
  /** The first of `listContexts`. */
  best: Case;
}

export function planCases(fields: Field[], logic: Logic, counts: RowCount[]): Plan {
  const { conditions, outputs, isSame } = logic;
  const inputs = listInputs(fields);
  const edited = conditions.filter(({ isChanged }) => isChanged);
  const groups = new Set(edited.map(({ group }) => group));
  const nearby = conditions.filter(
    ({ isChanged, group, output }) => !isChanged && (groups.has(group) || outputs.includes(output ?? '')),
  );
  const changed = fieldsOf(fields, edited);
  const relevant = [...changed, ...fieldsOf(fields, nearby), ...fields.filter(({ isRead }) => isRead)];
  const words = conditions.flatMap(({ pieces }) => listWords(pieces));
  const mixesRows =
    !isSame &&
    words.some((word, at) => MIXES_ROWS.test(word) || (word === 'select' && words[at - 1] === '('));

  const passing = passFilters(fields, conditions);
  const contexts = listContexts(fields, logic, counts, passing, changed);
  const parts: Parts = {
    ...listEdits(fields, edited, nearby),
    shapes: [...joinCases(fields, inputs, changed), ...inputs.flatMap((input) => copyCases(fields, input))],
    paired: isSame ? [] : pairCases(fields, relevant),
    best: contexts[0] ?? [],
  };
  const { aimed, unusual, others, shapes, paired, best } = parts;
  const main = [...countCases(fields, inputs, counts), ...toCases([...aimed, ...unusual]), ...shapes];
  const rest = within(best, [
    ...toCases(others.slice(0, MAX_NEARBY_CASES)),
    ...paired,
    ...sameValueCases(fields, conditions),
    ...combine([...aimed, ...unusual, ...nearby.flatMap((each) => satisfy(fields, [each]))]),
    ...(mixesRows ? groupCases(fields, relevant, conditions) : []),
  ]);
  const series = seriesCases(fields, inputs, [...edited, ...nearby]);

  // In one input, two cases that set the same key would be duplicates of each other.
  const setsKey = (each: Case) =>
    each.some(
      (part) =>
        part.kind === 'edit' &&
        !contexts.flat().includes(part) &&
        part.field.linked.some(({ isKey, isRowId }) => isKey || isRowId),
    );
  const variants = [...contexts.map((context) => within(context, [[], ...main])), rest];
  const together: Case[] = [
    [],
    ...within(best, series.isAimed ? series.cases : []),
    ...main,
    ...[1, 2].map((index): Case => [{ kind: 'sample', index }]),
    ...variants.flat().filter((each) => !setsKey(each)),
    ...within(best, series.isAimed ? [] : series.cases),
  ];
  const apart = [
    ...variants.map((cases) => cases.filter(setsKey)),
    ...(mixesRows ? listSmallInputs(parts, changed) : []),
    ...emptyCases(inputs)
      .slice(0, mixesRows ? undefined : 1)
      .map((each) => [each]),
    ...within(best, malformedCases(fields, edited)).map((each) => [each]),
  ];
  return { together, apart: isSame ? [] : apart, untried: series.untried, changed, passing };
}

const toCases = (edits: Edit[]): Case[] => edits.map((edit) => [edit]);
const within = (context: Case, cases: Case[]): Case[] => cases.map((each) => [...context, ...each]);

function fieldsOf(fields: Field[], conditions: Condition[]): Field[] {
  return listFields(
    fields,
    conditions.flatMap(({ columns }) => columns),
  );
}

function passFilters(fields: Field[], conditions: Condition[]): Edit[] {
  return satisfy(
    fields,
    conditions.filter((each) => !each.isChanged && !each.output),
  );
}

/** No value is in two of the lists. */
function listEdits(fields: Field[], edited: Condition[], nearby: Condition[]) {
  const seen = new Set<string>();
  const isNew = ({ field, value }: Edit) => {
    const key = JSON.stringify([fields.indexOf(field.linked[0] ?? field), value(firstSample)]);
    return !seen.has(key) && seen.add(key);
  };
  return {
    aimed: edited
      .flatMap((each) => aimAt(fields, each))
      .filter(isNew)
      .map((edit) => ({ ...edit, isAimed: true })),
    unusual: fieldsOf(fields, edited).flatMap(unusualEdits).filter(isNew),
    others: [
      ...nearby.flatMap((each) => aimAt(fields, each)),
      ...fieldsOf(fields, nearby).flatMap(unusualEdits),
      ...fields.filter(({ isRead }) => isRead).map((field) => setTo(field, null)),
    ].filter(isNew),
  };
}

/** The likeliest cases, each by itself, and then the aimed ones of each column together. */
function listSmallInputs(
  { aimed, unusual, others, shapes, paired, best }: Parts,
  changed: Field[],
): Case[][] {
  const nulls = [...unusual, ...others].filter(({ value }) => value(firstSample) === null);
  const values = [aimed, unusual].map((edits) => edits.filter((edit) => !nulls.includes(edit)));
  const likeliest = takeInTurn([...[nulls, ...values].map(toCases), shapes, paired]).slice(0, MAX_ALONE);
  const byField = changed
    .slice(0, MAX_PAIRED_FIELDS)
    .map((field) => toCases(aimed.filter((edit) => edit.field === field)));
  return [...[[], ...likeliest].map((each) => [each]), ...byField.filter(({ length }) => length > 1)].map(
    (cases) => within(best, cases),
  );
}

/** All inputs are empty, and then each of them. */
function emptyCases(inputs: Input[]): Case[] {
  const choices = [inputs, ...(inputs.length > 1 ? inputs.map((input) => [input]) : [])];
  return choices.map((left) => [{ kind: 'without', inputs: left }]);
}

/** Both queries usually fail on these, so they cannot share an input with other cases. */
function malformedCases(fields: Field[], edited: Condition[]): Case[] {
  const converting = edited.filter(({ pieces }) => listWords(pieces).some((word) => CONVERTS.test(word)));
  return fieldsOf(fields, converting)
    .slice(0, MAX_PAIRED_FIELDS)
    .flatMap((field) =>
      malformedValues(field.domain, firstSample(field)).map((value) => [
        setTo(field, value, { isMalformed: true }),
      ]),
    );
}

/** Only the cases for the limits and the filters on constants that a patch adds to the `broken` code. */
export function planRepairCases(fields: Field[], logic: Logic, counts: RowCount[], broken: Token[]): Plan {
  const old = new Set(broken.map(({ text }) => text));
  const isNew = ({ isChanged, output, pieces }: Condition) =>
    isChanged &&
    !output &&
    listWords(pieces).some((word) => /^(['\d]|current_|now$)/.test(word) && !old.has(word));
  const added = logic.conditions.filter(isNew);
  const inputs = listInputs(fields);
  const limits = counts.filter(({ isLimit }) => isLimit && added.length > 0);
  const aimed = added.flatMap((each) => aimAt(fields, each)).map((edit) => [{ ...edit, isAimed: true }]);
  const repeats = countCases(fields, inputs, limits).filter(([first]) => first?.kind === 'repeat');
  const passing = passFilters(fields, logic.conditions);
  return { together: [...repeats, ...aimed], apart: [], untried: 0, changed: [], passing };
}

function takeInTurn<T>(lists: T[][]): T[] {
  const longest = Math.max(...lists.map(({ length }) => length));
  return Array.from({ length: longest }, (_, at) => lists.flatMap((list) => list.slice(at, at + 1))).flat();
}

/** What else a row may need in order to reach the changed code. The first is the likeliest to be needed. */
function listContexts(
  fields: Field[],
  { conditions }: Logic,
  counts: RowCount[],
  passing: Edit[],
  changed: Field[],
): Case[] {
  const filled = changed.filter(
    (field) => firstSample(field) === null && !passing.some((edit) => edit.field === field),
  );
  const needed = [
    ...passing.filter(({ field }) => field.mayBeFiltered),
    ...filled.map((field) => setTo(field, field.madeUp)),
  ];
  // An anti-join keeps the rows whose other side is missing.
  const base = needed.map((edit): Variation =>
    edit.isAlone && edit.field.linked.length > 1 ? { kind: 'without', inputs: [edit.field.input] } : edit,
  );
  const groups = new Set(conditions.filter(({ isChanged }) => isChanged).map(({ group }) => group));
  const branches = [...groups]
    .map((group) => conditions.filter((each) => each.group === group))
    // Each column satisfies its first condition, and then its last, since an OR may come between them.
    .flatMap((own) => [satisfy(fields, own), satisfy(fields, own.toReversed()).toReversed()])
    .filter(
      (edits) => edits.length > 0 && (edits.length > 1 || changed.some((field) => field !== edits[0]?.field)),
    );
  const count = counts.findLast(({ isLimit, isChanged }) => !isLimit && !isChanged)?.lowered ?? 0;
  const inputs = count > 1 ? listInputs([...changed, ...fields]) : [];
  const describe = (edits: Edit[]) =>
    JSON.stringify(edits.map(({ field, value }) => [fields.indexOf(field), value(firstSample)]));
  return [
    base,
    ...new Map(branches.map((edits) => [describe(edits), [...base, ...edits]])).values(),
    ...inputs.map((input): Case => [...base, copy(input, count + 1, rowIds(fields, input))]),
  ]
    .filter((context) => context.length > 0)
    .slice(0, MAX_CONTEXTS);
}

/** The branches of a union give the same row. */
function sameValueCases(fields: Field[], conditions: Condition[]): Case[] {
  const outputs = new Set(
    conditions.flatMap(({ clause, output }) =>
      output && /^(union|except|intersect)$/.test(clause) ? output : [],
    ),
  );
  const edits = [...outputs].flatMap((name) => {
    const [first, ...others] = listFields(
      fields,
      conditions.flatMap(({ output, columns }) => (output === name ? columns : [])),
    );
    return first
      ? others
          .filter((field) => isComparable(field, first))
          .map((field) => setTo(field, null, { value: (read) => read(first) }))
      : [];
  });
  return edits.length > 0 ? [edits] : [];
}
