import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../../lib/errors.js';
import { withPrivateErrors } from '../catalog/private-errors.js';
import type { Job } from '../job.js';
import { DbtPipeline } from '../pipelines/dbt/dbt-pipeline.js';
import { readProfile } from '../pipelines/dbt/profile.js';
import { readProject } from '../pipelines/dbt/project.js';
import { DbtWorker } from '../pipelines/dbt/worker.js';
import type { Pipeline } from '../pipelines/pipeline.js';
import { sqlFolderPipeline } from '../pipelines/sql-folder/sql-folder-pipeline.js';
import { databaseIn, type DuckdbSetup, DuckdbWarehouse } from '../warehouse/duckdb/duckdb-warehouse.js';
import type { Warehouse } from '../warehouse/warehouse.js';
import { Repository, type Revision } from './repository.js';

/** The code, a copy of the data, and the means to run one on the other. */
export interface Workspace {
  job: Job;
  repository: Repository;
  /** The commit that a patch is for. */
  base: Revision;
  warehouse: Warehouse;
  pipeline: Pipeline;
  /** Tells whoever is watching what happens now. */
  say(message: string): Promise<void>;
}

export async function openWorkspace(job: Job): Promise<Workspace> {
  const repository = new Repository(job);
  const project = join(repository.tree, job.spec.pipeline.path);
  // SQL names data files from its project's folder.
  process.chdir(project);
  const open = existsSync(join(project, 'dbt_project.yml')) ? openDbt : openSqlFolder;
  const [base, parts] = await Promise.all([repository.base(), open(job, repository, project)]);
  const { warehouse } = parts;
  const pipeline = withPrivateErrors(parts.pipeline, warehouse, job);
  return {
    job,
    repository,
    base,
    warehouse,
    pipeline,
    say: (message) => job.report({ type: 'progress', message }),
  };
}

async function openDbt(job: Job, repository: Repository, project: string) {
  const folder = join(job.workDir, 'dbt');
  // First, so that Python loads while the warehouse is copied.
  const worker = new DbtWorker(job, folder);
  const profile = await readProfile(job.spec, repository);
  const { packages } = await readProject(project);
  const warehouse = await copyWarehouse(job, repository, profile.warehouse);
  return {
    warehouse,
    pipeline: new DbtPipeline({ job, repository, warehouse, worker, profile, folder, packages }),
  };
}

async function openSqlFolder(job: Job, repository: Repository) {
  const { id, path, warehouse: file } = job.spec.pipeline;
  if (!file || !existsSync(file)) {
    throw new UsageError(
      `Pipeline "${id}" is a folder of SQL files. Give it a "warehouse": a DuckDB file that exists.`,
    );
  }
  const warehouse = await copyWarehouse(job, repository, {
    main: databaseIn(file),
    attached: [],
    settings: [],
  });
  return { warehouse, pipeline: sqlFolderPipeline(path, repository, warehouse) };
}

function copyWarehouse(job: Job, repository: Repository, setup: DuckdbSetup) {
  return DuckdbWarehouse.copy(
    setup,
    { folder: join(job.workDir, 'warehouse'), checkout: repository.tree },
    job.signal,
  );
}
