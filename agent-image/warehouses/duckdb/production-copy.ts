// Makes the `production` side: what every build starts from.
import { mkdir, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { errorMessage, UsageError } from '../../../lib/util/errors.js';
import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { SqlError } from '../../sandbox/warehouse.js';
import { type DuckdbConnection, type Engine, withConnection } from './engine.js';
import { copyLiveDatabase } from './files.js';
import { SNAPSHOT } from './shared-catalog.js';
import type { SharedTables } from './shared-tables.js';
import { Snapshot } from './snapshot.js';

/** A smaller file is copied whole for each side, which is quicker. */
const SHARED_FROM_BYTES = 32_000_000;

/** One of production's files. With none, the database starts empty. */
export interface Database {
  name: string;
  file?: string;
}

export interface SharingOptions {
  /** The size from which a file's tables are shared by the sides, and not copied for each. */
  sharedFromBytes?: number;
  /** Why this pipeline cannot use shared tables, and needs whole copies. */
  whyWhole?: string;
}

/** Never opens production's file with DuckDB. Returns a message if a large file had to be copied whole. */
export async function copyProduction(
  engine: Engine,
  { name, file }: Database,
  copy: string,
  shared: SharedTables,
  { sharedFromBytes = SHARED_FROM_BYTES, whyWhole }: SharingOptions,
): Promise<string | undefined> {
  await mkdir(dirname(copy), { recursive: true });
  if (!file) return undefined;
  const { size } = await stat(file).catch((error: unknown) =>
    Promise.reject(unreadableError(engine, file, error)),
  );
  const reason =
    size < sharedFromBytes ? undefined : (whyWhole ?? (await share(engine, { name, file }, copy, shared)));
  if (size < sharedFromBytes || reason) await copyLiveDatabase(file, copy);
  return reason && `Copying all of ${file} for each build, since ${reason}`;
}

/** The first connection also replays the log, so that the copy can be attached read-only. */
export async function withCopy<T>(
  engine: Engine,
  { file }: Database,
  copy: string,
  use: (connection: DuckdbConnection) => Promise<T>,
): Promise<T> {
  return withConnection(engine, copy, use).catch((error: unknown) => {
    if (!(error instanceof SqlError)) throw error;
    throw unreadableError(engine, file ?? copy, errorMessage(error).replaceAll(copy, file ?? copy));
  });
}

async function share(engine: Engine, { name, file }: Required<Database>, copy: string, shared: SharedTables) {
  if (!isAtLeastVersion(engine.version, '1.2'))
    return `DuckDB ${engine.version} does not report where a table is stored`;
  const alias = `${SNAPSHOT}_${shared.snapshots.length}`;
  let snapshot: Snapshot | undefined;
  try {
    snapshot = await Snapshot.take(engine, file, `${dirname(copy)}/${alias}`, alias);
    await shared.add(engine, snapshot, copy, name);
    return undefined;
  } catch (error) {
    if (!(error instanceof SqlError)) throw error;
    await Promise.all([snapshot?.remove(), rm(copy, { force: true })]);
    return `its tables cannot be shared: ${error.message}`;
  }
}

function unreadableError({ version }: Engine, file: string, error: unknown): UsageError {
  const reason = errorMessage(error).replace(/\s+/g, ' ');
  const advice = /\bversion\b/i.test(reason)
    ? `It was written by a DuckDB newer than ${version}. A dbt project runs on the DuckDB installed with dbt: upgrade that, or set MIDWATCH_DBT to production's dbt. For a SQL folder, set MIDWATCH_DUCKDB=2, or upgrade midwatch.`
    : "Check the warehouse's path.";
  return new UsageError(`DuckDB cannot open ${file}: ${reason} ${advice}`);
}
