// SQL for sets of rows. Each is a table's name or a query in brackets, and NULL equals NULL in a key.
import { groupable, groupableList } from '../../../sandbox/columns.js';
import { queryCounts, type Table, type Warehouse } from '../../../sandbox/warehouse.js';

export async function countRows(warehouse: Warehouse, rows: string, where = 'true'): Promise<number> {
  const [found = 0] = await queryCounts(warehouse, `select count(*) from ${rows} as counted where ${where}`);
  return found;
}

export function union(...parts: string[]): string {
  return `(${parts.map((rows) => `select * from ${rows} as part`).join(' union all ')})`;
}

/** `names` are columns of `table`, and each set of rows has them too. */
export function keyedBy({ dialect }: Warehouse, table: Table, names: string[]) {
  const key = names.map((name) => table.columns.find((column) => column.name === name) ?? { name, type: '' });
  const list = groupableList(dialect, key, names);
  const items = key.map((part) => `${groupable(dialect, part)} as ${dialect.quote(part.name)}`).join(', ');
  const isSameKey = key
    .map((part) => dialect.isSameKey(groupable(dialect, part, 'a.'), groupable(dialect, part, 'b.')))
    .join(' and ');
  const filter = (test: string) => (rows: string, others: string) =>
    `(select a.* from ${rows} as a left join (select distinct ${items}, 1 as midwatch_found from ${others} as others) as b
      on ${isSameKey} where b.midwatch_found ${test})`;
  const counts = (rows: string) =>
    `(select ${items}, count(*) as midwatch_rows from ${rows} as grouped group by ${list})`;
  return {
    /** A join condition for the aliases `a` and `b`. */
    isSameKey,
    /** The rows whose key is among the others'. */
    among: filter('is not null'),
    notAmong: filter('is null'),
    /** The keys that several rows have. */
    repeated: (rows: string) => `(select * from ${counts(rows)} as a where midwatch_rows > 1)`,
    /** The keys that repeat more often than among the others, with the excess in `midwatch_rows`. */
    surplus: (rows: string, others: string) =>
      `(select ${names.map((name) => `a.${dialect.quote(name)}`).join(', ')}, a.midwatch_rows - coalesce(b.midwatch_rows, 1) as midwatch_rows
        from ${counts(rows)} as a left join ${counts(others)} as b on ${isSameKey}
        where a.midwatch_rows > coalesce(b.midwatch_rows, 1))`,
    /** One row for each key, with these columns. */
    first: (rows: string, columns: string[], order = list) =>
      `(select ${columns.join(', ')} from (select *, row_number() over (partition by ${list} order by ${order}) as midwatch_nth
        from ${rows} as numbered) as a where midwatch_nth = 1)`,
  };
}
