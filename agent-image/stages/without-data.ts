// A workspace that can read both versions of a project and run neither, as on a fork with no credentials.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../lib/util/errors.js';
import type { Job } from '../job.js';
import { dbtPipeline } from '../pipelines/dbt/dbt-pipeline.js';
import { baseSource, readProfile } from '../pipelines/dbt/profile.js';
import { readProject } from '../repo/dbt-project.js';
import { withPlainSql } from '../pipelines/dbt/uncompiled.js';
import { DbtWorker } from '../pipelines/dbt/worker.js';
import type { Pipeline } from '../pipelines/pipeline.js';
import { sqlFolderPipeline } from '../pipelines/sql-folder/sql-folder-pipeline.js';
import { databaseIn, DuckdbWarehouse } from '../warehouses/duckdb/duckdb-warehouse.js';
import { snowflakePlaceOf } from '../warehouses/snowflake/connect.js';
import { snowflakeDialect } from '../warehouses/snowflake/dialect.js';
import type { Warehouse } from '../sandbox/warehouse.js';
import type { Repository } from '../repo/repository.js';

export async function openWithoutData(job: Job, repository: Repository, project: string) {
  const { path, warehouse: given } = job.spec.pipeline;
  const place = snowflakePlaceOf(given);
  const main = { name: given && !place ? databaseIn(given).name : 'warehouse' };
  const places = { folder: join(job.workDir, 'warehouse'), checkout: repository.tree };
  const warehouse: Warehouse = await DuckdbWarehouse.copy(
    { main, attached: [], settings: [] },
    places,
    job.signal,
  );
  const pipeline = existsSync(join(project, 'dbt_project.yml'))
    ? await parsingDbt(job, repository, project)
    : sqlFolderPipeline(path, repository, warehouse, place && { home: place, dialect: snowflakeDialect });
  return { warehouse, pipeline };
}

/** `dbt parse` connects to nothing, so any target will do whose adapter is installed. */
async function parsingDbt(job: Job, repository: Repository, project: string): Promise<Pipeline> {
  const folder = join(job.workDir, 'dbt');
  const worker = await DbtWorker.open(job, folder);
  const { packages, profile: name = 'default' } = await readProject(project);
  const known = await readProfile(job.spec, baseSource(repository)).catch((error: unknown) =>
    error instanceof UsageError ? undefined : Promise.reject(error),
  );
  const target = known?.warehouse;
  const database = !target
    ? 'warehouse'
    : 'duckdb' in target
      ? target.duckdb.main.name
      : target.snowflake.database;
  const profile = known ?? { name, target: job.spec.pipeline.target ?? 'prod', schema: 'main', threads: 1 };
  const duckdb = { type: 'duckdb', path: join(folder, `${database}.duckdb`) };
  const snowflake = { type: 'snowflake', account: 'none', user: 'none', host: '127.0.0.1', database };
  const pipelines = (target && 'snowflake' in target ? [snowflake, duckdb] : [duckdb, snowflake]).map(
    (output) => {
      const adapter = { output, handOver: async () => {}, tidy: String };
      return dbtPipeline({ job, repository, adapter, worker, profile, folder, packages });
    },
  );

  const compile: Pipeline['parse'] = async (revision) => {
    const [first, second] = pipelines;
    if (!first) throw new Error('No dbt adapter is left to try.');
    const build = await first.parse(revision);
    if (!second || !/find adapter/i.test(build.fatal?.error ?? ''))
      return { ...build, graph: withPlainSql(build.graph) };
    pipelines.shift();
    return compile(revision);
  };
  return { kind: 'dbt', compile, parse: compile, build: compile, close: () => worker.close() };
}
