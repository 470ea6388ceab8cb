// Which DuckDB runs a pipeline's SQL: a dbt project's own, or for a SQL folder one of the two that midwatch ships.
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { DbtInstallation } from '../../../lib/dbt/installation.js';
import { UsageError } from '../../../lib/util/errors.js';
import { packageRoot } from '../../../lib/util/paths.js';
import { isAtLeastVersion } from '../../../lib/util/versions.js';
import { type Engine, IN_MEMORY, queryRows, withConnection } from './engine.js';
import { DuckdbSession } from './session.js';
import { startWorker } from './worker-engine.js';

const HERE = 'agent-image/warehouses/duckdb';

/** The DuckDB that is installed with dbt. */
export async function startDbtEngine(
  { python, engines }: DbtInstallation,
  signal: AbortSignal,
): Promise<Engine> {
  const { duckdb } = engines;
  if (!duckdb) throw new UsageError(`${python} runs dbt but has no DuckDB. Install dbt-duckdb there.`);
  if (!isAtLeastVersion(duckdb, '1.1'))
    throw new UsageError(
      `${python} runs dbt with DuckDB ${duckdb}. midwatch needs 1.1 or later: upgrade it.`,
    );
  return startWorker(python, join(packageRoot, HERE, 'worker.py'), signal);
}

/** The major version that created this warehouse, unless MIDWATCH_DUCKDB overrides it. */
export async function startShippedEngine(file: string | undefined, signal: AbortSignal): Promise<Engine> {
  const chosen = process.env.MIDWATCH_DUCKDB?.trim();
  if (chosen && !/^[12]$/.test(chosen))
    throw new UsageError(`MIDWATCH_DUCKDB is "${chosen}". Set it to production's major version: 1 or 2.`);
  // The two native libraries have the same name, so a process can load only one of them.
  if (Number(chosen || (file && (await readCreatorVersion(file)))) >= 2)
    return startWorker(process.execPath, join(packageRoot, 'dist', HERE, 'worker.js'), signal);

  const engine = { version: '', open: (path: string) => DuckdbSession.open(path, signal), close() {} };
  const [row] = await withConnection(engine, IN_MEMORY, (session) => queryRows(session, 'select version()'));
  return { ...engine, version: String(row).replace(/^v/, '') };
}

/** A file's header names the release that created it. An unreadable file is reported later, when it is copied. */
async function readCreatorVersion(file: string): Promise<string | undefined> {
  const header = await text(createReadStream(file, { end: 127, encoding: 'latin1' })).catch(() => '');
  return /\0v(\d+)\.\d+\./.exec(header)?.[1];
}
