// Chooses the cases to try, those aimed at the change first.
import type { Token } from '../../sql/tokens.js';
import { listWords, malformedValues } from './candidates.js';
import type { Condition, Logic } from './conditions.js';
import { aimAt, combine, firstSample, isComparable, satisfy, unusualEdits } from './edits.js';
import { type Field, listFields, rowIds } from './fields.js';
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

export function planCases(fields: Field[], logic: Logic, counts: RowCount[]): Plan {
  const { conditions, outputs, isSame } = logic;
  const inputs = [...new Set(fields.map(({ input }) => input))];
  const edited = conditions.filter(({ isChanged }) => isChanged);
  const groups = new Set(edited.map(({ group }) => group));
  const nearby = conditions.filter(
    ({ isChanged, group, output }) => !isChanged && (groups.has(group) || outputs.includes(output ?? '')),
  );
  const fieldsOf = (some: Condition[]) =>
    listFields(
      fields,
      some.flatMap(({ columns }) => columns),
    );
  const changed = fieldsOf(edited);

  const seen = new Set<string>();
  const isNew = ({ field, value }: Edit) => {
    const key = JSON.stringify([fields.indexOf(field.linked[0] ?? field), value(firstSample)]);
    return !seen.has(key) && seen.add(key);
  };
  const aimed = edited
    .flatMap((each) => aimAt(fields, each))
    .filter(isNew)
    .map((edit) => ({ ...edit, isAimed: true }));
  const unusual = changed.flatMap(unusualEdits).filter(isNew);
  const others = [
    ...nearby.flatMap((each) => aimAt(fields, each)),
    ...fieldsOf(nearby).flatMap(unusualEdits),
    ...fields.filter(({ isRead }) => isRead).map((field) => setTo(field, null)),
  ].filter(isNew);
  const shapes = [
    ...joinCases(fields, inputs, changed),
    ...inputs.flatMap((input) => copyCases(fields, input)),
  ];
  const words = conditions.flatMap(({ pieces }) => listWords(pieces));
  const mixesRows =
    !isSame &&
    words.some((word, at) => MIXES_ROWS.test(word) || (word === 'select' && words[at - 1] === '('));
  const relevant = [...changed, ...fieldsOf(nearby), ...fields.filter(({ isRead }) => isRead)];
  const paired = isSame ? [] : pairCases(fields, relevant);
  const series = seriesCases(fields, inputs, [...edited, ...nearby]);

  const passing = satisfy(
    fields,
    conditions.filter((each) => !each.isChanged && !each.output),
  );
  const contexts = listContexts(fields, logic, counts, passing, changed);
  const main: Case[] = [
    ...countCases(fields, inputs, counts),
    ...[...aimed, ...unusual].map((edit) => [edit]),
    ...shapes,
  ];
  const rest: Case[] = [
    ...others.slice(0, MAX_NEARBY_CASES).map((edit) => [edit]),
    ...paired,
    ...sameValueCases(fields, conditions),
    ...combine([...aimed, ...unusual, ...nearby.flatMap((each) => satisfy(fields, [each]))]),
    ...(mixesRows ? groupCases(fields, relevant, conditions) : []),
  ];
  const [best = []] = contexts;
  const real = [1, 2].map((index): Case => [{ kind: 'sample', index }]);
  // In one input, two cases that set the same id would be duplicates of each other.
  const setsId = (each: Case) =>
    each.some((part) => part.kind === 'edit' && part.field.linked.some(({ isRowId }) => isRowId));
  const withIds = [
    ...contexts.map((context) => main.filter(setsId).map((each) => [...context, ...each])),
    rest.filter(setsId).map((each) => [...best, ...each]),
  ];
  const runs = series.cases.map((each) => [...best, ...each]);
  const together = [
    [],
    ...(series.isAimed ? runs : []),
    ...main,
    ...real,
    ...contexts.flatMap((context) =>
      [[], ...main.filter((each) => !setsId(each))].map((each) => [...context, ...each]),
    ),
    ...rest.filter((each) => !setsId(each)).map((each) => [...best, ...each]),
    ...(series.isAimed ? [] : runs),
  ];

  const empty = [inputs, ...(inputs.length > 1 ? inputs.map((input) => [input]) : [])].map((left): Case => [
    { kind: 'without', inputs: left },
  ]);
  const nulls = [...unusual, ...others].filter(({ value }) => value(firstSample) === null);
  const likeliest = takeInTurn([
    nulls.map((edit) => [edit]),
    ...[aimed, unusual].map((edits) => edits.filter((edit) => !nulls.includes(edit)).map((edit) => [edit])),
    shapes,
    paired,
  ]);
  const byField = changed
    .slice(0, MAX_PAIRED_FIELDS)
    .map((field) => aimed.filter((edit) => edit.field === field).map((edit) => [edit]));
  const small: Case[][] = [
    ...[[], ...likeliest.slice(0, MAX_ALONE)].map((each) => [each]),
    ...byField.filter(({ length }) => length > 1),
  ];
  const apart = mixesRows
    ? [...small.map((cases) => cases.map((each) => [...best, ...each])), ...empty.map((each) => [each])]
    : [empty.slice(0, 1)];
  // Both queries usually fail on these, and would take a batch with them.
  const converted = edited.filter(({ pieces }) => listWords(pieces).some((word) => CONVERTS.test(word)));
  const malformed = fieldsOf(converted)
    .slice(0, MAX_PAIRED_FIELDS)
    .flatMap((field) =>
      malformedValues(field.domain, firstSample(field)).map((value) => [
        [...best, setTo(field, value, { isMalformed: true })],
      ]),
    );
  return {
    together,
    apart: isSame ? [] : [...withIds, ...apart, ...malformed],
    untried: series.untried,
    changed,
    passing,
  };
}

/** Only the cases for the limits and the filters on constants that a patch adds to the `broken` code. */
export function planRepairCases(fields: Field[], logic: Logic, counts: RowCount[], broken: Token[]): Plan {
  const old = new Set(broken.map(({ text }) => text));
  const isNew = ({ isChanged, output, pieces }: Condition) =>
    isChanged &&
    !output &&
    listWords(pieces).some((word) => /^(['\d]|current_|now$)/.test(word) && !old.has(word));
  const added = logic.conditions.filter(isNew);
  const inputs = [...new Set(fields.map(({ input }) => input))];
  const limits = counts.filter(({ isLimit }) => isLimit && added.length > 0);
  const aimed = added.flatMap((each) => aimAt(fields, each)).map((edit) => [{ ...edit, isAimed: true }]);
  const repeats = countCases(fields, inputs, limits).filter(([first]) => first?.kind === 'repeat');
  const passing = satisfy(
    fields,
    logic.conditions.filter((each) => !each.isChanged && !each.output),
  );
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
  const inputs = count > 1 ? [...new Set([...changed, ...fields].map(({ input }) => input))] : [];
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
