// The statements that create production's objects again, from its catalog. pg_dump would lock every table, copy
// more than a run needs, and refuse a newer server.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../../lib/warehouses/postgres/connection.js';
import { localName } from '../catalog-sql.js';
import { EXACT_TEXT, OutdatedSnapshot } from './production.js';
import { isRelation, type ProductionObject } from './inventory.js';

const statementSchema = z.object({
  /** The object's place in the list that was asked for, from 1. */
  at: z.number(),
  /** 0 creates the object. Later stages attach, constrain and index it. */
  stage: z.number(),
  /** Null when the object has been dropped since the snapshot. */
  sql: z.string().nullable(),
});

export interface Definition {
  object: ProductionObject;
  stage: number;
  sql: string;
}

/** For `pg_class as c` and `pg_namespace as n`. The functions read today's catalog, and the tables the snapshot's. */
export const IS_OUTDATED = `(c.oid::regclass::text <> format('%I.%I', n.nspname, c.relname)
  or pg_relation_filenode(c.oid) is distinct from nullif(c.relfilenode, 0))`;

const COLLATE = (collation: string, type: string) =>
  `case when ${collation} <> (select typcollation from pg_type where oid = ${type}) then ' collate ' || ${collation}::regcollation else '' end`;
const SEQUENCE_OPTIONS = `format('increment %s minvalue %s maxvalue %s start %s %s',
  seqincrement, seqmin, seqmax, seqstart, case when seqcycle then 'cycle' end)`;

/** For `pg_class as c`. A default or an identity is added later, since it may need a sequence that needs the table. */
const COLUMNS = `array_to_string(array(
  select format('%I %s%s%s%s', attname, format_type(atttypid, atttypmod), ${COLLATE('attcollation', 'atttypid')},
    case when attgenerated <> '' then format(' generated always as (%s) stored', pg_get_expr(adbin, adrelid)) end,
    case when attnotnull then ' not null' end)
  from pg_attribute left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
  where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum), ', ')`;

/** By name, so that it also finds a relation that production has rebuilt since the inventory was read. */
const RELATIONS = `
  with c as (
    select w.at, w.as_table, format('%I.%I', n.nspname, c.relname) as full_name, ${IS_OUTDATED} as is_outdated, c.*
    from unnest($1::text[], $2::text[], $3::boolean[]) with ordinality as w (schema, name, as_table, at)
      join pg_namespace as n on n.nspname = w.schema join pg_class as c on (c.relnamespace, c.relname) = (n.oid, w.name)),
  owned as (
    select objid, refobjid, refobjsubid, deptype, attname from pg_depend join pg_attribute on (attrelid, attnum) = (refobjid, refobjsubid)
    where classid = 'pg_class'::regclass and refclassid = classid and deptype in ('a', 'i'))
  select at, 0 as stage, case
    when is_outdated then null
    when as_table or relkind in ('r', 'p') then
      format('create table %s (%s)%s', full_name, ${COLUMNS}, ' partition by ' || pg_get_partkeydef(c.oid))
    when relkind = 'v' then 'create view ' || full_name || coalesce(' with (' || array_to_string(reloptions, ', ') || ')', '')
      || ' as ' || pg_get_viewdef(c.oid)
    when relkind = 'm' then 'create materialized view ' || full_name || ' as ' || rtrim(pg_get_viewdef(c.oid), ';') || ' with no data'
    else (
      select case when deptype = 'i'
        then format('alter table only %s alter %I add generated %s as identity (sequence name %s %s)', refobjid::regclass, owned.attname,
          case a.attidentity when 'a' then 'always' else 'by default' end, full_name, ${SEQUENCE_OPTIONS})
        else format('create sequence %s as %s %s%s', full_name, seqtypid::regtype, ${SEQUENCE_OPTIONS},
          ' owned by ' || refobjid::regclass || '.' || quote_ident(owned.attname)) end
      from pg_sequence left join owned on objid = seqrelid
        left join pg_attribute as a on (a.attrelid, a.attnum) = (refobjid, refobjsubid)
      where seqrelid = c.oid) end as sql
  from c
  union all
  select at, 1, format('alter table only %s alter %I set default %s', full_name, attname, pg_get_expr(adbin, adrelid))
  from c join pg_attrdef on adrelid = c.oid join pg_attribute on (attrelid, attnum) = (adrelid, adnum) where attgenerated = ''
  union all
  select at, 1, case when relispartition
    then format('alter table %s attach partition %s %s', inhparent::regclass, full_name, pg_get_expr(relpartbound, c.oid))
    else format('alter table %s inherit %s', full_name, inhparent::regclass) end
  from c join pg_inherits on inhrelid = c.oid
  union all
  select at, case contype when 'f' then 4 else 2 end,
    format('alter table %s add constraint %I ', full_name, conname) || pg_get_constraintdef(k.oid)
  from c join pg_constraint as k on conrelid = c.oid
  where contype in ('c', 'p', 'u', 'x', 'f') and conislocal and conparentid = 0 and not as_table
  union all
  select at, 3, replace(pg_get_indexdef(indexrelid), ' ON ONLY ', ' ON ')
  from c join pg_index on indrelid = c.oid join pg_class as i on i.oid = indexrelid
  where indisvalid and not i.relispartition and not exists (select from pg_constraint where (conindid, conrelid) = (indexrelid, c.oid) and contype <> 'f')
  union all
  select at, 5, pg_get_triggerdef(g.oid) from c join pg_trigger as g on tgrelid = c.oid
  where not tgisinternal and tgparentid = 0 and tgenabled in ('O', 'A') and not as_table
  union all
  select at, 5, pg_get_ruledef(r.oid) from c join pg_rewrite as r on ev_class = c.oid where ev_type <> '1' and not as_table`;

const OTHERS = `
  with w as (select at, split_part(id, ' ', 1) as catalog, split_part(id, ' ', 2)::oid as oid from unnest($1::text[]) with ordinality as w (id, at))
  select at, 0 as stage, case when prokind <> 'a' then pg_get_functiondef(p.oid) else (
    select format('create aggregate %s.%I(%s) (%s)', pronamespace::regnamespace, proname, coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'),
      concat_ws(', ', 'sfunc = ' || aggtransfn, 'stype = ' || aggtranstype::regtype, 'finalfunc = ' || nullif(aggfinalfn::oid, 0)::regproc,
        case when aggfinalextra then 'finalfunc_extra' end, 'initcond = ' || quote_literal(agginitval), case aggkind when 'h' then 'hypothetical' end))
    from pg_aggregate where aggfnoid = p.oid) end as sql
  from w join pg_proc as p using (oid) where catalog = 'pg_proc'
  union all
  select at, 0, case typtype
    when 'e' then format('create type %s as enum (%s)', oid::regtype,
      (select string_agg(quote_literal(enumlabel), ', ' order by enumsortorder) from pg_enum where enumtypid = t.oid))
    when 'c' then format('create type %s as (%s)', oid::regtype, (select ${COLUMNS} from pg_class as c where c.oid = typrelid))
    when 'r' then format('create type %s as range (subtype = %s)', oid::regtype, (select rngsubtype::regtype from pg_range where rngtypid = t.oid))
    else format('create domain %s as %s%s%s%s', oid::regtype, format_type(typbasetype, typtypmod), ${COLLATE('typcollation', 't.typbasetype')},
      ' default ' || pg_get_expr(typdefaultbin, 0), case when typnotnull then ' not null' end) end
  from w join pg_type as t using (oid) where catalog = 'pg_type'
  union all
  select at, 2, format('alter domain %s add constraint %I ', contypid::regtype, conname) || pg_get_constraintdef(k.oid)
  from w join pg_constraint as k on contypid = w.oid where catalog = 'pg_type' and contype = 'c'
  union all
  select at, 0, format('create collation %s (provider = %s, locale = %L, deterministic = %s)', oid::regcollation,
    case collprovider when 'i' then 'icu' when 'b' then 'builtin' else 'libc' end,
    coalesce(to_jsonb(o) ->> 'colllocale', to_jsonb(o) ->> 'colliculocale', collcollate), collisdeterministic::text)
  from w join pg_collation as o using (oid) where catalog = 'pg_collation'`;

/** An object that production no longer has gets none. */
export async function readDefinitions(client: Client, objects: ProductionObject[]): Promise<Definition[]> {
  await client.query(EXACT_TEXT);
  async function read(group: ProductionObject[], query: string, values: unknown[]): Promise<Definition[]> {
    const rows = group.length > 0 ? await queryRecords(client, statementSchema, query, values) : [];
    return rows.flatMap(({ at, stage, sql }) => {
      const object = group[at - 1];
      if (sql === null) throw new OutdatedSnapshot();
      return object ? [{ object, stage, sql }] : [];
    });
  }
  const [relations, others] = [objects.filter(isRelation), objects.filter((each) => !isRelation(each))];
  const columns = (['schema', 'name', 'isCopiedAsTable'] as const).map((key) =>
    relations.map((each) => each[key]),
  );
  const defined = await read(relations, RELATIONS, columns);
  return [
    ...(await read(others, OTHERS, [others.map(({ id }) => id)])),
    ...defined,
    ...(await readSequenceValues(client, defined)),
  ];
}

/** A plain SELECT, because pg_sequence_last_value keeps its lock until the whole transaction ends. */
async function readSequenceValues(client: Client, definitions: Definition[]): Promise<Definition[]> {
  const values: Definition[] = [];
  for (const { object } of definitions.filter(
    (each) => each.object.kind === 'sequence' && each.object.isReadable,
  )) {
    const query = `select format('select setval(%L, %s)', $1::text, last_value) as sql from ${localName(object)} where is_called`;
    for (const { sql } of await queryRecords(client, z.object({ sql: z.string() }), query, [
      localName(object),
    ]))
      values.push({ object, stage: 1, sql });
  }
  return values;
}
