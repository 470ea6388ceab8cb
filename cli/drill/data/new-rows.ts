// SQL that loads more rows into the inputs. Each step stands alone, so that one which fails a test can be left out.
import { literal } from '../../../agent-image/sql/names.js';
import { shuffle } from '../seeded.js';
import { FIXED_DATE, type Input, type InputColumn, isAttribute, isNew } from './inputs.js';
import { isInteger } from './columns.js';

const NEW_SHARE = 0.03;
const UPDATED_SHARE = 0.02;
/** A table with at most so many rows for each row of its parent holds that row's details, as an order's lines do. */
const MAX_DETAILS = 5;

/** A temporary table with the number of days by which new rows are later. */
const SHIFT = 'midwatch_shift';

const UNUSUAL_VALUES: Record<string, ((column: InputColumn) => string)[]> = {
  number: [() => '0', ({ sql }) => `-${sql} - 1`, ({ sql }) => `${sql} * 100 + 1`],
  text: [() => "'something new'", () => "''", ({ sql }) => `upper(${sql}) || ' '`],
  time: [({ sql }) => `${sql} + interval '20 year'`, ({ sql }) => `${sql} - interval '3 year'`],
  boolean: [({ sql }) => `not ${sql}`],
};
/** Each unusual value goes into one in so many new rows. */
const UNUSUAL_EVERY = 7;

/** One night's load: new rows that resemble the latest ones, and a few old rows updated. */
export function nightSteps(inputs: Input[], seed: number): string[] {
  return [...insertSteps(inputs, 3), ...inputs.flatMap((input) => updateStep(input, seed))];
}

/** More new rows, some of them with values that today's rows may lack. */
export function laterSteps(inputs: Input[], seed: number): string[] {
  const inserts = insertSteps(inputs, 30);
  const updates = inputs.flatMap((input) => updateStep(input, seed));
  return [...inserts, ...inserts, ...updates, ...inputs.flatMap(unusualSteps)];
}

function insertSteps(inputs: Input[], atLeast: number): string[] {
  const placed = new Set<Input>();
  /** The table, and then its details. */
  function family(input: Input): Input[] {
    if (placed.has(input)) return [];
    placed.add(input);
    return [input, ...inputs.filter((other) => findOwner(other)?.parent === input).flatMap(family)];
  }
  return [...inputs.filter((input) => !findOwner(input)), ...inputs]
    .map(family)
    .filter((members) => members.length > 0)
    .map((members) => insertFamily(members, atLeast));
}

/** The column that says whose details the rows are. */
function findOwner(input: Input): InputColumn | undefined {
  const rowsOf = ({ parent }: InputColumn) => parent?.rows ?? 0;
  const [largest] = input.columns.toSorted((a, b) => rowsOf(b) - rowsOf(a));
  return largest && input.rows <= rowsOf(largest) * MAX_DETAILS ? largest : undefined;
}

/** Copies the latest rows with their details, under new keys and after the latest date, so that totals still agree. */
function insertFamily(members: Input[], atLeast: number): string {
  const picked = (input: Input) => `midwatch_picked_${members.indexOf(input)}`;
  const ownerOf = (input: Input) => {
    const column = findOwner(input);
    const at = column?.parent ? members.indexOf(column.parent) : -1;
    return column?.parent && at >= 0 && at < members.indexOf(input)
      ? { column, keys: picked(column.parent) }
      : undefined;
  };

  const picks = members.map((input) => {
    const { sql, time, key, rows } = input;
    const owner = ownerOf(input);
    const order = `${time ? `${time.sql} desc nulls last, ` : ''}rowid desc`;
    const limit = Math.max(atLeast, Math.ceil(rows * NEW_SHARE));
    const conditions = [
      owner && `${owner.column.sql} in (select old_key from ${owner.keys})`,
      (!owner || (time && owner.column !== key)) &&
        `rowid in (select rowid from ${sql} order by ${order} limit ${limit})`,
    ];
    return `create temp table ${picked(input)} as
      select rowid as position, ${key ? `${key.sql} as old_key, ${newKey(input, key)} as new_key,` : ''}
        ${time?.sql ?? 'null::date'} as old_time
      from ${sql} where ${conditions.filter(Boolean).join(' or ')}`;
  });

  const gaps = members.flatMap((input) =>
    input.time
      ? `(select ${input.syntax.daysBetween('min(old_time)', `(select max(${input.time.sql}) from ${input.sql})`)} from ${picked(input)})`
      : [],
  );
  const days = `create temp table ${SHIFT} as select (greatest(0, ${[...gaps, 0].join()}) + 1)::int as days`;

  const inserts = members.map((input) => {
    const owner = ownerOf(input);
    const values = input.columns.map((column) => {
      const old = `t.${column.sql}`;
      if (owner?.column === column)
        return `coalesce((select new_key from ${owner.keys} where old_key = ${old}), ${old})`;
      if (column === input.key) return 'p.new_key';
      if (column.family === 'time' && !FIXED_DATE.test(column.name))
        return `${old} + (select days from ${SHIFT}) * interval '1 day'`;
      const isUniqueText = column.type === 'VARCHAR' && column.distinct === input.rows && !column.parent;
      return isUniqueText
        ? `regexp_replace(${old}, '^([a-zA-Z])', '\\1' || (select days from ${SHIFT}) || p.position)`
        : old;
    });
    return `insert into ${input.sql} select ${values.join()}
      from ${input.sql} as t join ${picked(input)} as p on p.position = t.rowid order by p.position`;
  });
  const drops = [...members.map(picked), SHIFT].map((table) => `drop table ${table}`);
  return [...picks, days, ...inserts, ...drops].join(';\n');
}

/** A key of the same form that no row has. */
function newKey({ sql: table, syntax }: Input, key: InputColumn): string {
  const next = (value: string) => `(select max(${value}) from ${table}) + row_number() over (order by rowid)`;
  if (isInteger(key)) return next(key.sql);
  const [text, size] = [`${key.sql}::varchar`, `(select count(*) from ${table})`];
  const newText = `case when ${syntax.tryCast(text, 'uuid')} is not null then md5(${text} || ${size})::uuid::varchar
    when ${text} similar to '[0-9]{1,18}' then (${next(syntax.tryCast(text, 'bigint'))})::varchar
    else ${text} || '-' || ${size} end`;
  return fromText(newText, key);
}

function fromText(text: string, { type }: InputColumn): string {
  return type === 'UUID' ? `(${text})::uuid` : text;
}

/** A few rows take another row's value in one column. */
function updateStep(input: Input, seed: number): string[] {
  const { sql, key, time, rows, columns } = input;
  const changeable = columns.filter(
    (column) =>
      isAttribute(input, column) &&
      column.isRead &&
      column.family !== 'other' &&
      column.distinct > 1 &&
      column.distinct < rows,
  );
  const [column] = shuffle(changeable, seed, input.table.name);
  if (!key || !column) return [];
  const stamp =
    time && /updated|modified|synced/i.test(time.name)
      ? `, ${time.sql} = (select max(${time.sql}) from ${sql})`
      : '';
  const order = `md5(rowid || ${literal(` ${seed}`)})`;
  return [
    `update ${sql} as t set ${column.sql} = u.other${stamp} from (
      select rowid as position, lead(${column.sql}) over (order by ${order}) as other
      from ${sql} where not ${isNew(input)} order by ${order} limit ${Math.ceil(rows * UPDATED_SHARE)}
    ) as u where u.position = t.rowid`,
  ];
}

function unusualSteps(input: Input): string[] {
  return input.columns.flatMap((column, at) => {
    if (column === input.key || !column.isRead) return [];
    const values = column.parent
      ? [unknownKey(column)]
      : (UNUSUAL_VALUES[column.family] ?? []).map((value) => value(column));
    return ['null', ...values].map(
      (value, turn) =>
        `update ${input.sql} set ${column.sql} = ${value} where ${isNew(input)} and (rowid + ${at + turn}) % ${UNUSUAL_EVERY} = 0`,
    );
  });
}

/** A value for a foreign key that its parent does not have. */
export function unknownKey(column: InputColumn): string {
  const { sql, family, parent } = column;
  if (family === 'number') return `(select max(${parent?.key?.sql}) from ${parent?.sql}) + 1000 + rowid % 3`;
  return fromText(`md5(${sql}::varchar)::uuid::varchar`, column);
}
