// Chooses the cases to try, those aimed at the change first.
import { createHash } from 'node:crypto';
import type { Token } from '../../sql/tokens.js';
import { listWords, satisfyingValue, unusualValues, valuesAround } from './candidates.js';
import type { Input } from './compose.js';
import type { Condition, Logic } from './conditions.js';
import { type Field, isJoin, listFields } from './fields.js';
import type { RowCount } from './row-counts.js';
import { type Case, type Edit, setTo, type Variation } from './rows.js';
import { formatNumber, isTimeDomain, step } from './values.js';

const MAX_NEARBY_CASES = 60;
const MAX_COMBINATIONS = 20;
const MAX_CONTEXTS = 4;
const MAX_PAIRED_FIELDS = 8;
const MAX_ALONE = 16;
/** With one of these, a row's effect can be hidden by other rows. */
const MIXES_ROWS =
  /^(group|distinct|over|limit|top|fetch|exists|union|except|intersect|cross|sum|count|avg|m(in|ax)\w*|\w+_(agg|or|and))$/;

export interface Plan {
  /** To try at once, as one input. */
  together: Case[];
  /** Each of these is a small input of its own, in which no other case can hide its effect. */
  apart: Case[][];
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
  const paired = isSame
    ? []
    : pairCases(fields, [...changed, ...fieldsOf(nearby), ...fields.filter(({ isRead }) => isRead)]);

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
  ];
  const [best = []] = contexts;
  const real = [1, 2].map((index): Case => [{ kind: 'sample', index }]);
  const together = [
    [],
    ...main,
    ...real,
    ...contexts.flatMap((context) => [[], ...main].map((each) => [...context, ...each])),
    ...rest.map((each) => [...best, ...each]),
  ];

  const empty = [inputs, ...(inputs.length > 1 ? inputs.map((input) => [input]) : [])].map((left): Case => [
    { kind: 'without', inputs: left },
  ]);
  const words = conditions.flatMap(({ pieces }) => listWords(pieces));
  const mixesRows = words.some(
    (word, at) => MIXES_ROWS.test(word) || (word === 'select' && words[at - 1] === '('),
  );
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
  return {
    together,
    apart: isSame ? [] : apart,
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
  return { together: [...repeats, ...aimed], apart: [], changed: [], passing };
}

const firstSample = ({ samples }: Field) => samples[0] ?? null;

function takeInTurn<T>(lists: T[][]): T[] {
  const longest = Math.max(...lists.map(({ length }) => length));
  return Array.from({ length: longest }, (_, at) => lists.flatMap((list) => list.slice(at, at + 1))).flat();
}

function isComparable(a: Field, b: Field): boolean {
  return (
    !a.linked.includes(b) &&
    (a.domain.kind === b.domain.kind || (isTimeDomain(a.domain) && isTimeDomain(b.domain)))
  );
}

/** Values on both sides of the condition's constants, and of its other columns. */
function aimAt(fields: Field[], { pieces, columns }: Condition): Edit[] {
  const own = listFields(fields, columns);
  return own.flatMap((field) => {
    const partners = own.filter((other) => isComparable(field, other)).slice(0, 2);
    // An example starts from made-up values, and the edit must keep its distance from those.
    const lists = new Map<string, string[]>();
    const around = (read: typeof firstSample) => {
      const known = partners.flatMap((other) => read(other) ?? []);
      const list = lists.get(known.join()) ?? valuesAround(field.domain, pieces, firstSample(field), known);
      lists.set(known.join(), list);
      return list;
    };
    const absolute = valuesAround(field.domain, pieces, firstSample(field), []);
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

function unusualEdits(field: Field): Edit[] {
  return [...(field.accepted ?? []), ...unusualValues(field.domain, firstSample(field))].map((value) =>
    setTo(field, value),
  );
}

/** One edit for each column, that makes the first of its conditions true. */
function satisfy(fields: Field[], conditions: Condition[]): Edit[] {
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
    .map((group) =>
      satisfy(
        fields,
        conditions.filter((each) => each.group === group),
      ),
    )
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

function rowIds(fields: Field[], input: Input): Field[] {
  return fields.filter((field) => field.input === input && field.isRowId);
}

function copy(input: Input, count: number, moved: Field[], by = 1): Extract<Variation, { kind: 'copies' }> {
  return { kind: 'copies', input, count, moved, by };
}

/** Keys with no match, and rows that nothing refers to. */
function joinCases(fields: Field[], inputs: Input[], changed: Field[]): Case[] {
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
  return [...keyCases, ...[...left, ...allBut].map((each): Case => [{ kind: 'without', inputs: each }])];
}

function listAttributes(fields: Field[]): Field[] {
  return fields.filter(
    ({ isKey, isRowId, linked, isPinned, accepted }) =>
      !(isKey || isRowId || isPinned || accepted) && linked.length === 1,
  );
}

/** Ties, duplicates, keys with two matches, and two versions of a row. */
function copyCases(fields: Field[], input: Input): Case[] {
  const ids = rowIds(fields, input);
  const rest = listAttributes(fields).filter((field) => field.input === input);
  const twins =
    ids.length > 0 ? [copy(input, 2, ids), copy(input, 2, ids, -1), copy(input, 2, [...ids, ...rest])] : [];
  return [...twins, copy(input, 2, []), copy(input, 2, rest)].map((each) => [each]);
}

/** Two rows that differ in one column. */
function pairCases(fields: Field[], wanted: Field[]): Case[] {
  return [...new Set(wanted)].slice(0, MAX_PAIRED_FIELDS).flatMap((field) => {
    const { input } = field;
    const ids = rowIds(fields, input);
    // A copy under a new id would lose the rows that are joined to it.
    const choices = ids.some(({ linked }) => linked.length > 1) ? [ids, []] : [ids];
    return choices.flatMap((moved): Case[] => [
      [copy(input, 2, [...moved, field])],
      [copy(input, 2, [...moved, field], -1)],
      [{ ...copy(input, 2, moved), nulled: field }],
      [copy(input, 2, moved), copy(input, 2, [...moved, field], 7)],
    ]);
  });
}

/** As many rows as a changed limit or count, and one more. */
function countCases(fields: Field[], inputs: Input[], counts: RowCount[]): Case[] {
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
        return [ids, [...ids, ...attributes]].map((moved) => [copy(input, count, moved)]);
      }),
    ]);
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

/** Edits of several columns at once. The choice is seeded by its position alone, so it is the same in every run. */
function combine(edits: Edit[]): Case[] {
  const choices = [...new Set(edits.map(({ field }) => field))].map((field) =>
    edits.filter((edit) => edit.field === field),
  );
  if (choices.length < 2) return [];
  const pick = (own: Edit[], seed: string) => {
    const random = createHash('sha256').update(seed).digest().readUInt16BE();
    return random % 4 === 0 ? [] : (own[(random >> 2) % own.length] ?? []);
  };
  const nulls = choices.flatMap((own) => own.find(({ value }) => value(firstSample) === null) ?? []);
  return [
    nulls,
    ...Array.from({ length: MAX_COMBINATIONS }, (_, turn) =>
      choices.flatMap((own, at) => pick(own, `${turn} ${at}`)),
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
