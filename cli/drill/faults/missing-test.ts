// Finds a test that passes on the right tables, and fails on those that a fault has made.
import { unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { ansiName, ansiQuote, literal } from '../../../agent-image/sql/names.js';
import type { Table } from '../copy/build.js';
import type { Copy } from '../copy/copy.js';
import { familyOf, queryRow, readColumns } from '../data/columns.js';
import { type Input, selectList } from '../data/inputs.js';
import type { Difference } from '../oracle/compare.js';
import type { Expected } from '../oracle/expected.js';
import type { Column } from '../project.js';
import type { MissingTest } from '../results.js';
import type { Connection } from '../warehouses/warehouse.js';
import type { Fault, UpstreamFault } from './fault.js';

/** So many of the models that differ are searched. */
const MAX_MODELS = 5;

interface Candidate {
  description: string;
  /** `name` gives the SQL for a table. */
  sql: (name: (table: Table) => string) => string;
  /** What is run in its place, if it reads the clock: the drill's rows are not today's. */
  trial?: string;
}

export async function findMissingTest(
  copy: Copy,
  fault: Fault,
  inputs: Input[],
  expected: Expected,
  differences: Difference[],
): Promise<MissingTest> {
  const models = differences.flatMap(({ table }) => table ?? []).slice(0, MAX_MODELS);
  const upstream = 'input' in fault ? fault : undefined;
  const input = upstream?.input;
  const late = upstream?.isLate ? input : undefined;
  const stored = ({ relation }: Table) => (relation ? ansiName(relation) : '');

  return copy.warehouse.connectBeside(expected.state, async (faulty, healthy) => {
    async function* listCandidates(): AsyncGenerator<Candidate> {
      if (late) yield* await arrivalTests(healthy, late, inputs);
      if (upstream) yield* await sourceTests(healthy, upstream);
      for (const model of models) {
        const columns = (await readColumns(healthy, model.relation)) ?? [];
        for (const each of columns) yield* await columnTests(healthy, model, each);
        if (input) yield* columns.flatMap((each) => completenessTest(input, model, each));
      }
    }
    for await (const { description, sql, trial = sql(stored) } of listCandidates()) {
      const passes = async (connection: Connection) =>
        (await unlessSqlError(connection.query(trial, { rows: 1 })))?.rows.length === 0;
      if (!(await passes(faulty)) && (await passes(healthy)))
        return { description, sql: sql(({ reference }) => reference) };
    }
    if (late)
      return {
        description: `Load a timestamp with each row of ${late.table.name}, and test that the newest is recent.`,
      };
    const place = models[0]?.name ?? 'the model';
    return {
      description: `No test of one column tells the results apart. Give ${place} a unit test, or compare its totals with its source.`,
    };
  });
}

/** The ways to see that rows have not arrived: by their date, or by the rows that belong with them. */
async function arrivalTests(healthy: Connection, input: Input, inputs: Input[]): Promise<Candidate[]> {
  const { table, key, time, columns } = input;
  const related = [
    ...columns.flatMap((column) =>
      column.parent?.key ? relationshipTest(column.parent.table, column.parent.key, table, column) : [],
    ),
    ...inputs.flatMap((child) =>
      child.columns.flatMap((column) =>
        key && column.parent === input ? relationshipTest(child.table, column, table, key) : [],
      ),
    ),
  ];
  if (!time) return related;
  const [newest] = await queryRow(healthy, `select max(${time.sql}) from ${input.sql}`);
  const since = (from: string, day: string) =>
    `select max(${time.sql}) from ${from} having max(${time.sql}) < ${day}`;
  const fresh: Candidate = {
    description: `${table.name} has a row from the last day, by ${time.name}`,
    sql: (name) => since(name(table), 'current_date - 1'),
    trial: since(input.sql, `${literal(newest ?? '')}::date`),
  };
  return [fresh, ...related];
}

async function sourceTests(
  healthy: Connection,
  { input, column: faulty }: UpstreamFault,
): Promise<Candidate[]> {
  const { table, key, columns } = input;
  const column = columns.find(({ name }) => name === faulty?.name) ?? key;
  const [parent, all] = [column?.parent, selectList(input)];
  return [
    ...(column && parent?.key ? [relationshipTest(table, column, parent.table, parent.key)] : []),
    ...(column ? await columnTests(healthy, table, column) : []),
    {
      description: `${table.name} has no row twice`,
      sql: (name) => `select ${all}, count(*) from ${name(table)} group by ${all} having count(*) > 1`,
    },
  ];
}

async function columnTests(healthy: Connection, table: Table, column: Column): Promise<Candidate[]> {
  const value = ansiQuote(column.name);
  const test = (claim: string, rest: string): Candidate => ({
    description: `${table.name}.${column.name} ${claim}`,
    sql: (name) => `select ${value} from ${name(table)} ${rest}`,
  });
  const tests = [
    test('exists', 'where false'),
    test(`is ${column.sqlType}`, `where ${healthy.syntax.hasOtherType(value, column)}`),
    test('is not null', `where ${value} is null`),
    test('is unique', `where ${value} is not null group by 1 having count(*) > 1`),
  ];
  if (familyOf(column) !== 'number' || !table.relation) return tests;
  const [largest] = await queryRow(healthy, `select max(abs(${value})) from ${ansiName(table.relation)}`);
  // Twice today's largest value, so that ordinary growth does not fail the test.
  const limit = Number((2 * Number(largest)).toPrecision(2));
  return [...tests, test(`is within ±${limit}`, `where abs(${value}) > ${limit}`)];
}

function completenessTest({ table, key }: Input, model: Table, column: Column): Candidate[] {
  return key?.family === familyOf(column) ? [relationshipTest(table, key, model, column)] : [];
}

function relationshipTest(child: Table, from: Column, parent: Table, to: Column): Candidate {
  return {
    description: `every ${child.name}.${from.name} is in ${parent.name}.${to.name}`,
    sql: (name) =>
      `select ${ansiQuote(from.name)} from ${name(child)} where ${ansiQuote(from.name)} is not null except select ${ansiQuote(to.name)} from ${name(parent)}`,
  };
}
