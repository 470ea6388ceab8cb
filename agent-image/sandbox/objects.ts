// Everything that a build can leave in a warehouse, apart from rows.
import type { Relation } from '../sql/names.js';

export type ObjectKind =
  | 'schema'
  | 'table'
  | 'view'
  | 'constraint'
  | 'default'
  | 'collation'
  | 'index'
  | 'sequence'
  | 'function'
  | 'type';

/** A schema has an empty `name`. A constraint, default, collation or index has its table's. */
export interface WarehouseObject extends Relation {
  kind: ObjectKind;
  /** Tells it from the table's others of its kind: a column's name, or a constraint's or an index's text. */
  part?: string;
  /** The columns that a constraint, default or collation is on. */
  columns?: string[];
  /** Absent for a table, whose columns `Warehouse.tables` has, and when the warehouse does not show it. */
  definition?: string;
}

export interface ObjectListing {
  objects: WarehouseObject[];
  /** The kinds that this warehouse's sandbox cannot list. */
  unlisted: ObjectKind[];
  /** The names of the functions that a build defined, and that the sandbox did not create. */
  skippedFunctions?: string[];
}

/** The same for an object on every side. */
export function objectKey({ kind, database, schema, name, part }: WarehouseObject): string {
  const folded = part?.replace(/'[^']*'|[^']+/g, (text) =>
    text.startsWith("'") ? text : text.toLowerCase(),
  );
  return JSON.stringify([kind, ...[database, schema, name].map((each) => each.toLowerCase()), folded]);
}
