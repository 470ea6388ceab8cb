import { sameName, sameRelation } from '../../../agent-image/sql/names.js';
import { clip, count } from '../../../lib/util/text.js';
import type { Build, Table } from '../copy/build.js';
import type { Copy } from '../copy/copy.js';
import { familyOf, readColumns, wordPattern } from '../data/columns.js';
import type { Column } from '../project.js';
import type { Connection } from '../warehouses/warehouse.js';
import { digest } from './digest.js';
import type { Expected, ExpectedTable } from './expected.js';

const MAX_DESCRIPTION_LENGTH = 500;

export interface Difference {
  description: string;
  table?: Table;
}

/** What a repair may do differently. With it, a table may also gain columns, and a type change within its family. */
export interface Allowance {
  /** Names that may have changed. */
  renamed: { from: string; to: string }[];
  /** The ids of the models that are not compared. */
  skipped: Set<string>;
}

/** How the copy's build differs from the expected one: in its failures, tests, tables, columns and rows. */
export async function compare(
  copy: Copy,
  build: Build,
  expected: Expected,
  allowance?: Allowance,
): Promise<Difference[]> {
  if (build.failures.length > 0) return build.failures.map((failure) => ({ description: failure }));
  const differences: Difference[] = [];
  await copy.warehouse.connect(async (connection) => {
    for (const wanted of expected.tables.filter(({ table }) => !allowance?.skipped.has(table.id))) {
      const { table, relation } = wanted;
      const isBuilt = build.tables.some(
        (other) => other.kind !== 'source' && sameRelation(other.relation, relation),
      );
      const problem = isBuilt ? await compareTable(connection, wanted, allowance) : 'is no longer built';
      if (problem) differences.push({ description: `${table.name} ${problem}`, table });
    }
  });

  const normalize = (text: string) =>
    (allowance?.renamed ?? [])
      .reduce((rest, { from, to }) => rest.replace(wordPattern(to), () => from), text)
      .toLowerCase();
  const kept = new Set(build.guards.map(({ assertion }) => normalize(assertion)));
  const lost = expected.build.guards.filter(({ assertion }) => !kept.has(normalize(assertion)));
  return [
    ...differences,
    ...lost.map(({ name }) => ({ description: `the test ${name} is removed or edited` })),
  ];
}

async function compareTable(connection: Connection, wanted: ExpectedTable, allowance?: Allowance) {
  const columns = await readColumns(connection, wanted.relation);
  if (!columns) return 'cannot be read';
  const find = ({ name }: Column) => {
    const newNames = allowance?.renamed.filter(({ from }) => sameName(from, name)).map(({ to }) => to) ?? [];
    return [name, ...newNames].flatMap((each) =>
      columns.filter((column) => connection.syntax.isSameColumn(column.name, each)),
    )[0];
  };
  for (const column of wanted.columns) {
    const found = find(column);
    if (!found) return `has no column ${column.name}`;
    const isRetyped = allowance ? familyOf(found) !== familyOf(column) : found.sqlType !== column.sqlType;
    if (isRetyped) return `has ${column.name} as ${found.sqlType}, not ${column.sqlType}`;
  }
  const found = await digest(
    connection,
    wanted.relation,
    wanted.stable.flatMap((column) => find(column) ?? []),
  );
  if (!wanted.digest || found === wanted.digest) return undefined;
  const [rows = 0, wantedRows = 0] = [found, wanted.digest].map((each) => parseInt(each ?? '0'));
  return rows === wantedRows ? 'has other values' : `has ${count(rows, 'row')}, not ${wantedRows}`;
}

export function describe(differences: Difference[]): string {
  return clip(differences.map(({ description }) => description).join('; '), MAX_DESCRIPTION_LENGTH);
}
