import { unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { ansiName, ansiQuote, type Relation } from '../../../agent-image/sql/names.js';
import type { Connection } from '../copy/duckdb-files.js';
import { familyOf, queryRow } from '../data/columns.js';
import type { Column } from '../project.js';

/** The row count and a hash of these columns' rows, in any order. Absent if the table cannot be read. */
export async function digest(
  connection: Connection,
  relation: Relation,
  columns: Column[],
): Promise<string | undefined> {
  const cells = columns.map((column) => `coalesce('=' || ${asText(column)}, 'null')`);
  const hash = `md5_number_lower(concat_ws(chr(31), '', ${[...cells, "''"].join()}))`;
  const row = await unlessSqlError(
    queryRow(connection, `select count(*), sum(${hash}) from ${ansiName(relation)}`),
  );
  return row?.join(' ');
}

/** A number is the same text in any type. Nine digits leave out the noise of adding floats in another order. */
function asText(column: Column): string {
  const value = ansiQuote(column.name);
  if (familyOf(column) !== 'number') return `${value}::varchar`;
  const whole = `try_cast(${value} as hugeint)`;
  return `case when ${value} = ${whole} then ${whole}::varchar else printf('%.9g', ${value}::double) end`;
}
