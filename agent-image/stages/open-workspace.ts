import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../lib/util/errors.js';
import { WAREHOUSE_FORMATS } from '../../lib/warehouses/registry.js';
import { combineCatalogs } from '../catalogs/combined.js';
import { datahubCatalog } from '../catalogs/datahub/datahub-catalog.js';
import type { Job } from '../job.js';
import { withPrivateErrors } from '../lineage/private-errors.js';
import { withDataFiles } from '../pipelines/data-files.js';
import { dbtPipeline } from '../pipelines/dbt/dbt-pipeline.js';
import { baseFiles } from '../pipelines/dbt/profile.js';
import { withPlainSql } from '../pipelines/dbt/uncompiled.js';
import { DbtWorker } from '../pipelines/dbt/worker.js';
import { withLimits } from '../pipelines/limits.js';
import { withMovedNodes } from '../pipelines/moved-nodes.js';
import type { Pipeline } from '../pipelines/pipeline.js';
import { sqlFolderPipeline } from '../pipelines/sql-folder/sql-folder-pipeline.js';
import { withUnreadableFiles } from '../pipelines/unreadable-files.js';
import { readProject } from '../repo/dbt-project.js';
import { Repository } from '../repo/repository.js';
import { warehouseWithoutData } from '../sandbox/warehouse.js';
import type { Sandbox } from '../warehouses/driver.js';
import {
  DRIVERS,
  type LocatedWarehouse,
  locateProject,
  locateSetting,
  NEUTRAL_DRIVER,
} from '../warehouses/registry.js';
import type { Workspace } from '../workspace.js';

type Opened = Omit<Sandbox, 'adapter' | 'wrapPipeline'> & Partial<Sandbox> & { pipeline: Pipeline };

/** What a database is called when nothing names one. */
const UNKNOWN_HOME = { database: 'warehouse', schema: 'main' };

/** `located` overrides a SQL folder's `warehouse` setting. */
export async function openWorkspace(job: Job, located?: LocatedWarehouse): Promise<Workspace> {
  const { failure, without_data } = job.spec;
  const { path, datahub } = job.spec.pipeline;
  const repository = new Repository(job);
  // SQL names data files from its project's folder.
  process.chdir(join(repository.tree, path));
  const open = existsSync('dbt_project.yml') ? (without_data ? parseDbt : openDbt) : openSqlFolder;
  const [base, opened] = await Promise.all([repository.base(), open(job, repository, located)]);
  const { warehouse, wrapPipeline, adapter: _adapter, ...features } = opened;
  const tracked = withMovedNodes(withDataFiles(opened.pipeline, repository, path), base);
  const wrapped = wrapPipeline?.(tracked, base) ?? tracked;
  const pipeline = withPrivateErrors(withLimits(wrapped, warehouse, failure), warehouse, job);
  return {
    ...features,
    job,
    repository,
    base,
    warehouse,
    pipeline: withUnreadableFiles(pipeline, { job, repository, base, warehouse }),
    catalog: combineCatalogs(
      opened.catalog,
      datahub && datahubCatalog({ settings: datahub, signal: job.signal }, warehouse.dialect),
    ),
    say: (message) => job.report({ type: 'progress', message }),
    close() {
      pipeline.close();
      return warehouse.close();
    },
  };
}

async function openSqlFolder(
  job: Job,
  repository: Repository,
  located = locateSetting(job.spec),
): Promise<Opened> {
  const { id, path } = job.spec.pipeline;
  const { driver = NEUTRAL_DRIVER, location } = located ?? {};
  if (!job.spec.without_data && (!location || location.isMissing))
    throw new UsageError(
      `Pipeline "${id}" is a folder of SQL files. Give it a "warehouse" that exists: ${WAREHOUSE_FORMATS}.`,
    );
  const sandbox: Pick<Sandbox, 'warehouse' | 'splitSteps'> =
    location && !job.spec.without_data
      ? await location.openSandbox(job, repository)
      : { warehouse: warehouseWithoutData(driver.dialect, location?.home ?? UNKNOWN_HOME) };
  return {
    ...sandbox,
    pipeline: sqlFolderPipeline(path, repository, sandbox.warehouse, sandbox.splitSteps ?? driver.splitSteps),
  };
}

async function startDbt(job: Job, repository: Repository) {
  const folder = join(job.workDir, 'dbt');
  const worker = await DbtWorker.open(job, folder);
  const project = await readProject(join(repository.tree, job.spec.pipeline.path));
  return { job, repository, worker, folder, packages: project.packages, profileName: project.profile };
}

async function openDbt(job: Job, repository: Repository): Promise<Opened> {
  // First, so that Python loads while the warehouse is copied.
  const dbt = await startDbt(job, repository);
  const { location, profile } = await locateProject(job.spec, baseFiles(repository));
  const sandbox = await location.openSandbox(job, repository, dbt.worker.dbt);
  return { ...sandbox, pipeline: dbtPipeline({ ...dbt, profile, adapter: sandbox.adapter() }) };
}

/** `dbt parse` connects to nothing, so any target will do whose adapter is installed. The project's own is tried first. */
async function parseDbt(job: Job, repository: Repository): Promise<Opened> {
  const dbt = await startDbt(job, repository);
  const known = await locateProject(job.spec, baseFiles(repository)).catch((error: unknown) =>
    error instanceof UsageError ? undefined : Promise.reject(error),
  );
  const { driver = NEUTRAL_DRIVER, location: { home } = { home: UNKNOWN_HOME } } = known ?? {};
  const target = job.spec.pipeline.target ?? 'prod';
  const name = dbt.profileName ?? 'default';
  const profile = known?.profile ?? { name, target, schema: home.schema, threads: 1 };
  const pipelines = [...new Set([driver, ...Object.values(DRIVERS)])].map((each) => {
    const output = each.offlineTarget(home.database, dbt.folder);
    const adapter = { dialect: each.dialect, output, handOver: async () => {}, tidy: String };
    return dbtPipeline({ ...dbt, profile, adapter });
  });

  const parse: Pipeline['parse'] = async (revision) => {
    const [first, second] = pipelines;
    if (!first) throw new Error('No dbt adapter is left to try.');
    const build = await first.parse(revision);
    if (!second || !/find adapter/i.test(build.fatal?.error ?? ''))
      return { ...build, graph: withPlainSql(build.graph) };
    pipelines.shift();
    return parse(revision);
  };
  return {
    warehouse: warehouseWithoutData(driver.dialect, home),
    pipeline: { kind: 'dbt', compile: parse, parse, build: parse, close: () => dbt.worker.close() },
  };
}
