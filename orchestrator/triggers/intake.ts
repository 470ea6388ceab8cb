import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { UsageError } from '../../lib/util/errors.js';
import { tellableError } from '../../lib/row-values.js';
import { redact } from '../../lib/util/secrets.js';
import { clip } from '../../lib/util/text.js';
import { type Config, entryFor, workflowNamed } from '../config/config.js';
import { type Acceptance, KeyReusedError } from '../incidents/dispatcher-api.js';
import { fileResult } from '../pull-requests/results.js';
import { fileRevert, revertRequest } from '../pull-requests/revert.js';
import { type Overrides, workflowRequest } from '../dispatch/requests.js';
import type { RunRequest } from '../store/run.js';
import { SCAN_SHARE } from '../scans/limits.js';
import { fileScan } from '../scans/requests.js';
import { enqueueNotice } from '../store/outbox.js';
import type { Trigger } from '../incidents/trigger.js';
import type { Commit } from '../incidents/group-commit.js';
import type { BatchIncidentStore } from '../store/intake-batch.js';
import { fileFailures, type PipelineInvocation } from '../incidents/grouping.js';
import { type StoreContext, hashOf, type IncidentStore, scopeOf } from '../store/incident-store.js';
import { fileSuccesses } from '../incidents/successes.js';

const MAX_ERROR_LENGTH = 4000;
/** Far more is redacted than is kept, so that no secret is cut in two first. */
const MAX_REDACTED_LENGTH = 50_000;

/** Stores a trigger, with all that follows from it, in one transaction. */
export async function takeIn(
  stores: StoreContext,
  commit: Commit,
  config: Config,
  overrides: Overrides,
  sent: Trigger,
): Promise<Acceptance> {
  const trigger = tidied(config, sent);
  const filing = await filingOf(stores, config, overrides, trigger);
  const id = trigger.key ? hashOf(trigger.source, trigger.workflow, trigger.key) : randomUUID();
  const body = JSON.stringify(trigger);
  const { pipeline_id } = trigger;
  const scope = scopeOf(workflowNamed(config, trigger.workflow).name, pipeline_id);
  return commit({ trigger_id: id, pipeline_id, scope }, async (incidentStore) => {
    const earlier = incidentStore.delivered(id);
    if (earlier) {
      // A webhook's sender may describe one event in two ways. Our own caller has made a mistake.
      if (trigger.source === 'api' && earlier.body !== body) throw new KeyReusedError();
      return { run_ids: z.array(z.string()).parse(JSON.parse(earlier.run_ids)) };
    }
    const run_ids = await filing(incidentStore, id);
    incidentStore.receive({ id, received_at: incidentStore.time, body, run_ids: JSON.stringify(run_ids) });
    return { run_ids };
  });
}

/** Does what is slow, such as reading a checkout or a forge, before the transaction. */
async function filingOf(
  stores: StoreContext,
  config: Config,
  overrides: Overrides,
  trigger: Trigger,
): Promise<(incidentStore: BatchIncidentStore, id: string) => Promise<string[]>> {
  if (trigger.revert) {
    const order = { ...trigger.revert, workflow: workflowNamed(config, trigger.workflow) };
    const publish = overrides.publish && config.mode !== 'diagnose';
    const request = await revertRequest(stores.db, config, order, { ...overrides, publish });
    return async (incidentStore) => [await fileRevert(incidentStore, config, request)];
  }
  const pipelineRun = await toPipelineInvocation(config, overrides, trigger);
  return async (incidentStore, id) => {
    if (trigger.alert) {
      const { audience } = pipelineRun;
      await enqueueNotice(
        incidentStore.tx,
        { kind: 'alert', id, audience, ...trigger.alert },
        incidentStore.now,
      );
    }
    return file(incidentStore, pipelineRun, trigger);
  };
}

/** Returns the ids of the runs that answer the trigger. */
async function file(
  incidentStore: BatchIncidentStore,
  pipelineRun: PipelineInvocation,
  trigger: Trigger,
): Promise<string[]> {
  const wantsRun = trigger.status === 'failed';
  if (pipelineRun.request.mode === 'scan')
    return wantsRun ? [await fileScan(incidentStore, pipelineRun, 'request')] : [];
  if (trigger.is_fresh) await closeEarlierRequests(incidentStore, pipelineRun.scope);
  if (incidentStore.isWatched(trigger.pipeline_id)) await fileResult(incidentStore, trigger);
  await fileSuccesses(incidentStore, pipelineRun.scope, trigger);
  const incidents = wantsRun ? await fileFailures(incidentStore, pipelineRun, trigger.failures) : [];
  return incidents.map(({ run_id }) => run_id);
}

async function closeEarlierRequests(incidentStore: IncidentStore, scope: string): Promise<void> {
  for (const incident of await incidentStore.openIn(scope)) {
    const { is_busy, failure } = incident;
    if (!is_busy && !failure.node && !failure.error) await incidentStore.close(incident, 'superseded');
  }
}

function tidied(config: Config, trigger: Trigger): Trigger {
  const name = (text: string) => clip(text.replace(/\p{Cc}/gu, ' ').trim(), 500);
  const rowValues = entryFor(config, name(trigger.pipeline_id))?.row_values;
  const tidy = (error?: string) =>
    error && tellableError(clip(redact(error.slice(0, MAX_REDACTED_LENGTH)), MAX_ERROR_LENGTH), rowValues);
  return {
    ...trigger,
    pipeline_id: name(trigger.pipeline_id),
    error: tidy(trigger.error),
    revert: trigger.revert && {
      ...trigger.revert,
      reason: trigger.revert.reason && redact(trigger.revert.reason),
    },
    failures: trigger.failures.map((failure) => ({
      ...failure,
      node: name(failure.node),
      error: tidy(failure.error),
    })),
  };
}

export async function toPipelineInvocation(
  config: Config,
  overrides: Overrides,
  trigger: Omit<Trigger, 'source' | 'status'>,
): Promise<PipelineInvocation> {
  const { pipeline_id, invocation, error, at, conclusion } = trigger;
  // Never an earlier run's list, as a chain would pass on.
  const nodes = trigger.is_complete ? trigger.failures.map(({ node }) => node) : undefined;
  const workflow = workflowNamed(config, trigger.workflow);
  const scope = scopeOf(workflow.name, pipeline_id);
  const audience = { ...workflow.notifications, owner: workflow.owner };
  try {
    const request = await workflowRequest(
      config,
      workflow.name,
      { pipeline_id, ...invocation, error, nodes },
      overrides,
    );
    // A run that may cost more than a day's budget could never start.
    const budget = config.limits.usd_per_day * (workflow.kind === 'scan' ? SCAN_SHARE : 1);
    request.max_cost_usd = Math.min(request.max_cost_usd, budget);
    return { scope, at, request, conclusion, audience: { ...audience, owner: request.pipeline.owner } };
  } catch (problem) {
    if (!(problem instanceof UsageError)) throw problem;
    // Senders disable a webhook that refuses them, so this is an incident, with a run that ends at once.
    const { name, model, max_turns, max_cost_usd, timeout_minutes } = workflow;
    const request: RunRequest = {
      workflow: name,
      instructions: '',
      model,
      max_turns,
      max_cost_usd,
      timeout_minutes,
      pipeline: { id: pipeline_id, repo: '', path: '.', variables: [] },
      failure: { error: error ?? trigger.failures[0]?.error },
      caveats: [],
      publish: false,
      mode: workflow.kind === 'scan' ? 'scan' : undefined,
    };
    return { scope, at, request, audience, refusal: problem.message };
  }
}
