import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { PipelineSpec } from '../../lib/contracts/run-spec.js';
import { isOnSnowflake } from '../../lib/warehouses/snowflake/access.js';
import { type Config, pipelineFor } from './config.js';
import { isRemote } from './locations.js';
import { allOrRefuse } from '../../lib/util/problems.js';

/**
 * Refuses a pipeline that no workflow can run. What only this machine lacks comes back as warnings,
 * since a config is often checked away from where it is deployed.
 */
export async function checkPipelines(config: Config): Promise<string[]> {
  const pipelines = await allOrRefuse(config.pipelines.map(({ id }) => underAnyWorkflow(config, id)));
  return pipelines.flatMap((pipeline) => lacks(pipeline).map((text) => `${pipeline.id}: ${text}`));
}

function underAnyWorkflow(config: Config, id: string): Promise<PipelineSpec> {
  const attempts = config.workflows.map(async (workflow) => pipelineFor(config, workflow, id));
  return Promise.any(attempts).catch((error: AggregateError) => Promise.reject(error.errors[0]));
}

function lacks({ repo, path, warehouse, profiles_dir, variables }: PipelineSpec): string[] {
  const folder = isRemote(repo) ? undefined : join(repo, path);
  const files = {
    [existsSync(repo) ? 'path' : 'repo']: folder,
    warehouse: isOnSnowflake(warehouse) ? undefined : warehouse,
    profiles_dir: profiles_dir && join(profiles_dir, 'profiles.yml'),
  };
  const isSql = folder && existsSync(folder) && !existsSync(join(folder, 'dbt_project.yml'));
  return [
    ...Object.entries(files).flatMap(([key, file]) =>
      file && !existsSync(file) ? [`${file} does not exist here. Check "${key}".`] : [],
    ),
    ...(isSql && !warehouse
      ? [`${folder} has no dbt_project.yml. A folder of SQL files needs "warehouse".`]
      : []),
    ...variables.filter((name) => process.env[name] === undefined).map((name) => `${name} is not set here.`),
  ];
}
