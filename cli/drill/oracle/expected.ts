// What the unchanged code builds from some rows. The oracle compares everything else with this.
import type { Relation } from '../../../agent-image/sql/names.js';
import { type Build, isModel, type Table } from '../copy/build.js';
import type { Copy, State } from '../copy/copy.js';
import { readColumns } from '../data/columns.js';
import { type Input, reshape, selectList } from '../data/inputs.js';
import type { Column } from '../project.js';
import type { Connection } from '../warehouses/warehouse.js';
import { digest } from './digest.js';

export interface ExpectedTable {
  table: Table;
  relation: Relation;
  columns: Column[];
  /** The columns that depend on neither the clock, nor chance, nor the order of the input rows. */
  stable: Column[];
  /** Absent if even the number of rows is unstable. */
  digest?: string;
}

export interface Expected {
  fullRefresh: boolean;
  /** How many builds in a row gave these tables. */
  runs: number;
  build: Build;
  tables: ExpectedTable[];
  /** The warehouse after the build. */
  state: State;
}

interface Request {
  /** Where the build starts. */
  from: State;
  /** Where to save its result. */
  state: State;
  inputs: Input[];
  fullRefresh: boolean;
}

/** Builds twice, the second time on the inputs in reverse order, to learn which columns can be compared. */
export async function buildExpected(
  copy: Copy,
  { from, state, inputs, fullRefresh }: Request,
): Promise<Expected> {
  await copy.restore(from);
  const build = await copy.build({ fullRefresh });
  await copy.save(state);
  await copy.restore(from);
  await copy.load(
    inputs.map((input) => reshape(input, selectList(input), 'rowid desc')),
    inputs.map(({ table }) => table),
  );
  await copy.build({ fullRefresh });

  const tables: ExpectedTable[] = [];
  await copy.warehouse.connectBeside(state, async (second, first) => {
    for (const table of build.tables.filter(isModel)) {
      const { relation } = table;
      const columns = await readColumns(first, relation);
      if (!relation || !columns) continue;
      const stable = await findStable([first, second], relation, columns);
      const [wanted, repeated] = [
        await digest(first, relation, stable),
        await digest(second, relation, stable),
      ];
      tables.push({ table, relation, columns, stable, digest: wanted === repeated ? wanted : undefined });
    }
  });
  return { fullRefresh, runs: 1, build, tables, state };
}

/** The same tables, from the build that the copy now holds. */
export async function observeAs(copy: Copy, like: Expected, state: State): Promise<Expected> {
  const tables: ExpectedTable[] = [];
  await copy.warehouse.connect(async (connection) => {
    for (const table of like.tables) {
      const columns = (await readColumns(connection, table.relation)) ?? [];
      const stable = table.stable.flatMap(({ name }) => columns.filter((column) => column.name === name));
      tables.push({
        ...table,
        columns,
        stable,
        digest: table.digest && (await digest(connection, table.relation, stable)),
      });
    }
  });
  return { ...like, tables, state: await copy.save(state) };
}

/** One column at a time, since a row number with ties has the same values in both builds, but on other rows. */
async function findStable([first, second]: [Connection, Connection], relation: Relation, columns: Column[]) {
  const agree = async (some: Column[]) =>
    (await digest(first, relation, some)) === (await digest(second, relation, some));
  if (await agree(columns)) return columns;
  const stable: Column[] = [];
  for (const column of columns) if (await agree([...stable, column])) stable.push(column);
  return stable;
}
