// Decides what a restore refills, drops and creates again, by comparing production with the change's build.
import { z } from 'zod';
import { diffObjects } from '../../../proof/coverage/objects.js';
import { sameColumns } from '../../../proof/rollback-steps.js';
import type { WarehouseObject } from '../../../sandbox/objects.js';
import type { Warehouse } from '../../../sandbox/warehouse.js';
import type { Rewrite } from '../../../workspace.js';
import { type LocalName, localName } from '../catalog-sql.js';
import type { Inventory, ProductionObject } from '../copy/inventory.js';

export interface RestorePlan {
  /** The tables that get the snapshot's rows, in build order. */
  filled: ProductionObject[];
  /** What is dropped and created again, each after what it needs. */
  recreated: ProductionObject[];
  /** What only the change's build has, and is dropped. */
  added: LocalName[];
  /** The views of the change's build. Production may have another kind under the same name. */
  builtViews: Map<string, BuiltView>;
  /** The rewritten relations that are plain tables in that build. Both are by `localName`. */
  builtTables: Set<string>;
}

const builtViewSchema = z.object({
  schema: z.string(),
  name: z.string(),
  kind: z.enum(['view', 'materialized view']),
  reads: z.array(z.object({ schema: z.string(), name: z.string() })),
});
type BuiltView = z.infer<typeof builtViewSchema>;

const BUILT_VIEWS = `
  select coalesce(json_agg(v), '[]') from (
    select object_names[1] as schema, object_names[2] as name, type as kind, array(
      select json_build_object('schema', i.object_names[1], 'name', i.object_names[2])
      from (select distinct refclassid, refobjid from pg_depend where (classid, objid) = (r.tableoid, r.oid)
        and refclassid = 'pg_class'::regclass and refobjid <> ev_class) as d,
        pg_identify_object_as_address(refclassid, refobjid, 0) as i) as reads
    from pg_rewrite as r, pg_identify_object_as_address('pg_class'::regclass, ev_class, 0)
    where ev_type = '1' and ev_class >= 16384) as v`;

export const isTable = ({ kind }: ProductionObject) => kind === 'table' || kind === 'partitioned';
/** It is defined by a query or a body. */
export const isDerived = ({ kind }: ProductionObject) => ['view', 'materialized', 'function'].includes(kind);

/** The sandbox must hold the change's build. */
export async function planRestore(
  warehouse: Warehouse,
  inventory: Inventory,
  rewrites: Rewrite[],
): Promise<RestorePlan> {
  const { rows } = await warehouse.query(BUILT_VIEWS);
  const views = z.array(builtViewSchema).parse(JSON.parse(rows[0]?.[0] ?? '[]'));
  const builtViews = new Map(views.map((view) => [localName(view), view]));
  const { altered, gone } = await compareWithProduction(warehouse);

  const recreated = new Set(inventory.objects.filter((each) => isDerived(each) && gone.has(localName(each))));
  const added = new Map<string, LocalName>();
  const filled: ProductionObject[] = [];
  const remove = (relation: LocalName) => {
    const object = inventory.findRelation(relation);
    if (object) recreated.add(object);
    else added.set(localName(relation), relation);
  };
  for (const { was, now } of rewrites) {
    const [object, key] = [inventory.findRelation(now), localName(now)];
    const table = object && isTable(object) ? object : undefined;
    if (table) filled.push(table);
    // Refilling leaves everything that depends on the table in place.
    if (!was || !table || builtViews.has(key) || altered.has(key) || !sameColumns(was, now)) remove(now);
  }

  // Nothing is dropped with CASCADE, so that the script fails on a view that it could not create again.
  for (let size = 0; size < recreated.size + added.size;) {
    size = recreated.size + added.size;
    for (const object of recreated) {
      for (const dependent of listDroppedWith(object)) recreated.add(dependent);
      for (const { object: needed } of isDerived(object) ? object.needs : [])
        if (needed.kind === 'view' && altered.has(localName(needed))) recreated.add(needed);
    }
    const removed = new Set([...added.keys(), ...[...recreated].map(localName)]);
    for (const view of views) if (view.reads.some((read) => removed.has(localName(read)))) remove(view);
  }
  const listNeeded = ({ needs }: ProductionObject) =>
    needs.flatMap(({ object, kind }) => (kind === 'foreign_key' ? [] : object));
  return {
    filled,
    recreated: sortByNeeds([...recreated], listNeeded),
    added: [...added.values()],
    builtViews,
    builtTables: new Set(rewrites.map(({ now }) => localName(now)).filter((key) => !builtViews.has(key))),
  };
}

function listDroppedWith(object: ProductionObject): ProductionObject[] {
  return object.neededBy
    .filter(({ kind, object: other }) =>
      kind === 'parent' ? object.kind === 'partitioned' : kind === 'owner' || isDerived(other),
    )
    .map((link) => link.object);
}

/** By `localName`: what the sandbox lacks, and what it defines differently. A table includes its constraints, indexes and triggers. */
export async function compareWithProduction(warehouse: Warehouse) {
  const [was, now] = [await warehouse.objects('production'), await warehouse.objects('sandbox')];
  const lost = diffObjects(was.objects, now.objects);
  const toKey = ({ schema, name }: WarehouseObject) =>
    localName({ schema, name: /\(trigger on (.*)\)$/s.exec(name)?.[1] ?? name });
  const isGone = ({ before, after }: (typeof lost)[number]) =>
    !after && before.part === undefined && toKey(before) === localName(before);
  return {
    gone: new Set(lost.filter(isGone).map(({ before }) => toKey(before))),
    altered: new Set([...lost, ...diffObjects(now.objects, was.objects)].map(({ before }) => toKey(before))),
  };
}

/** Each item comes after those that it needs. */
export function sortByNeeds<T>(items: T[], listNeeded: (item: T) => T[]): T[] {
  const pending = new Set(items);
  const visit = (item: T): T[] => (pending.delete(item) ? [...listNeeded(item).flatMap(visit), item] : []);
  return items.flatMap(visit);
}
