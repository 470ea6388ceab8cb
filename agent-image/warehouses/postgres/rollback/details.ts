// What a restore needs from production's catalog besides definitions: owners, grants, and what reacts to a write.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../../lib/warehouses/postgres/connection.js';
import { localName } from '../catalog-sql.js';
import { type Definition, readDefinitions } from '../copy/definitions.js';
import type { ProductionObject } from '../copy/inventory.js';
import type { RestorePlan } from './plan.js';

const statements = z.array(z.string());
const detailsSchema = z.object({
  /** Its place in the list that was asked for, from 1. */
  at: z.number(),
  /** As DROP and ALTER take it. A function's has its arguments. */
  sqlName: z.string(),
  owner: z.string(),
  /** A view's, as `WITH` takes them. */
  options: z.string().nullable(),
  isPopulated: z.boolean(),
  /** Those that are not generated. */
  columns: z.array(z.string()),
  hasGenerated: z.boolean(),
  hasIdentity: z.boolean(),
  /** The columns that an ascending sequence of their own fills. */
  serials: z.array(z.string()),
  grants: statements,
  /** Row-level security, replica identity and publications. */
  settings: statements,
  publications: z.array(z.object({ name: z.string(), owner: z.string() })),
  /** The enabled ones, of its partitions too. */
  triggers: z.array(z.object({ table: z.string(), name: z.string(), isAlways: z.boolean() })),
  /** Those that point to it. */
  foreignKeys: z.array(
    z.object({ schema: z.string(), name: z.string(), owner: z.string(), key: z.string(), sql: z.string() }),
  ),
});
export type Details = z.infer<typeof detailsSchema> & { object: ProductionObject; definitions: Definition[] };

const ROLE = (oid: string) => `case ${oid} when 0 then 'public' else ${oid}::regrole::text end`;

/** A relation is found by name, since production may have rebuilt it since the inventory was read. */
const DETAILS = `
  with o as (
    select at, c.oid as relid, coalesce(c.oid::regclass::text, p.oid::regprocedure::text) as name,
      coalesce(relowner, proowner) as owner, coalesce(relacl, proacl) as acl, reloptions, relispopulated,
      relrowsecurity, relforcerowsecurity, relreplident, relkind,
      case when p.oid is not null then 'routine' when relkind = 'S' then 'sequence' else 'table' end as noun,
      array(select relid::oid from pg_partition_tree(c.oid)) || c.oid as parts
    from unnest($1::text[], $2::text[]) with ordinality as w (id, relation, at)
      left join pg_proc as p on id = 'pg_proc ' || p.oid
      left join (pg_class as c join pg_namespace as n on n.oid = relnamespace)
        on id like 'pg_class %' and relation = concat('"', replace(nspname, '"', '""'), '"."', replace(relname, '"', '""'), '"'))
  select at, name as "sqlName", pg_get_userbyid(owner) as owner, array_to_string(reloptions, ', ') as options,
    relispopulated is true as "isPopulated",
    array(select attname from pg_attribute where attrelid = relid and attnum > 0 and not attisdropped and attgenerated = '' order by attnum) as columns,
    exists (select from pg_attribute where attrelid = relid and attgenerated <> '') as "hasGenerated",
    exists (select from pg_attribute where attrelid = relid and attidentity <> '') as "hasIdentity",
    array(select attname from pg_depend join pg_sequence on seqrelid = objid join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid)
      where classid = 'pg_class'::regclass and refclassid = classid and refobjid = relid and seqincrement > 0) as serials,
    array(select format('revoke all on routine %s from public', name) where noun = 'routine' and acl is not null) || array(
      select format('grant %s on %s %s to %s%s', string_agg(lower(privilege_type) || coalesce(' (' || quote_ident(attname) || ')', ''), ', '),
        noun, name, ${ROLE('grantee')}, case when is_grantable then ' with grant option' end)
      from (select null::name, acl union all select attname, attacl from pg_attribute where attrelid = relid and not attisdropped) as a (attname, list),
        aclexplode(list)
      where grantee <> owner group by grantee, is_grantable order by 1) as grants,
    array(
      select format('alter table %s enable row level security%s', name, case when relforcerowsecurity then ', force row level security' end)
      where relrowsecurity
      union all
      select format('create policy %I on %s as %s for %s to %s%s%s', polname, name, case when polpermissive then 'permissive' else 'restrictive' end,
        case polcmd when 'r' then 'select' when 'a' then 'insert' when 'w' then 'update' when 'd' then 'delete' else 'all' end,
        (select string_agg(${ROLE('member')}, ', ') from unnest(polroles) as member),
        ' using (' || pg_get_expr(polqual, relid) || ')', ' with check (' || pg_get_expr(polwithcheck, relid) || ')')
      from pg_policy where polrelid = relid
      union all select format('alter table %s replica identity full', name) where relreplident = 'f'
      union all
      select format('alter table %s replica identity using index %I', name, relname)
      from pg_index join pg_class as i on i.oid = indexrelid where indrelid = relid and indisreplident
      union all
      select format('alter publication %I add table only %s%s%s', pubname, name,
        (select ' (' || string_agg(quote_ident(attname), ', ') || ')' from pg_attribute
          where attrelid = relid and to_jsonb(m) -> 'prattrs' @> to_jsonb(attnum)),
        (select ' where (' || (to_jsonb(t) ->> 'rowfilter') || ')' from pg_publication_tables as t
          where t.pubname = b.pubname and format('%I.%I', schemaname, tablename) = name))
      from pg_publication_rel as m join pg_publication as b on b.oid = prpubid where prrelid = relid) as settings,
    array(select json_build_object('name', pubname, 'owner', pg_get_userbyid(pubowner))
      from pg_publication_rel join pg_publication as b on b.oid = prpubid where prrelid = relid) as publications,
    array(select json_build_object('table', tgrelid::regclass, 'name', tgname, 'isAlways', tgenabled = 'A') from pg_trigger
      where tgrelid = any (parts) and not tgisinternal and (tgparentid = 0 or tgrelid = relid) and tgenabled in ('O', 'A')) as triggers,
    array(select json_build_object('schema', nspname, 'name', relname, 'owner', pg_get_userbyid(relowner), 'key', conname, 'sql', pg_get_constraintdef(k.oid))
      from pg_constraint as k join pg_class as c on c.oid = conrelid join pg_namespace as n on n.oid = relnamespace
      where confrelid = any (parts) and conparentid = 0) as "foreignKeys"
  from o where name is not null order by at`;

/** In the order of the plan's `recreated`, and then the tables that are only refilled. Only the former have definitions. */
export async function readDetails(client: Client, { recreated, filled }: RestorePlan): Promise<Details[]> {
  const definitions = await readDefinitions(client, recreated);
  const objects = [...new Set([...recreated, ...filled])];
  const values = [objects.map(({ id }) => id), objects.map(localName)];
  return (await queryRecords(client, detailsSchema, DETAILS, values)).flatMap((details) => {
    const object = objects[details.at - 1];
    return object
      ? { ...details, object, definitions: definitions.filter((each) => each.object === object) }
      : [];
  });
}
