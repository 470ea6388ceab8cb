import { isAbsolute, posix } from 'node:path';
import type { PipelineSpec } from '../../lib/contracts/run-spec.js';
import { openGit } from '../../lib/util/git.js';
import { DRIVERS, locateProject, locateSetting } from '../warehouses/registry.js';

/** For `doctor`: opens a pipeline's warehouse as a run would, and says what it found. */
export async function openWarehouse(pipeline: PipelineSpec): Promise<string[]> {
  const given = locateSetting({ pipeline, failure: {} })?.location;
  if (given && !given.check) return [];
  const found = await locatePipeline(pipeline);
  return (await found?.location.check?.(found.isDbt)) ?? [];
}

export async function findWarehouse(pipeline: PipelineSpec) {
  const found = await locatePipeline(pipeline);
  const type = Object.keys(DRIVERS).find((id) => DRIVERS[id] === found?.driver);
  return found && type ? { type, database: found.location.home.database } : undefined;
}

export async function locatePipeline(pipeline: PipelineSpec) {
  const { repo, branch = 'HEAD', path, profiles_dir, target } = pipeline;
  const settings = { pipeline, failure: {} };
  const given = locateSetting(settings);
  // A remote repository is not fetched, so only its settings are known.
  if (!isAbsolute(repo)) return given && { ...given, isDbt: Boolean(profiles_dir || target) };
  const read = (file: string) =>
    openGit(repo)('cat-file', 'blob', `${branch}:${file}`).catch(() => undefined);
  const isDbt = (await read(posix.join(path, 'dbt_project.yml'))) !== undefined;
  const located = isDbt ? await locateProject(settings, { tree: repo, read }) : given;
  return located && { ...located, isDbt };
}
