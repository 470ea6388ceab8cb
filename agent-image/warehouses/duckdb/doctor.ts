import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { isAbsolute, join, posix } from 'node:path';
import { findDbt } from '../../../lib/dbt/installation.js';
import { gitIn } from '../../../lib/util/git.js';
import type { PipelineSpec } from '../../../lib/contracts/run-spec.js';
import { isOnSnowflake } from '../../../lib/warehouses/snowflake/access.js';
import { count } from '../../../lib/util/text.js';
import { readProfile } from '../../pipelines/dbt/profile.js';
import { databaseIn, type DuckdbSetup, DuckdbWarehouse } from './duckdb-warehouse.js';
import { dbtEngine, shippedEngine } from './engines.js';

const TIMEOUT_MS = 300_000;

/** For `doctor`: opens a copy of a pipeline's DuckDB warehouse as a run would, and says what it found. */
export async function openWarehouse(pipeline: PipelineSpec): Promise<string[]> {
  const { setup, isDbt } = await setupOf(pipeline);
  if (!setup) return [];
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const engine = isDbt
    ? await dbtEngine(await findDbt(), signal)
    : await shippedEngine(setup.main.file, signal);
  const folder = await mkdtemp(join(tmpdir(), 'midwatch-doctor-'));
  try {
    const warehouse = await DuckdbWarehouse.copy(
      setup,
      { folder, checkout: join(folder, 'tree') },
      signal,
      engine,
    );
    const { length } = await warehouse.tables('production').finally(() => warehouse.close());
    const files = [setup.main, ...setup.attached]
      .map(({ file }) => file ?? 'an empty database')
      .join(' and ');
    const whose = isDbt ? "dbt's" : "midwatch's own";
    return [
      `Can read ${files} with ${whose} DuckDB ${engine.version}: ${count(length, 'table or view', 'tables and views')}.`,
      ...warehouse.remarks,
    ];
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** A remote repository is not fetched, so only its settings can tell. */
async function setupOf(pipeline: PipelineSpec): Promise<{ setup?: DuckdbSetup; isDbt: boolean }> {
  const { repo, branch = 'HEAD', path, warehouse, profiles_dir, target } = pipeline;
  const read = async (file: string) =>
    isAbsolute(repo)
      ? gitIn(repo)('cat-file', 'blob', `${branch}:${file}`).catch(() => undefined)
      : undefined;
  const isDbt = isAbsolute(repo)
    ? (await read(posix.join(path, 'dbt_project.yml'))) !== undefined
    : Boolean(profiles_dir || target);
  if (isOnSnowflake(warehouse)) return { isDbt };
  if (!isDbt || (!isAbsolute(repo) && warehouse))
    return {
      isDbt,
      setup: warehouse ? { main: databaseIn(warehouse), attached: [], settings: [] } : undefined,
    };
  if (!isAbsolute(repo)) return { isDbt };
  const { warehouse: found } = await readProfile({ pipeline, failure: {} }, { tree: repo, read });
  return { isDbt, setup: 'duckdb' in found ? found.duckdb : undefined };
}
