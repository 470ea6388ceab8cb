// The names of production's objects and what each depends on. Reading it locks no table.
import { z } from 'zod';
import { type Client, queryRecords } from '../../../../lib/warehouses/postgres/connection.js';
import { IS_USER_SCHEMA, isFromExtension, localName } from '../catalog-sql.js';

const RELATIONS = ['table', 'partitioned', 'foreign', 'view', 'materialized', 'sequence'] as const;

const objectSchema = z.object({
  /** Its catalog and its oid, such as `pg_class 16384`. */
  id: z.string(),
  kind: z.enum([...RELATIONS, 'function', 'type', 'collation']),
  schema: z.string(),
  name: z.string(),
  isReadable: z.boolean(),
  indexes: z.array(z.string()),
});
const linkSchema = z.object({
  from: z.string(),
  to: z.string(),
  /** `on_write`: only a write to `from` uses `to`. `parent`: `from` is a partition or a child. `owner`: of a sequence. */
  kind: z.enum(['uses', 'on_write', 'foreign_key', 'parent', 'owner']),
});

interface Link {
  object: ProductionObject;
  kind: z.infer<typeof linkSchema>['kind'];
}

export interface ProductionObject extends z.infer<typeof objectSchema> {
  needs: Link[];
  neededBy: Link[];
  /** A foreign table, or a view of tables that the login may not read. Its rows are copied into a plain table. */
  isCopiedAsTable?: boolean;
}

const OBJECTS = `
  select 'pg_class ' || c.oid as id,
    case c.relkind when 'r' then 'table' when 'p' then 'partitioned' when 'f' then 'foreign' when 'v' then 'view'
      when 'm' then 'materialized' else 'sequence' end as kind,
    n.nspname as schema, c.relname as name,
    has_schema_privilege(n.oid, 'usage') and (has_table_privilege(c.oid, 'select')) is true as "isReadable",
    array(select i.relname from pg_index join pg_class as i on i.oid = indexrelid where indrelid = c.oid) as indexes
  from pg_class as c join pg_namespace as n on n.oid = c.relnamespace
  where c.relkind in ('r', 'p', 'f', 'v', 'm', 'S') and ${IS_USER_SCHEMA} and not ${isFromExtension('pg_class', 'c.oid')}
  union all
  select 'pg_proc ' || p.oid, 'function', n.nspname, p.proname, true, '{}'
  from pg_proc as p join pg_namespace as n on n.oid = p.pronamespace
  where ${IS_USER_SCHEMA} and not exists (
    select from pg_depend as d where d.classid = 'pg_proc'::regclass and d.objid = p.oid and d.deptype in ('e', 'i'))
  union all
  select 'pg_type ' || t.oid, 'type', n.nspname, t.typname, true, '{}'
  from pg_type as t join pg_namespace as n on n.oid = t.typnamespace left join pg_class as c on c.oid = t.typrelid
  where (t.typtype in ('e', 'd', 'r') or c.relkind = 'c') and ${IS_USER_SCHEMA} and not ${isFromExtension('pg_type', 't.oid')}
  union all
  select 'pg_collation ' || o.oid, 'collation', n.nspname, o.collname, true, '{}'
  from pg_collation as o join pg_namespace as n on n.oid = o.collnamespace
  where ${IS_USER_SCHEMA} and not ${isFromExtension('pg_collation', 'o.oid')}`;

/** pg_depend links parts, such as a view's rule or a column's default. Each stands here for the object that it is part of. */
const LINKS = `
  with part (catalog, oid, id, kind) as (
    select 'pg_class'::regclass, c.oid,
      case c.relkind when 'c' then 'pg_type ' || c.reltype else 'pg_class ' || coalesce(i.indrelid, c.oid) end, 'uses'
    from pg_class as c left join pg_index as i on i.indexrelid = c.oid
    union all
    select 'pg_type'::regclass, t.oid,
      case when c.relkind <> 'c' then 'pg_class ' || c.oid else 'pg_type ' || coalesce(e.oid, t.oid) end, 'uses'
    from pg_type as t left join pg_type as e on e.typarray = t.oid
      left join pg_class as c on c.oid = coalesce(e.typrelid, t.typrelid)
    union all select 'pg_proc'::regclass, oid, 'pg_proc ' || oid, 'uses' from pg_proc where oid >= 16384
    union all select 'pg_collation'::regclass, oid, 'pg_collation ' || oid, 'uses' from pg_collation where oid >= 16384
    union all
    select 'pg_rewrite'::regclass, oid, 'pg_class ' || ev_class, case ev_type when '1' then 'uses' else 'on_write' end from pg_rewrite
    union all select 'pg_attrdef'::regclass, oid, 'pg_class ' || adrelid, 'uses' from pg_attrdef
    union all select 'pg_trigger'::regclass, oid, 'pg_class ' || tgrelid, 'on_write' from pg_trigger where not tgisinternal
    union all
    select 'pg_constraint'::regclass, oid, case conrelid when 0 then 'pg_type ' || contypid else 'pg_class ' || conrelid end,
      case contype when 'f' then 'foreign_key' else 'uses' end
    from pg_constraint)
  select distinct a.id as "from", b.id as "to",
    case when d.classid = 'pg_class'::regclass and d.refclassid = d.classid and d.refobjsubid > 0 then 'owner' else a.kind end as kind
  from pg_depend as d
    join part as a on (a.catalog, a.oid) = (d.classid, d.objid)
    join part as b on (b.catalog, b.oid) = (d.refclassid, d.refobjid)
  where d.objid >= 16384 and a.id <> b.id and d.deptype in ('n', 'a', 'i')
  union all select 'pg_class ' || inhrelid, 'pg_class ' || inhparent, 'parent' from pg_inherits`;

export const isRelation = ({ kind }: ProductionObject) => RELATIONS.some((each) => each === kind);

/** Whether the sandbox must load its rows before anything reads it. */
export function hasRows({ kind, isCopiedAsTable }: ProductionObject): boolean {
  return Boolean(isCopiedAsTable) || ['table', 'partitioned', 'materialized'].includes(kind);
}

export class Inventory {
  private readonly byName = new Map<string, ProductionObject[]>();

  private constructor(readonly objects: ProductionObject[]) {
    for (const object of objects)
      for (const name of [object.name, ...object.indexes].map((each) => each.toLowerCase()))
        this.byName.set(name, [...this.named(name), object]);
  }

  static async read(client: Client): Promise<Inventory> {
    const listed = await queryRecords(client, objectSchema, OBJECTS);
    const objects = listed.map((object): ProductionObject => ({ ...object, needs: [], neededBy: [] }));
    const byId = new Map(objects.map((object) => [object.id, object]));
    const links = (await queryRecords(client, linkSchema, LINKS)).flatMap(({ kind, ...ids }) => {
      const [from, to] = [byId.get(ids.from), byId.get(ids.to)];
      return from && to ? [{ from, to, kind }] : [];
    });
    for (const object of objects) object.isCopiedAsTable = object.kind === 'foreign';
    for (const { from, to } of links)
      if (from.kind === 'view' && from.isReadable && !to.isReadable) from.isCopiedAsTable = true;
    for (const { from, to, kind } of links) {
      if (from.kind === 'view' && from.isCopiedAsTable && to.kind !== 'type') continue;
      from.needs.push({ object: to, kind });
      to.neededBy.push({ object: from, kind });
    }
    return new Inventory(objects);
  }

  /** By a name in lower case. An index's name gives its table. */
  named(name: string): ProductionObject[] {
    return this.byName.get(name) ?? [];
  }

  /** Also through other views. A materialized view has rows of its own, so it has none. */
  listViewInputs(view: { schema: string; name: string }): ProductionObject[] {
    const start = this.findRelation(view);
    const found = new Set(start ? [start] : []);
    for (const { kind, needs } of found)
      if (kind === 'view' || kind === 'function')
        for (const link of needs) if (link.kind === 'uses') found.add(link.object);
    return [...found].slice(1).filter(isRelation);
  }

  findRelation(relation: { schema: string; name: string }): ProductionObject | undefined {
    const key = localName(relation);
    return this.named(relation.name.toLowerCase()).find(
      (each) => isRelation(each) && localName(each) === key,
    );
  }
}

/**
 * What must be defined together with these objects: all that they need, and all that depends on a table or a type among
 * them. A DROP or an ALTER then fails or cascades as it does in production.
 */
export function withLinked(objects: ProductionObject[]): Set<ProductionObject> {
  const found = new Set(objects);
  for (const object of found) {
    const hasDependents = isRelation(object) || objects.includes(object);
    for (const link of [...object.needs, ...(hasDependents ? object.neededBy : [])]) found.add(link.object);
  }
  return found;
}
