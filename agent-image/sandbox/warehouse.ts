import { type Relation, sameRelation } from '../sql/names.js';
import type { Dialect } from './dialect.js';

/** Builds that were kept: of the base commit, of it with a guilty commit undone, of either a second time, and of a patch. */
export const KEPT_SIDES = ['base', 'reverted', 'repeat', 'candidate'] as const;
export type KeptSide = (typeof KEPT_SIDES)[number];
/**
 * `production` is a read-only copy, as the failed run left it. `earlier` holds the tables that Time Travel can
 * show as they were before that run. Builds write to `sandbox`.
 */
export type Side = 'sandbox' | 'production' | 'earlier' | KeptSide;

export interface Column {
  name: string;
  type: string;
}

export interface Table extends Relation {
  isView: boolean;
  columns: Column[];
}

/** Values are text, so that no number loses a digit. */
export type Row = (string | null)[];

export interface QueryResult {
  columns: Column[];
  rows: Row[];
  /** There were more rows than the limit. */
  isCut: boolean;
}

export interface QueryLimits {
  rows?: number;
  seconds?: number;
}

/** The warehouse turned a statement down, or it ran out of time. */
export class SqlError extends Error {}

/** The sandbox will not run a statement that production may. */
export class SandboxLimit extends SqlError {
  constructor(reason: string) {
    super(`Permission Error: ${reason}`);
  }
}

/** Data that the sandbox cannot show, so that it compares equal whatever a change does to it. */
export interface BlindSpot {
  relation: Relation;
  /** Absent: any row or column. */
  column?: string;
  what: string;
}

export interface Warehouse {
  readonly dialect: Dialect;
  /** Where an unqualified table is. */
  readonly home: Omit<Relation, 'name'>;
  /** How a query names one side's copy of a relation. */
  nameOf(side: Side, relation: Relation): string;
  tables(side: Side): Promise<Table[]>;
  /** Runs one SELECT. It can see every side, and write to none. */
  query(sql: string, limits?: QueryLimits): Promise<QueryResult>;
  /** Runs a script in the sandbox. Only midwatch's own scripts may ask to read the other sides. */
  run(script: string, options?: { seesCopies?: boolean }): Promise<void>;
  /** Makes the sandbox a fresh copy of production, or of a kept build. */
  reset(from?: 'production' | KeptSide): Promise<void>;
  /** Keeps a read-only copy of the sandbox as it is now. */
  keep(side: KeptSide): Promise<void>;
  /** Among the tables that have been read so far. */
  blindSpots(): BlindSpot[];
  /** What the sandbox supplied or skipped, so that it could pass where production fails with this error. */
  differences?(error: string): string[];
  /** What this sandbox could not do, if that is why a statement failed. Limits that all sandboxes have are left out. */
  limitIn?(error: string): string | undefined;
  /** Lets go of all that it holds. */
  close(): Promise<void>;
}

/** For a check that reads both commits and runs neither, as on a fork with no credentials. */
export function warehouseWithoutData(dialect: Dialect, home: Warehouse['home']): Warehouse {
  const refuse = () => Promise.reject(new SqlError('There is no warehouse in a check without data.'));
  const doNothing = async () => {};
  return {
    dialect,
    home,
    nameOf: (_side, relation) => dialect.qualify(relation),
    tables: async () => [],
    query: refuse,
    run: refuse,
    reset: doNothing,
    keep: doNothing,
    blindSpots: () => [],
    close: doNothing,
  };
}

/** A list of tables only ever grows, so `size` tells how much of it is indexed. */
const indexes = new WeakMap<Table[], { size: number; byName: Map<string, Table[]> }>();

export function findTable(tables: Table[], relation: Relation | undefined): Table | undefined {
  const { size, byName } = indexes.get(tables) ?? { size: 0, byName: new Map<string, Table[]>() };
  for (const table of tables.slice(size)) {
    const name = table.name.toLowerCase();
    byName.set(name, [...(byName.get(name) ?? []), table]);
  }
  indexes.set(tables, { size: tables.length, byName });
  return relation && byName.get(relation.name.toLowerCase())?.find((table) => sameRelation(table, relation));
}

/** For a probe whose refusal is itself an answer. */
export async function unlessSqlError<T>(probe: Promise<T>): Promise<T | undefined> {
  try {
    return await probe;
  } catch (error) {
    if (error instanceof SqlError) return undefined;
    throw error;
  }
}

/** Why the warehouse refuses a query, without running it. Empty when it does not. */
export function findQueryError(warehouse: Warehouse, sql: string): Promise<string> {
  return catchSqlError(warehouse.query(`select * from (${sql}\n) limit 0`));
}

/** The message that a probe is refused with. Empty when it is not. */
export function catchSqlError(probe: Promise<unknown>): Promise<string> {
  return probe.then(
    () => '',
    (error: unknown) => (error instanceof SqlError ? error.message : Promise.reject(error)),
  );
}

export function countWhere(condition: string): string {
  return `count(case when ${condition} then 1 end)`;
}

/** The first row of a query that returns counts. */
export async function queryCounts(warehouse: Warehouse, sql: string): Promise<number[]> {
  const { rows } = await warehouse.query(sql);
  return (rows[0] ?? []).map(Number);
}
