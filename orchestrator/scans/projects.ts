import type { PipelineSpec } from '../../lib/contracts/run-spec.js';
import { UsageError } from '../../lib/util/errors.js';
import { type Config, resolvePipeline, type Workflow } from '../config/config.js';
import { isSameRepo } from '../config/locations.js';

/**
 * The pipelines that a request with no parameters runs. A scan reads code, so it takes one for each project:
 * the first with a plain id, else the first pattern. Any other workflow takes every plain id.
 */
export function listPipelineIds(config: Config, workflow: Workflow): string[] {
  const allowed = config.pipelines.flatMap(({ id }) => allowedPipeline(config, workflow, id) ?? []);
  const plain = allowed.filter(({ id }) => !id.includes('*'));
  if (workflow.kind !== 'scan') return plain.map(({ id }) => id);
  const projects: PipelineSpec[] = [];
  for (const pipeline of [...plain, ...allowed]) {
    const isSame = ({ path, branch, repo }: PipelineSpec) =>
      path === pipeline.path && branch === pipeline.branch && isSameRepo(repo, pipeline.repo);
    if (!projects.some(isSame)) projects.push(pipeline);
  }
  return projects.map(({ id }) => id);
}

/** A workflow's `repos` may leave a pipeline out. */
function allowedPipeline(config: Config, workflow: Workflow, id: string): PipelineSpec | undefined {
  try {
    return resolvePipeline(config, workflow, id);
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}
