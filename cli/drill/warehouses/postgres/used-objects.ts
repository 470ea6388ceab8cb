// Which of production's tables, views and sequences a project uses: those that it names, and all that they need.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../../lib/warehouses/postgres/connection.js';

const objectSchema = z.object({
  oid: z.string(),
  /** A `relkind`, or `function`. */
  kind: z.string(),
  schema: z.string(),
  name: z.string(),
  isReadable: z.boolean(),
  /** A function's. */
  body: z.string(),
});
export type CatalogObject = z.infer<typeof objectSchema>;

const OBJECTS = `
  select o.oid::text, kind, nspname as schema, name, "isReadable", body from (
    select oid, relkind::text as kind, relnamespace as namespace, relname as name, '' as body,
      has_schema_privilege(relnamespace, 'usage') and has_table_privilege(oid, 'select') is true as "isReadable"
    from pg_class where relkind in ('r', 'p', 'f', 'v', 'm', 'S')
    union all select oid, 'function', pronamespace, proname, prosrc, true from pg_proc) as o
  join pg_namespace as n on n.oid = namespace where nspname !~ '^pg_' and nspname <> 'information_schema'`;

/** pg_depend links parts, such as a view's rule or a column's default. A table also needs its sequences and partitions. */
const NEEDS = `
  select owner::text as "from", refobjid::text as "to" from pg_depend join (
    select tableoid, oid, ev_class from pg_rewrite union all select tableoid, oid, adrelid from pg_attrdef
    union all select tableoid, oid, tgrelid from pg_trigger union all select tableoid, oid, oid from pg_proc
    union all select tableoid, oid, conrelid from pg_constraint where contype = 'c') as part (catalog, oid, owner)
    on (catalog, oid) = (classid, objid)
  where objid >= 16384
  union select refobjid::text, objid::text from pg_depend where classid = 'pg_class'::regclass and refclassid = classid
  union select inhrelid::text, inhparent::text from pg_inherits`;

export interface UsedObjects {
  /** For pg_dump. */
  dumped: CatalogObject[];
  /** Foreign tables, and views of what the login may not read. Their rows go into plain tables. */
  asRows: CatalogObject[];
  /** The project names them, and the login may not read them. */
  unreadable: CatalogObject[];
  /** All that is not dumped. */
  excluded: CatalogObject[];
}

/** It errs towards too many. A table that it misses is absent from the copy, and never looks empty. */
export async function findUsedObjects(client: Client, project: string, path: string[]): Promise<UsedObjects> {
  const objects = await queryRecords(client, objectSchema, OBJECTS);
  const byOid = new Map(objects.map((object) => [object.oid, object]));
  const needs = new Map<string, CatalogObject[]>();
  for (const { from, to } of await queryRecords(
    client,
    z.object({ from: z.string(), to: z.string() }),
    NEEDS,
  )) {
    const needed = byOid.get(to);
    if (needed) needs.set(from, [...(needs.get(from) ?? []), needed]);
  }
  const isHidden = ({ kind, isReadable }: CatalogObject) => !isReadable && kind !== 'S';
  const isAsRows = ({ kind, oid }: CatalogObject) =>
    kind === 'f' || (/^[vm]$/.test(kind) && (needs.get(oid) ?? []).some(isHidden));

  const used = new Set<CatalogObject>();
  // A function's body is known only once the function is, so this goes one level at a time.
  for (let text = project; text.trim();) {
    const has = findWords(text);
    const level = new Set(
      objects.filter(({ schema, name }) => has(name) && (path.includes(schema) || has(schema))),
    );
    for (const object of level)
      if (!isAsRows(object)) for (const needed of needs.get(object.oid) ?? []) level.add(needed);
    const added = [...level].filter((object) => !used.has(object));
    for (const object of added) used.add(object);
    text = added.map(({ body, schema }) => body && `${schema} ${body}`).join('\n');
  }

  const relations = objects.filter(({ kind }) => kind !== 'function');
  const readable = relations.filter((object) => used.has(object) && !isHidden(object));
  const dumped = new Set(readable.filter((object) => !isAsRows(object)));
  return {
    dumped: [...dumped],
    asRows: readable.filter(isAsRows),
    unreadable: relations.filter((object) => used.has(object) && isHidden(object)),
    excluded: relations.filter((object) => !dumped.has(object)),
  };
}

function findWords(text: string): (name: string) => boolean {
  const lower = text.toLowerCase();
  const words = new Set(lower.match(/\w+/g));
  return (name) =>
    /^\w+$/.test(name)
      ? words.has(name.toLowerCase())
      : lower.includes(name.toLowerCase().replaceAll('"', '""'));
}
