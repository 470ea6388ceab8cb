import { ansiName, ansiQuote, type Relation } from '../sql/names.js';
import type { Table } from '../sandbox/warehouse.js';

/** The SQL of the rollback notes, where a snapshot is a copy and DDL can be rolled back. */
export interface RollbackDialect {
  /** Statements that take effect together or not at all. They may write to one database. */
  script(statements: string[]): string;
  schemaFor(table: Relation): string;
  /** Fails if the snapshot exists: run again after deploying, it would replace the good rows with the bad. */
  snapshot(table: Relation, to: Relation): string;
  /** Turns `current` into `wanted`, with the rows that `source` names. */
  replace(current: Table | undefined, wanted: Table, source: string): string[];
  drop(table: Table): string;
}

/** One row, the same for the same rows in any order. */
export function digest({ columns }: Table, name: string): string {
  return `select count(*), sum(hash(${columns.map((column) => ansiQuote(column.name)).join(', ')})) from ${name}`;
}

export function sameColumns(a: Table, b: Table): boolean {
  return JSON.stringify(a.columns) === JSON.stringify(b.columns);
}

export const duckdbRollback: RollbackDialect = {
  script: (statements) => ['begin', ...new Set(statements), 'commit'].map((line) => `${line};`).join('\n'),

  schemaFor: ({ database, schema }) =>
    `create schema if not exists ${ansiQuote(database)}.${ansiQuote(schema)}`,

  snapshot: (table, to) => `create table ${ansiName(to)} as from ${ansiName(table)}`,

  replace(current, wanted, source) {
    const name = ansiName(wanted);
    // Refilling keeps the table's constraints, defaults and indexes.
    if (current && !current.isView && sameColumns(current, wanted))
      return [`delete from ${name}`, `insert into ${name} from ${source}`];
    return [...(current ? [this.drop(current)] : []), `create table ${name} as from ${source}`];
  },

  drop: (table) => `drop ${table.isView ? 'view' : 'table'} if exists ${ansiName(table)}`,
};
