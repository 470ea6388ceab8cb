// Handles to the tables of each side, and the only code that copies or restores the sandbox.
import type { Relation } from '../sql/names.js';
import {
  type Column,
  findTable,
  type KeptSide,
  queryCounts,
  type Side,
  type Table,
  unlessSqlError,
  type Warehouse,
} from './warehouse.js';

/** A table's name, or a query in brackets. */
export interface Dataset {
  from: string;
  columns: Column[];
}

/** The tables of one side. A handle to the sandbox throws once the sandbox is reset, so it never reads another build. */
export interface TableSet<S extends Side = Side> {
  side: S;
  tables: Table[];
  find: (relation: Relation | undefined) => Table | undefined;
  sqlName: (relation: Relation) => string;
  dataset: (table: Table) => Dataset;
  /** `null` when the table cannot be read. */
  countRows: (relation: Relation | undefined) => Promise<number | null>;
}

/** Identifies what each warehouse's sandbox holds. Every reset starts a new version. */
const versions = new WeakMap<Warehouse, symbol | undefined>();

/** Returns a check that throws unless the sandbox still holds its current build. */
export function watchSandbox(warehouse: Warehouse): () => void {
  const version = versions.get(warehouse);
  return () => {
    if (versions.get(warehouse) !== version) throw new Error('The sandbox no longer holds this build.');
  };
}

export function tableSet<S extends Side>(warehouse: Warehouse, side: S, tables: Table[]): TableSet<S> {
  const assertCurrent = side === 'sandbox' ? watchSandbox(warehouse) : undefined;
  const checkedSide = () => {
    assertCurrent?.();
    return side;
  };
  return {
    side,
    tables,
    find: (relation) => findTable(tables, relation),
    sqlName: (relation) => warehouse.sqlName(checkedSide(), relation),
    dataset: (table) => tableDataset(warehouse, checkedSide(), table),
    countRows: (relation) => countTableRows(warehouse, checkedSide(), relation),
  };
}

export async function loadTables<S extends Side>(warehouse: Warehouse, side: S): Promise<TableSet<S>> {
  return tableSet(warehouse, side, await warehouse.tables(side));
}

/** Saves a read-only copy of the sandbox. */
export async function keepSandbox<S extends KeptSide>(warehouse: Warehouse, side: S): Promise<TableSet<S>> {
  await warehouse.keep(side);
  return loadTables(warehouse, side);
}

/** Makes the sandbox a fresh copy of a saved build, or of production. */
export function resetSandbox(warehouse: Warehouse, from?: TableSet<KeptSide>): Promise<void> {
  versions.set(warehouse, Symbol());
  return warehouse.reset(from?.side);
}

/** Runs `work`, which may overwrite the sandbox, then restores it. Meanwhile the `candidate` side has the saved build. */
export async function preserveSandbox<T>(warehouse: Warehouse, work: () => Promise<T>): Promise<T> {
  const version = versions.get(warehouse);
  await warehouse.keep('candidate');
  try {
    return await work();
  } finally {
    await warehouse.reset('candidate');
    versions.set(warehouse, version);
  }
}

export function tableDataset(warehouse: Warehouse, side: Side, table: Table): Dataset {
  return { from: warehouse.sqlName(side, table), columns: table.columns };
}

export async function countTableRows(
  warehouse: Warehouse,
  side: Side,
  relation: Relation | undefined,
): Promise<number | null> {
  const sql = relation && `select count(*) from ${warehouse.sqlName(side, relation)}`;
  const counts = sql ? await unlessSqlError(queryCounts(warehouse, sql)) : undefined;
  return counts?.[0] ?? null;
}
