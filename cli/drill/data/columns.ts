import { ansiName, type Relation } from '../../../agent-image/sql/names.js';
import { unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import type { Column } from '../project.js';
import type { Connection } from '../warehouses/warehouse.js';

const FAMILIES = {
  number: /^(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL\(\d+, ?\d+\)|DOUBLE|FLOAT)$/,
  time: /^(DATE|TIMESTAMP[\w ]*)$/,
  text: /^(VARCHAR|UUID|ENUM\(.*\))$/,
  boolean: /^BOOLEAN$/,
};

export function familyOf({ type }: Column): string {
  return Object.entries(FAMILIES).find(([, pattern]) => pattern.test(type))?.[0] ?? 'other';
}

export function isInteger({ type }: Column): boolean {
  return /^\w*INT(EGER)?$/.test(type);
}

/** Absent if the table does not exist, or is a view that no longer runs. */
export async function readColumns(
  connection: Connection,
  relation?: Relation,
): Promise<Column[] | undefined> {
  const result =
    relation && (await unlessSqlError(connection.query(`select * from ${ansiName(relation)} limit 0`)));
  return result?.columns.map(({ name, type }) => ({
    name,
    type: connection.syntax.standardType(type),
    sqlType: type,
  }));
}

export async function queryRow(connection: Connection, sql: string): Promise<(string | null)[]> {
  return (await connection.query(sql)).rows[0] ?? [];
}

/** Whether the text holds this name as a whole word, in any letter case. */
export function mentions(text: string, name: string): boolean {
  return wordPattern(name).test(text);
}

export function wordPattern(name: string): RegExp {
  return new RegExp(`(?<!\\w)${escapePattern(name)}(?!\\w)`, 'gi');
}

export function escapePattern(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}
