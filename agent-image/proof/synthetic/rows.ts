// A case is one row of each input, joined to each other, with a few variations. This file turns cases into rows.
import type { Input } from './compose.js';
import type { Field } from './fields.js';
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
  /** It starts from another real row. */
  | { kind: 'sample'; index: number };

export type Case = Variation[];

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
    const room = Math.max(2, ...copies.map(({ count }) => count));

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
    }
  }
  return rows;
}
