// Pieces of queries on PostgreSQL's catalog, for production and the sandbox alike.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../lib/warehouses/postgres/connection.js';
import type { Table } from '../../sandbox/warehouse.js';
import { ansiQuote, type Relation } from '../../sql/names.js';

/** Where the sandbox keeps its own records. */
export const OWN_SCHEMA = 'midwatch_sandbox';
/** For `pg_namespace as n`. */
export const IS_USER_SCHEMA = `n.nspname !~ '^pg_' and n.nspname not in ('information_schema', '${OWN_SCHEMA}')`;

export type LocalName = Pick<Relation, 'schema' | 'name'>;

/** Without the database, so that it holds in every copy. It is also a relation's key. */
export const localName = ({ schema, name }: LocalName) => `${ansiQuote(schema)}.${ansiQuote(name)}`;

export const isFromExtension = (catalog: string, oid: string) =>
  `exists (select from pg_depend as e where e.classid = '${catalog}'::regclass and e.objid = ${oid} and e.deptype = 'e')`;

/** A domain counts as its base type, as it does in a query's result. */
const COLUMN_TYPE = `case when t.typtype <> 'd' then format_type(a.atttypid, a.atttypmod) else (
  with recursive base as (
    select t.typbasetype as oid, t.typtypmod as modifier, 1 as depth
    union all select d.typbasetype, d.typtypmod, depth + 1 from base join pg_type as d using (oid) where d.typtype = 'd')
  select format_type(oid, modifier) from base order by depth desc limit 1) end`;

const tableSchema = z.object({
  schema: z.string(),
  name: z.string(),
  isView: z.boolean(),
  columns: z.array(z.object({ name: z.string(), type: z.string() })),
});

/** A materialized view stores rows, so it counts as a table. `search_path` must be pg_catalog. */
export async function listTables(client: Client, database: string): Promise<Table[]> {
  const tables = await queryRecords(
    client,
    tableSchema,
    `select n.nspname as schema, c.relname as name, c.relkind = 'v' as "isView", array(
      select json_build_object('name', a.attname, 'type', ${COLUMN_TYPE})
      from pg_attribute as a join pg_type as t on t.oid = a.atttypid
      where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped order by a.attnum) as columns
    from pg_class as c join pg_namespace as n on n.oid = c.relnamespace
    where c.relkind in ('r', 'p', 'v', 'm', 'f') and ${IS_USER_SCHEMA} and not ${isFromExtension('pg_class', 'c.oid')}
    order by 1, 2`,
  );
  return tables.map((table) => ({ database, ...table }));
}

/** Each enum's labels, by its name as `listTables` spells it. */
export async function listEnums(client: Client): Promise<[string, string[]][]> {
  const enums = await queryRecords(
    client,
    z.object({ type: z.string(), labels: z.array(z.string()) }),
    'select format_type(enumtypid, null) as type, array_agg(enumlabel order by enumsortorder) as labels from pg_enum group by enumtypid',
  );
  return enums.map(({ type, labels }) => [type, labels]);
}
