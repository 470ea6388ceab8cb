import type { z } from 'zod';
import { type Config, getWorkflow } from '../config/config.js';
import { validateInput } from '../http/body.js';
import { HttpError } from '../http/http-error.js';
import { FIX_WORKFLOW } from '../incidents/requests.js';
import { revertParamsSchema, type Trigger } from '../incidents/trigger.js';
import { listPipelineIds } from '../scans/projects.js';
import { runParamsSchema } from './request-schemas.js';

/** A request with no parameters is for every pipeline. A repair must name the one that failed. */
export function isForEveryPipeline(workflow: string, params: unknown): boolean {
  return workflow !== FIX_WORKFLOW && JSON.stringify(params) === '{}';
}

/** The triggers for a request to run a workflow, whether it came over HTTP or from the warehouse. */
export function requestTriggers(config: Config, workflow: string, params: unknown, key?: string): Trigger[] {
  const found = getWorkflow(config, workflow);
  if (found.kind === 'revert') {
    const blank = genericTrigger(workflow, { pipeline_id: '', status: 'failed' }, key);
    return [{ ...blank, revert: validateInput(revertParamsSchema, params) }];
  }
  if (!isForEveryPipeline(workflow, params))
    return [genericTrigger(workflow, validateInput(runParamsSchema, params), key)];
  const ids = listPipelineIds(config, found);
  if (ids.length === 0)
    throw new HttpError(
      400,
      found.kind === 'scan'
        ? 'There is nothing to scan: no pipeline is in a repository that this workflow may use.'
        : 'pipeline_id must be given: this workflow has no pipeline whose id is not a pattern.',
    );
  return ids.map((pipeline_id) => ({
    ...genericTrigger(workflow, { pipeline_id, status: 'failed' }, key && JSON.stringify([key, pipeline_id])),
    is_fresh: true,
  }));
}

/** Adds no timestamp, so that a repeat under the same key has the same content. */
function genericTrigger(
  workflow: string,
  { pipeline_id, status, node, error, ...invocation }: z.output<typeof runParamsSchema>,
  key: string | undefined,
): Trigger {
  const trigger = { source: 'api', workflow, pipeline_id: String(pipeline_id), status, key, invocation };
  if (status === 'succeeded') return { ...trigger, failures: [], passed: node ? [node] : undefined };
  return node ? { ...trigger, failures: [{ node, error }] } : { ...trigger, failures: [], error };
}
