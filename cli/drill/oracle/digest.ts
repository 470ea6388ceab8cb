import { unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { ansiName, ansiQuote, type Relation } from '../../../agent-image/sql/names.js';
import { familyOf, queryRow } from '../data/columns.js';
import type { Column } from '../project.js';
import type { Connection } from '../warehouses/warehouse.js';

/** The row count and a hash of these columns' rows, in any order. Absent if the table cannot be read. */
export async function digest(
  connection: Connection,
  relation: Relation,
  columns: Column[],
): Promise<string | undefined> {
  const { syntax } = connection;
  const asText = (column: Column, value = ansiQuote(column.name)) =>
    // Nine digits leave out the noise of adding floats in another order.
    familyOf(column) === 'number' ? syntax.numberAsText(value, column) : `${value}::varchar`;
  const hash = syntax.hash(columns.map((column) => `coalesce('=' || ${asText(column)}, 'null')`));
  const row = await unlessSqlError(
    queryRow(connection, `select count(*), sum(${hash}) from ${ansiName(relation)}`),
  );
  return row?.join(' ');
}
