// Answers a SHOW of tables and views with a query, since the sandbox's are spread over production and its layers.
import { literal } from '../../../lib/warehouses/snowflake/names.js';
import type { StoredTable } from './inventory.js';
import type { ShowPlan } from './sql/show.js';

/** What each form lists. */
export const LISTINGS = new Map<string, (table: StoredTable) => boolean>([
  ['objects', () => true],
  ['tables', ({ isView }) => !isView],
  ['views', ({ isView }) => isView],
]);

export function matchesShow({ like = '%', startsWith = '', from = '' }: ShowPlan, name: string): boolean {
  const wildcards: Record<string, string> = { '%': '.*', _: '.' };
  const pattern = like.replace(/\\?./gs, (part) => wildcards[part] ?? part.slice(-1).replace(/\W/, '\\$&'));
  return new RegExp(`^${pattern}$`, 'is').test(name) && name.startsWith(startsWith) && name > from;
}

/** It has the columns that dbt reads, and the sizes. The sandbox builds every table as a plain one. */
export function listingQuery(plan: ShowPlan, tables: StoredTable[]): string {
  const listed = tables.filter((table) => LISTINGS.get(plan.what)?.(table) && matchesShow(plan, table.name));
  const rows = [...listed, undefined].map((table) => {
    const { database = '', schema = '', name = '', isView, rows = 0, bytes = 0 } = table ?? {};
    const texts = [database, schema, name, isView ? 'VIEW' : 'TABLE'].map(literal);
    return `(${[...texts, rows, bytes].join(', ')})`;
  });
  return `select d as "database_name", s as "schema_name", n as "name", k as "kind", r as "rows", b as "bytes",
      'N' as "is_dynamic", 'N' as "is_iceberg"
    from (values ${rows.join(', ')}) as objects (d, s, n, k, r, b) where n <> '' order by n${plan.limit === undefined ? '' : ` limit ${plan.limit}`}`;
}
