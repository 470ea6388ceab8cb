// The objects that depend on production's tables and views, from its catalog.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../../lib/warehouses/postgres/connection.js';
import { dottedNameAt } from '../../../sql/names.js';
import { codeTokens, is } from '../../../sql/tokens.js';
import { IS_USER_SCHEMA, isFromExtension, type LocalName, localName } from '../catalog-sql.js';
import { type Inventory, isRelation } from '../copy/inventory.js';

const nameSchema = z.object({ schema: z.string(), name: z.string() });
const readerSchema = nameSchema.extend({
  kind: z.enum(['view', 'materialized view', 'foreign key', 'function', 'publication']),
  owner: z.string(),
});
const dependencySchema = readerSchema.extend({
  /** What it depends on. */
  table: nameSchema,
  /** Null: any of them. */
  columns: z.array(z.string()).nullable(),
});

/** A foreign key has its table's name, and a publication has no schema. */
export interface Dependency extends z.infer<typeof dependencySchema> {
  /** It comes from a function's text, and not from the catalog. */
  isGuess?: boolean;
}

/** pg_depend has no entry for a reference to a whole row, which is attribute 0 in the stored query. */
const DEPENDENCIES = `
  with reader (catalog, oid, kind, schema, name, owner, has_whole_row) as (
    select 'pg_rewrite'::regclass, r.oid, case relkind when 'v' then 'view' else 'materialized view' end,
      relnamespace, relname, relowner, strpos(ev_action::text, ':varattno 0 ') > 0
    from pg_rewrite as r join pg_class as c on c.oid = ev_class where ev_type = '1' and r.oid >= 16384
    union all
    select 'pg_constraint'::regclass, k.oid, 'foreign key', relnamespace, relname, relowner, false
    from pg_constraint as k join pg_class as c on c.oid = conrelid where contype = 'f' and conparentid = 0
    union all
    select 'pg_proc'::regclass, oid, 'function', pronamespace, proname, proowner,
      strpos(to_jsonb(p) ->> 'prosqlbody', ':varattno 0 ') > 0
    from pg_proc as p where oid >= 16384)
  select kind, n.nspname as schema, name, pg_get_userbyid(owner) as owner,
    json_build_object('schema', tn.nspname, 'name', t.relname) as table,
    case when not bool_or(has_whole_row is true or y.oid is not null) then array_remove(array_agg(distinct attname), null) end as columns
  from reader as r join pg_namespace as n on n.oid = r.schema
    join pg_depend as d on (d.classid, d.objid, d.deptype) = (r.catalog, r.oid, 'n')
    left join pg_type as y on (d.refclassid, d.refobjid) = ('pg_type'::regclass, y.oid)
    join pg_class as t on t.oid = case d.refclassid when 'pg_class'::regclass then d.refobjid else y.typrelid end
    join pg_namespace as tn on tn.oid = t.relnamespace
    left join pg_attribute on (attrelid, attnum) = (t.oid, d.refobjsubid)
  where ${IS_USER_SCHEMA} and t.relkind in ('r', 'p', 'v', 'm') and (t.relnamespace, t.relname) <> (r.schema, name)
  group by kind, n.nspname, name, owner, tn.nspname, t.relname
  union all
  select 'publication', '', pubname, pg_get_userbyid(pubowner), json_build_object('schema', schemaname, 'name', tablename),
    case when to_jsonb(t) ->> 'rowfilter' is null and to_jsonb(t) ? 'attnames'
      then array(select jsonb_array_elements_text(to_jsonb(t) -> 'attnames')::name) end
  from pg_publication_tables as t join pg_publication using (pubname)
  order by 1, 2, 3`;

const FUNCTIONS = `
  select 'function' as kind, nspname as schema, proname as name, pg_get_userbyid(proowner) as owner, prosrc as body
  from pg_proc as p join pg_namespace as n on n.oid = pronamespace join pg_language as l on l.oid = prolang
  where ${IS_USER_SCHEMA} and lanname in ('sql', 'plpgsql') and not ${isFromExtension('pg_proc', 'p.oid')} order by 2, 3`;

/** By the `localName` of what they depend on. It locks no table. */
export async function readDependencies(
  client: Client,
  inventory: Inventory,
): Promise<Map<string, Dependency[]>> {
  const recorded = await queryRecords(client, dependencySchema, DEPENDENCIES);
  // The catalog does not record what a body in a string reads.
  const functions = await queryRecords(client, readerSchema.extend({ body: z.string() }), FUNCTIONS);
  const guessed = functions.flatMap(({ body, ...reader }) =>
    findTablesInCode(inventory, body).map((table) => ({ ...reader, table, columns: null, isGuess: true })),
  );
  const byTable = new Map<string, Dependency[]>();
  for (const each of [...recorded, ...guessed])
    byTable.set(localName(each.table), [...(byTable.get(localName(each.table)) ?? []), each]);
  return byTable;
}

function findTablesInCode(inventory: Inventory, code: string): LocalName[] {
  const tokens = codeTokens(code, 'postgresql');
  const found = tokens.flatMap((token, at) => {
    // Such as the text of an EXECUTE.
    if (token.kind === 'string')
      return findTablesInCode(inventory, token.text.replace(/^\$\w*\$|^\w*'|\$\w*\$$|'$/g, ''));
    const { parts = [] } = dottedNameAt(tokens, at) ?? {};
    const isTable =
      parts.length > 1 || is(tokens[at - 1], 'from', 'join', 'into', 'update', 'using', 'table', 'only');
    return isTable && !is(tokens[at - 1], '.') ? findRelations(inventory, parts) : [];
  });
  return [...new Set(found)];
}

/** A name without a schema can mean a relation of any schema, since the reader's search path is not known. */
export function findRelations(inventory: Inventory, parts: string[]): LocalName[] {
  const [name = '', schema] = parts.toReversed();
  return inventory
    .named(name)
    .filter((each) => isRelation(each) && each.name.toLowerCase() === name)
    .filter((each) => schema === undefined || each.schema.toLowerCase() === schema);
}
