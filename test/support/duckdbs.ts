import { dirname, join } from 'node:path';
import { vi } from 'vitest';
import { DuckdbWarehouse, toDatabase } from '../../agent-image/warehouses/duckdb/duckdb-warehouse.js';
import { withConnection } from '../../agent-image/warehouses/duckdb/engine.js';
import { startDbtEngine, startShippedEngine } from '../../agent-image/warehouses/duckdb/engines.js';
import type { Folders } from '../../agent-image/warehouses/duckdb/file-locations.js';
import { tempDir } from './repo.js';

const { signal } = new AbortController();

/** The dbt programs that scripts/dbt-env.mjs installs beside the usual one, each with a DuckDB of its time. */
export const DBTS: Record<'oldest' | 'older' | 'newest', string> = JSON.parse(process.env.TEST_DBTS ?? '{}');

export const RELEASES = ['shipped 1', 'shipped 2', 'oldest', 'older', 'newest'] as const;
export type Release = (typeof RELEASES)[number];

function engineOf(release: Release) {
  if (release === 'shipped 1' || release === 'shipped 2') {
    vi.stubEnv('MIDWATCH_DUCKDB', release.at(-1));
    return startShippedEngine(undefined, signal).finally(() => vi.stubEnv('MIDWATCH_DUCKDB', undefined));
  }
  const program = DBTS[release];
  return startDbtEngine(
    { program, python: join(dirname(program), 'python'), engines: { duckdb: '1.1' } },
    signal,
  );
}

/** Runs a script on a file as production would, and then a query. */
export async function runOn(release: Release, file: string, script: string, query?: string) {
  const engine = await engineOf(release);
  return withConnection(engine, file, async (connection) => {
    if (script) await connection.run(script);
    return query ? (await connection.query(query)).rows : [];
  }).finally(() => engine.close());
}

interface Options extends Partial<Folders> {
  sharedFromBytes?: number;
  folder?: string;
}

export async function sandboxOn(
  release: Release,
  file: string,
  { sharedFromBytes, ...places }: Options = {},
) {
  const setup = { main: toDatabase(file), attached: [], settings: [], sharedFromBytes };
  const all = { folder: tempDir(), checkout: tempDir(), ...places };
  return DuckdbWarehouse.copy(setup, all, signal, await engineOf(release));
}
