// Lists one database's objects from its catalog. It reads no rows.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../lib/warehouses/postgres/connection.js';
import type { WarehouseObject } from '../../sandbox/objects.js';
import { IS_USER_SCHEMA, isFromExtension } from './catalog-sql.js';

const objectSchema = z.object({
  kind: z.enum([
    'schema',
    'table',
    'view',
    'constraint',
    'default',
    'collation',
    'index',
    'sequence',
    'function',
    'type',
  ]),
  schema: z.string(),
  name: z.string(),
  part: z.string().nullable(),
  columns: z.array(z.string()).nullable(),
  definition: z.string().nullable(),
});

/** An index's or a constraint's name is left out, since dbt makes up a new one in each build. A trigger counts as a function. */
const OBJECTS = `
  with n as (select oid, nspname::text from pg_namespace as n where ${IS_USER_SCHEMA}),
  c as (
    select c.oid, nspname, relname::text, relkind from pg_class as c join n on n.oid = relnamespace
    where not ${isFromExtension('pg_class', 'c.oid')}),
  a as (
    select nspname, relname, attname::text, attrelid, attnum, attnotnull, attidentity, attcollation, atttypid
    from c join pg_attribute on attrelid = c.oid where relkind in ('r', 'p', 'm') and attnum > 0 and not attisdropped)
  select 'schema' as kind, nspname as schema, '' as name, null as part, null::text[] as columns, '' as definition from n
  union all select 'table', nspname, relname, null, null, null from c where relkind in ('r', 'p', 'm')
  union all select 'view', nspname, relname, null, null, pg_get_viewdef(oid) from c where relkind = 'v'
  union all
  select 'constraint', nspname, relname, regexp_replace(pg_get_constraintdef(k.oid), '^([A-Z ]+?) \\(', '\\1('),
    array(select attname::text from unnest(conkey) with ordinality as u (num, at) join pg_attribute on (attrelid, attnum) = (conrelid, num) order by at), ''
  from c join pg_constraint as k on conrelid = c.oid where contype in ('c', 'p', 'u', 'x', 'f')
  union all select 'constraint', nspname, relname, format('NOT NULL(%s)', attname), array[attname], '' from a where attnotnull
  union all
  select 'default', nspname, relname, attname, array[attname], coalesce(pg_get_expr(adbin, adrelid), 'identity')
  from a left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum) where adrelid is not null or attidentity <> ''
  union all
  select 'collation', nspname, relname, attname, array[attname], attcollation::regcollation::text
  from a join pg_type as t on t.oid = atttypid where attcollation <> typcollation
  union all
  select 'index', nspname, relname, case when indisunique then 'UNIQUE ' else '' end || substring(pg_get_indexdef(indexrelid) from ' USING (.*)'), null, ''
  from c join pg_index on indrelid = c.oid where not exists (select from pg_constraint where (conindid, conrelid) = (indexrelid, c.oid))
  union all
  select 'sequence', nspname, relname, null, null, concat_ws(' ', seqincrement, seqmin, seqmax, seqcycle)
  from c join pg_sequence on seqrelid = c.oid
  union all
  select 'function', nspname, proname, null, null, string_agg(case prokind when 'a' then p.oid::regprocedure::text else pg_get_functiondef(p.oid) end, '' order by p.oid::regprocedure::text)
  from pg_proc as p join n on n.oid = pronamespace where not ${isFromExtension('pg_proc', 'p.oid')} group by nspname, proname
  union all
  select 'function', nspname, format('%s (trigger on %s)', tgname, relname), null, null, pg_get_triggerdef(g.oid) || tgenabled::text
  from c join pg_trigger as g on tgrelid = c.oid where not tgisinternal
  union all
  select 'type', nspname, typname, null, null, concat(format_type(nullif(typbasetype, 0), typtypmod),
    array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder),
    array(select pg_get_constraintdef(oid) from pg_constraint where contypid = t.oid order by 1),
    array(select (attname, format_type(atttypid, atttypmod)) from pg_attribute where attrelid = typrelid order by attnum))
  from pg_type as t join n on n.oid = typnamespace
  where (typtype in ('e', 'd', 'r') or typrelid in (select oid from c where relkind = 'c')) and not ${isFromExtension('pg_type', 't.oid')}
  order by 1, 2, 3, 4`;

/** `search_path` must be pg_catalog. */
export async function listObjects(client: Client, database: string): Promise<WarehouseObject[]> {
  return (await queryRecords(client, objectSchema, OBJECTS)).map(
    ({ part, columns, definition, ...object }) => ({
      database,
      ...object,
      part: part ?? undefined,
      columns: columns ?? undefined,
      definition: definition ?? undefined,
    }),
  );
}
