// A case is one row of each input, joined to each other, with a few variations. This file turns cases into rows.
import type { Input } from './compose.js';
import { type Field, listInputs, rowIds } from './fields.js';
import type { Rows } from './runner.js';
import { type Cell, step } from './values.js';

/** Sets a column, and the columns that it is joined to. */
export interface Edit {
  kind: 'edit';
  field: Field;
  value: (read: (field: Field) => Cell) => Cell;
  /** The columns that the value is computed from. */
  partners?: Field[];
  /** It leaves the joined columns as they are, so the join finds no match. */
  isAlone?: boolean;
  /** Both queries are likely to fail on it. */
  isMalformed?: boolean;
  /** The value comes from a constant in the changed code. */
  isAimed?: boolean;
}

export type Variation =
  | Edit
  /** These inputs get no row. */
  | { kind: 'without'; inputs: Input[] }
  /** The input gets `count` rows. Each further one moves `moved` by another `by` steps, and has `nulled` as NULL. */
  | { kind: 'copies'; input: Input; count: number; moved: Field[]; by: number; nulled?: Field }
  /** The whole case is repeated, with other values in `moved` each time. */
  | { kind: 'repeat'; count: number; moved: Field[] }
  /** The input gets a further row, whose id is `row` steps from the first one's. */
  | { kind: 'row'; input: Input; row: number }
  /** Sets a column in such a row. */
  | { kind: 'cell'; field: Field; row: number; value: Edit['value'] }
  /** Gives a column another value in each such row. */
  | { kind: 'column'; field: Field }
  /** It starts from another real row. */
  | { kind: 'sample'; index: number };

export type Case = Variation[];

export const isGroup = (variations: Case) => variations.some(({ kind }) => kind === 'row');

export function setTo(field: Field, value: Cell, options: Partial<Edit> = {}): Edit {
  return { kind: 'edit', field, value: () => value, ...options };
}

function realValue({ samples }: Field, index: number): Cell {
  return samples[index % samples.length] ?? null;
}

/** `start` gives the values that the variations start from. */
export function toRows(fields: Field[], cases: Case[], start = realValue): Rows {
  const columns = new Map<Input, Field[]>();
  for (const field of fields) columns.set(field.input, [...(columns.get(field.input) ?? []), field]);
  const rows: Rows = new Map([...columns.keys()].map((input) => [input, []]));
  let offset = 0;
  for (const variations of cases) {
    const repeat = variations.find((each) => each.kind === 'repeat');
    const copies = variations.filter((each) => each.kind === 'copies');
    const index = variations.find((each) => each.kind === 'sample')?.index ?? 0;
    const left = variations.flatMap((each) => (each.kind === 'without' ? each.inputs : []));
    // Room between the keys of two cases, for copies and for a key with no match.
    const further = variations.filter((each) => each.kind === 'row');
    const room = Math.max(
      2,
      ...copies.map(({ count, by }) => count * Math.abs(by)),
      ...further.map(({ row }) => row + 1),
    );

    for (let turn = 0; turn < (repeat?.count ?? 1); turn++) {
      if (offset > 0 && copies.some(({ by }) => by < 0)) offset += room;
      const values = new Map<Field, Cell>();
      const read = (field: Field) => values.get(field) ?? null;
      for (const field of fields) {
        const [lead = field] = field.linked;
        const steps = lead.isKey ? offset : repeat?.moved.includes(lead) ? turn : 0;
        values.set(field, step(lead.domain, start(lead, lead.isKey ? 0 : index), steps));
      }
      offset += room;
      for (const edit of variations.filter((each) => each.kind === 'edit')) {
        const value = edit.value(read);
        for (const field of edit.isAlone ? [edit.field] : edit.field.linked) values.set(field, value);
      }
      for (const [input, own] of columns) {
        if (left.includes(input)) continue;
        const more = copies
          .filter((each) => each.input === input)
          .flatMap(({ count, moved, by, nulled }) =>
            Array.from({ length: count - 1 }, (_, at) =>
              own.map((field) =>
                field === nulled
                  ? null
                  : step(field.domain, read(field), moved.includes(field) ? by * (at + 1) : 0),
              ),
            ),
          );
        rows.get(input)?.push(own.map(read), ...more);
      }
      for (const { input, row } of further) {
        const distinct = variations.flatMap((each) => (each.kind === 'column' ? each.field : []));
        const { inputs, moved } = findDependents(fields, input, distinct);
        const cells = variations.filter((each) => each.kind === 'cell').filter((each) => each.row === row);
        const valueOf = (field: Field) =>
          cells.find((cell) => cell.field === field)?.value(read) ??
          step(field.domain, read(field), moved.has(field) ? row : 0);
        for (const each of inputs)
          if (!left.includes(each)) rows.get(each)?.push(columns.get(each)?.map(valueOf) ?? []);
      }
    }
  }
  return rows;
}

/** A row with a new key needs a new row in each input that is joined on it, or an inner join would drop it. */
function findDependents(fields: Field[], input: Input, distinct: Field[]) {
  const moved = new Set(distinct.flatMap(({ linked }) => linked));
  const inputs = new Set([input, ...listInputs([...moved])]);
  for (const each of inputs) {
    for (const field of rowIds(fields, each).flatMap(({ linked }) => linked)) {
      moved.add(field);
      inputs.add(field.input);
    }
  }
  return { inputs, moved };
}
