// The examples' production warehouse.
import type { Build } from '../../agent-image/pipelines/pipeline.js';
import { loadFolder, runFolder } from '../../agent-image/pipelines/sql-folder/run-folder.js';
import { duckdbDialect } from '../../agent-image/warehouses/duckdb/dialect.js';
import { DuckdbSession } from '../../agent-image/warehouses/duckdb/session.js';

export type { DuckdbSession as Session };

export async function withSession<T>(file: string, use: (session: DuckdbSession) => Promise<T>): Promise<T> {
  const session = await DuckdbSession.open(file, new AbortController().signal);
  return use(session).finally(() => session.close());
}

export async function runSqlFolder(warehouse: string, dir: string, files: string[]): Promise<Build> {
  const home = { database: 'warehouse', schema: 'main' };
  const folder = await loadFolder(dir, '.', files, { home, dialect: duckdbDialect });
  return withSession(warehouse, (session) => runFolder(folder, session));
}
