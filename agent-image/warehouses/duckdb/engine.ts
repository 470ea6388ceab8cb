import type { QueryLimits, QueryResult } from '../../sandbox/warehouse.js';

/** One open DuckDB database. Its statements stop when the run does. */
export interface DuckdbConnection {
  run(script: string): Promise<void>;
  /** Runs one SELECT, which can write nothing. */
  query(sql: string, limits?: QueryLimits): Promise<QueryResult>;
  close(): void | Promise<void>;
}

/** One release of DuckDB. Releases differ in the files that they open, and in what some SQL means. */
export interface Engine {
  /** Such as `1.5.6`. */
  readonly version: string;
  open(file: string): Promise<DuckdbConnection>;
  close(): void;
}

export const IN_MEMORY = ':memory:';

export async function withConnection<T>(
  engine: Engine,
  file: string,
  use: (connection: DuckdbConnection) => Promise<T>,
): Promise<T> {
  const connection = await engine.open(file);
  try {
    return await use(connection);
  } finally {
    await connection.close();
  }
}

/** All the rows of a catalog query, with '' for NULL. */
export async function queryRows(connection: DuckdbConnection, sql: string): Promise<string[][]> {
  const { rows } = await connection.query(sql, { rows: Number.MAX_SAFE_INTEGER - 1 });
  return rows.map((row) => row.map((cell) => cell ?? ''));
}
