// The tables that the project reads and does not build, with the keys and dates that their rows show.
import {
  ansiName,
  ansiQuote,
  type Relation,
  sameName,
  sameRelation,
} from '../../../agent-image/sql/names.js';
import { type Build, findDownstream, isModel, type Table } from '../copy/build.js';
import type { Column } from '../project.js';
import type { Syntax } from '../warehouses/syntax.js';
import type { Connection } from '../warehouses/warehouse.js';
import { familyOf, isInteger, mentions, queryRow, readColumns } from './columns.js';

export interface InputColumn extends Column {
  /** Quoted, for SQL. */
  sql: string;
  family: string;
  distinct: number;
  /** Some model's SQL names it. */
  isRead: boolean;
  /** The input whose key it holds. */
  parent?: Input;
}

export interface Input {
  table: Table;
  relation: Relation;
  /** Quoted, for SQL. */
  sql: string;
  syntax: Syntax;
  /** How many rows it has before the drill adds any. */
  rows: number;
  /** In production it is a view, so a table behind it still has its old rows. */
  wasView: boolean;
  columns: InputColumn[];
  key?: InputColumn;
  /** The date that best says when a row was loaded. */
  time?: InputColumn;
}

const KEY_NAME = /(^|_)(id|key|code|sku|uuid|no|number)$/i;
const TIME_NAMES = [/updated|modified|synced|loaded/i, /created/i, /_at$|_on$|date|day|time/i];
/** Dates that a new row does not move: a person's own, and the end of a period. */
export const FIXED_DATE = /birth|dob|until|valid_to|expir/i;

/** The sources that are tables. A project with none reads its seeds. */
export async function findInputs(connection: Connection, build: Build): Promise<Input[]> {
  const models = build.tables.filter(isModel);
  const seeds = build.tables.filter(({ kind }) => kind === 'seed');
  const isBuilt = ({ relation }: Table) =>
    [...models, ...seeds].some((other) => sameRelation(other.relation, relation));
  const sources = build.tables.filter((table) => table.kind === 'source' && !isBuilt(table));
  const inputs = await profileAll(connection, build, sources);
  if (inputs.length === 0)
    inputs.push(
      ...(await profileAll(
        connection,
        build,
        seeds.filter(({ file }) => file),
      )),
    );
  for (const input of inputs) {
    for (const column of input.columns) column.parent = await findParent(connection, input, column, inputs);
  }
  return inputs;
}

async function profileAll(connection: Connection, build: Build, tables: Table[]): Promise<Input[]> {
  const inputs: Input[] = [];
  for (const table of tables) {
    const { relation } = table;
    const aliases = build.tables.filter((other) => sameRelation(other.relation, relation));
    const readers = aliases.flatMap((alias) => findDownstream(build, alias));
    const columns = await readColumns(connection, relation);
    const isListed = inputs.some((input) => sameRelation(input.relation, relation));
    if (!relation || !columns || readers.length === 0 || isListed) continue;
    const code = readers.map(({ sql }) => sql).join('\n');
    const input = await profile(connection, { table, relation, sql: ansiName(relation) }, columns, code);
    if (input.rows > 0) inputs.push(input);
  }
  return inputs;
}

async function profile(
  connection: Connection,
  names: Pick<Input, 'table' | 'relation' | 'sql'>,
  described: Column[],
  code: string,
): Promise<Input> {
  const { syntax } = connection;
  // Some types, such as JSON, have no equality.
  const counts = described.map(
    (column) => `count(distinct ${ansiQuote(column.name)}${familyOf(column) === 'other' ? '::varchar' : ''})`,
  );
  const [rows = 0, ...distinct] = (
    await queryRow(connection, `select count(*), ${counts.join()} from ${names.sql}`)
  ).map(Number);
  const columns = described.map((column, at) => ({
    ...column,
    sql: ansiQuote(column.name),
    family: familyOf(column),
    distinct: distinct[at] ?? 0,
    isRead: mentions(code, column.name),
  }));
  const unique = columns.filter(
    (column) => column.distinct === rows && (isInteger(column) || /^(VARCHAR|UUID)$/.test(column.type)),
  );
  const dates = columns.filter(
    ({ family, name, distinct }) => family === 'time' && distinct > 0 && !FIXED_DATE.test(name),
  );
  return {
    ...names,
    rows,
    syntax,
    wasView: (await queryRow(connection, syntax.findView(names.relation))).length > 0,
    columns,
    key: unique.find(({ name }) => KEY_NAME.test(name)) ?? unique.find((column) => column === columns[0]),
    time: TIME_NAMES.flatMap((pattern) => dates.filter(({ name }) => pattern.test(name)))[0] ?? dates[0],
  };
}

/** A column refers to a table if its name suggests so, and most of its values are that table's keys. */
async function findParent(connection: Connection, input: Input, column: InputColumn, inputs: Input[]) {
  for (const parent of inputs) {
    const { key } = parent;
    if (parent === input || key?.family !== column.family || column.distinct === 0) continue;
    const noun =
      parent.relation.name
        .split('_')
        .at(-1)
        ?.replace(/(ies|s|y)$/i, '') ?? '';
    const isNamedSo = noun.length > 2 && column.name.toLowerCase().includes(noun.toLowerCase());
    const isSameName = column !== input.key && sameName(column.name, key.name) && !/^id$/i.test(key.name);
    if (!isNamedSo && !isSameName) continue;
    const isKnown = `${column.sql}::varchar in (select ${key.sql}::varchar from ${parent.sql})`;
    const [share] = await queryRow(connection, `select avg((${isKnown})::int) from ${input.sql}`);
    if (Number(share) >= 0.5) return parent;
  }
  return undefined;
}

/** A column that is a plain fact: not a key, and not the date of the row. */
export function isAttribute(input: Input, column: InputColumn): boolean {
  return column !== input.key && column !== input.time && !column.parent && !KEY_NAME.test(column.name);
}

/** New rows are appended, so their position marks them, and no column has to. */
export function isNew({ rows }: Input): string {
  return `rowid >= ${rows}`;
}

/** Every column, as a select list. `change` gives another item in a column's place, or none. */
export function selectList(
  { columns }: Input,
  change: (column: InputColumn) => string | [] = ({ sql }) => sql,
): string {
  return columns.flatMap(change).join(', ');
}

/** A select list in which one column has another value. */
export function replacing(input: Input, column: InputColumn, value: string): string {
  return selectList(input, ({ sql }) => (sql === column.sql ? `${value} as ${sql}` : sql));
}

/** Replaces the table with this select list, and keeps the order of its rows. */
export function reshape({ sql, relation, syntax }: Input, list: string, order = 'rowid'): string {
  return syntax.replaceTable(relation, `select ${list} from ${sql} order by ${order}`);
}
