// The tables that the project reads and does not build, with the keys and dates that their rows show.
import { catchSqlError } from '../../../agent-image/sandbox/warehouse.js';
import {
  ansiName,
  ansiQuote,
  literal,
  type Relation,
  sameName,
  sameRelation,
} from '../../../agent-image/sql/names.js';
import { type Build, findDownstream, isModel, type Table } from '../copy/build.js';
import type { Connection } from '../copy/duckdb-files.js';
import type { Column } from '../project.js';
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
  const counts = described.map(({ name }) => `count(distinct ${ansiQuote(name)})`);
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
    wasView: await isView(connection, names.relation),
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

/** Replaces the table with this select list, and keeps the order of its rows. It keeps no constraint. */
export function reshape({ sql }: Input, selectList: string, order = 'rowid'): string {
  return `create or replace table ${sql} as select ${selectList} from ${sql} order by ${order}`;
}

async function isView(connection: Connection, { database, schema, name }: Relation): Promise<boolean> {
  const matches = Object.entries({ database_name: database, schema_name: schema, view_name: name }).map(
    ([column, value]) => `lower(${column}) = lower(${literal(value)})`,
  );
  return (await queryRow(connection, `from duckdb_views() where ${matches.join(' and ')}`)).length > 0;
}

/** Makes every input a plain table, which any fault can alter. */
export async function makePlainTables(connection: Connection, inputs: Input[]): Promise<void> {
  const refused = [];
  for (const input of inputs) {
    const error = await catchSqlError(
      connection.run(`create or replace temp table plain as from ${input.sql};
        drop ${input.wasView ? 'view' : 'table'} ${input.sql};
        create table ${input.sql} as from temp.plain`),
    );
    if (error) refused.push(input);
  }
  // A table that a foreign key refers to can be dropped only after the table that has that key.
  if (refused.length < inputs.length) await makePlainTables(connection, refused);
}
