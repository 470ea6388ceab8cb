import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../lib/util/errors.js';
import { storedName } from '../lib/warehouses/snowflake/names.js';
import { combined } from './catalogs/combined.js';
import { datahubCatalog } from './catalogs/datahub/datahub-catalog.js';
import type { OutsideCatalog } from './catalogs/outside-catalog.js';
import { withPrivateErrors } from './lineage/private-errors.js';
import { snowflakeCatalog } from './warehouses/snowflake/catalog/catalog.js';
import type { Job } from './job.js';
import { duckdbAdapter, snowflakeAdapter } from './pipelines/dbt/adapter.js';
import { dbtPipeline } from './pipelines/dbt/dbt-pipeline.js';
import { baseSource, type Profile, readProfile } from './pipelines/dbt/profile.js';
import { readProject } from './repo/dbt-project.js';
import { DbtWorker } from './pipelines/dbt/worker.js';
import { withFileSources } from './warehouses/duckdb/file-sources.js';
import { withLimits } from './pipelines/limits.js';
import type { Build, Pipeline } from './pipelines/pipeline.js';
import { sqlFolderPipeline } from './pipelines/sql-folder/sql-folder-pipeline.js';
import { withUnreadFiles } from './pipelines/unread-files.js';
import { databaseIn, DuckdbWarehouse } from './warehouses/duckdb/duckdb-warehouse.js';
import { dbtEngine, shippedEngine } from './warehouses/duckdb/engines.js';
import { connect, snowflakePlaceOf } from './warehouses/snowflake/connect.js';
import { SnowflakeWarehouse } from './warehouses/snowflake/snowflake-warehouse.js';
import type { Warehouse } from './sandbox/warehouse.js';
import { openDuckdb } from './warehouses/duckdb/open.js';
import { Repository, type Revision } from './repo/repository.js';
import { openWithoutData } from './stages/without-data.js';

/** The code, a copy of the data, and the means to run one on the other. */
export interface Workspace {
  job: Job;
  repository: Repository;
  /** The commit that a patch is for. */
  base: Revision;
  warehouse: Warehouse;
  pipeline: Pipeline;
  /** Knows of readers that the repository does not declare. */
  catalog?: OutsideCatalog;
  /** Tells whoever is watching what happens now. */
  say(message: string): Promise<void>;
  /** Ends dbt, and drops what the sandbox holds outside the work folder. */
  close: () => Promise<void>;
}

export async function openWorkspace(job: Job): Promise<Workspace> {
  const repository = new Repository(job);
  const project = join(repository.tree, job.spec.pipeline.path);
  // SQL names data files from its project's folder.
  process.chdir(project);
  const withData = existsSync(join(project, 'dbt_project.yml')) ? openDbt : openSqlFolder;
  const open = job.spec.without_data ? openWithoutData : withData;
  const [base, parts] = await Promise.all([repository.base(), open(job, repository, project)]);
  const { warehouse } = parts;
  const { datahub } = job.spec.pipeline;
  const fitted =
    warehouse instanceof DuckdbWarehouse && !job.spec.without_data
      ? withFileSources(parts.pipeline, warehouse, base)
      : listingItsSchemas(parts.pipeline, warehouse);
  const pipeline = withPrivateErrors(withLimits(fitted, warehouse, job.spec.failure), warehouse, job);
  return {
    job,
    repository,
    base,
    warehouse,
    pipeline: withUnreadFiles(pipeline, { job, repository, base }),
    catalog: combined(
      warehouse instanceof SnowflakeWarehouse ? snowflakeCatalog(warehouse.session, job) : undefined,
      datahub && datahubCatalog({ settings: datahub, signal: job.signal }),
    ),
    say: (message) => job.report({ type: 'progress', message }),
    close() {
      pipeline.close();
      return warehouse.close();
    },
  };
}

async function openDbt(job: Job, repository: Repository, project: string) {
  const folder = join(job.workDir, 'dbt');
  // First, so that Python loads while the warehouse is copied.
  const worker = await DbtWorker.open(job, folder);
  const profile = await readProfile(job.spec, baseSource(repository));
  const { packages } = await readProject(project);
  const { warehouse, adapter } = await sandboxFor(job, repository, profile, worker);
  return {
    warehouse,
    pipeline: dbtPipeline({ job, repository, adapter, worker, profile, folder, packages }),
  };
}

async function sandboxFor(
  job: Job,
  repository: Repository,
  { warehouse: target, schema }: Profile,
  { dbt }: DbtWorker,
) {
  if ('duckdb' in target) {
    const warehouse = await openDuckdb(job, repository, target.duckdb, await dbtEngine(dbt, job.signal));
    return { warehouse, adapter: duckdbAdapter(warehouse) };
  }
  const { account, database } = target.snowflake;
  const { warehouse, login } = await connect(
    job,
    { database: storedName(database), schema: storedName(schema) },
    account,
  );
  return { warehouse, adapter: snowflakeAdapter(warehouse, login, database) };
}

async function openSqlFolder(job: Job, repository: Repository) {
  const { id, path, warehouse: given = '' } = job.spec.pipeline;
  const place = snowflakePlaceOf(given);
  if (!place && !existsSync(given)) {
    throw new UsageError(
      `Pipeline "${id}" is a folder of SQL files. Give it a "warehouse": a DuckDB file that exists, or snowflake:DATABASE.SCHEMA.`,
    );
  }
  const warehouse = place
    ? (await connect(job, place)).warehouse
    : await openDuckdb(
        job,
        repository,
        { main: databaseIn(given), attached: [], settings: [] },
        await shippedEngine(given, job.signal),
      );
  return { warehouse, pipeline: sqlFolderPipeline(path, repository, warehouse) };
}

/** Tells a Snowflake sandbox of every schema that the project names, also where nothing got to run. */
function listingItsSchemas(pipeline: Pipeline, warehouse: Warehouse): Pipeline {
  if (!(warehouse instanceof SnowflakeWarehouse)) return pipeline;
  const noted = (build: Build) => {
    warehouse.include(build.graph.nodes.flatMap(({ relation }) => relation ?? []));
    return build;
  };
  return {
    ...pipeline,
    build: (...args) => pipeline.build(...args).then(noted),
    compile: (...args) => pipeline.compile(...args).then(noted),
  };
}
