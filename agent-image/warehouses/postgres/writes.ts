// Finds the relations that a database's statements wrote, from the server's own counters. Triggers and functions count too.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../lib/warehouses/postgres/connection.js';
import { IS_USER_SCHEMA, isFromExtension, type LocalName, OWN_SCHEMA } from './catalog-sql.js';

const ORIGINALS = `${OWN_SCHEMA}.originals`;
export const ORIGINALS_TABLE = `create table ${ORIGINALS} (schema name, name name, signature text)`;

/** The signature changes when a relation is replaced, truncated, refreshed or altered. */
const RELATIONS = `
  select n.nspname as schema, c.relname as name, c.oid, concat_ws(' ', c.oid, c.relfilenode,
    array(select (attname, atttypid, atttypmod) from pg_attribute where attrelid = c.oid and attnum > 0 order by attnum),
    array(select xmin from pg_rewrite where ev_class = c.oid and ev_type = '1')) as signature
  from pg_class as c join pg_namespace as n on n.oid = c.relnamespace
  where c.relkind in ('r', 'p', 'v', 'm') and ${IS_USER_SCHEMA} and not ${isFromExtension('pg_class', 'c.oid')}`;

export async function recordOriginals(loader: Client, relations: LocalName[]): Promise<void> {
  await loader.query(
    `insert into ${ORIGINALS} select schema, name, signature from (${RELATIONS}) as r
    where (schema, name) in (select * from unnest($1::name[], $2::name[]))`,
    [relations.map(({ schema }) => schema), relations.map(({ name }) => name)],
  );
}

/** The counters start at zero in each copy of a database, and leave out the loader's rows. A parent changes with its partitions. */
export function listWritten(loader: Client): Promise<LocalName[]> {
  return queryRecords(
    loader,
    z.object({ schema: z.string(), name: z.string() }),
    `with recursive r as (${RELATIONS}), written as (
      select schema, name, r.oid from r full join ${ORIGINALS} as o using (schema, name)
      where r.signature is distinct from o.signature
        or pg_stat_get_tuples_inserted(r.oid) + pg_stat_get_tuples_updated(r.oid) + pg_stat_get_tuples_deleted(r.oid) > 0
      union select r.schema, r.name, r.oid from written join pg_inherits on inhrelid = written.oid join r on r.oid = inhparent)
    select schema, name from written`,
  );
}
