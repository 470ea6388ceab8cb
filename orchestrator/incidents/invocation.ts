import { isSource } from '../../lib/dbt/artifacts.js';
import { UsageError } from '../../lib/util/errors.js';
import { type Config, getWorkflow } from '../config/config.js';
import { hashScope } from '../store/incident.js';
import type { Audience } from '../store/notice.js';
import type { RunRequest } from '../store/run.js';
import { buildWorkflowRequest, type Overrides, pickModelSettings } from './requests.js';
import type { Conclusion, Trigger } from './trigger.js';

/** Scans may use this share of the day's budget and of the concurrency slots. The rest is kept for repairs. */
export const SCAN_SHARE = 0.5;
const MAX_SOURCES = 100;

/** One invocation of one pipeline. `request.failure` holds its commit, target, variables and selection. */
export interface PipelineInvocation {
  scope: string;
  request: RunRequest;
  audience: Audience;
  at?: string;
  /** Why the pipeline cannot be run, such as that nobody configured it. */
  configError?: string;
  conclusion?: Conclusion;
}

export async function toPipelineInvocation(
  config: Config,
  overrides: Overrides,
  trigger: Omit<Trigger, 'source' | 'status'>,
): Promise<PipelineInvocation> {
  const { pipeline_id, invocation, error, at, conclusion } = trigger;
  // Never an earlier run's list, as a chain would pass on.
  const nodes = trigger.is_complete ? trigger.failures.map(({ node }) => node) : undefined;
  const stale = trigger.failures.map(({ node }) => node).filter(isSource);
  const sources = stale.length > 0 ? stale.slice(0, MAX_SOURCES) : undefined;
  const workflow = getWorkflow(config, trigger.workflow);
  const scope = hashScope(workflow.name, pipeline_id);
  const audience = { ...workflow.notifications, owner: workflow.owner };
  try {
    const params = { pipeline_id, ...invocation, error, nodes, sources };
    const request = await buildWorkflowRequest(config, workflow.name, params, overrides);
    // A run that may cost more than a day's budget could never start.
    const budget = config.limits.usd_per_day * (workflow.kind === 'scan' ? SCAN_SHARE : 1);
    request.max_cost_usd = Math.min(request.max_cost_usd, budget);
    return { scope, at, request, conclusion, audience: { ...audience, owner: request.pipeline.owner } };
  } catch (problem) {
    if (!(problem instanceof UsageError)) throw problem;
    // Senders disable a webhook that returns errors, so this is an incident, with a run that ends at once.
    const request: RunRequest = {
      workflow: workflow.name,
      instructions: '',
      ...pickModelSettings(workflow),
      pipeline: { id: pipeline_id, repo: '', path: '.', variables: [] },
      failure: { error: error ?? trigger.failures[0]?.error },
      caveats: [],
      publish: false,
      mode: workflow.kind === 'scan' ? 'scan' : undefined,
    };
    return { scope, at, request, audience, configError: problem.message };
  }
}
