import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { type Config, getWorkflow } from '../config/config.js';
import { toCause } from '../incidents/cause.js';
import { type DispatcherApi, KeyReusedError } from '../incidents/dispatcher-api.js';
import { groupFailures, listAlertKeys } from '../incidents/grouping.js';
import { toPipelineInvocation } from '../incidents/invocation.js';
import type { Overrides } from '../incidents/requests.js';
import { closeFixedIncidents } from '../incidents/successes.js';
import type { Trigger } from '../incidents/trigger.js';
import { recordProductionResult } from '../pull-requests/production.js';
import { buildRevertRequest, queueRevert } from '../pull-requests/revert.js';
import { queueScan } from '../scans/run-kind.js';
import { hashScope } from '../store/incident.js';
import { type BatchTransaction, createBatcher } from '../store/intake-batch.js';
import { enqueueNotice } from '../store/outbox.js';
import { hashParts } from '../store/tables.js';
import type { StoreContext, Transaction } from '../store/transaction.js';
import { sanitizeTrigger } from './sanitize.js';

/** Returns a function that stores a trigger, with the runs and notices that follow from it, in one transaction. */
export function createIntake(
  stores: StoreContext,
  config: Config,
  overrides: Overrides,
): DispatcherApi['accept'] {
  const inBatch = createBatcher(stores);
  return async (sent) => {
    const trigger = sanitizeTrigger(config, sent);
    const apply = await prepare(stores, config, overrides, trigger);
    const id = sent.key ? hashParts(sent.source, sent.workflow, sent.key) : randomUUID();
    const body = JSON.stringify(trigger);
    const { pipeline_id } = trigger;
    const scope = hashScope(getWorkflow(config, trigger.workflow).name, pipeline_id);
    const incident_keys = listAlertKeys(scope, trigger.failures.map(toCause));
    return inBatch({ trigger_id: id, pipeline_id, incident_keys }, async (tx) => {
      const earlier = tx.findTrigger(id);
      if (earlier) {
        // A webhook's sender may describe one event in two ways. From our own API, that is the caller's mistake.
        if (trigger.source === 'api' && earlier.body !== body) throw new KeyReusedError();
        return { run_ids: z.array(z.string()).parse(JSON.parse(earlier.run_ids)) };
      }
      const run_ids = await apply(tx, id);
      tx.addTrigger({ id, received_at: tx.time, body, run_ids: JSON.stringify(run_ids) });
      return { run_ids };
    });
  };
}

/** Does what is slow, such as reading a checkout or GitHub, before the transaction. The rest returns the runs' ids. */
async function prepare(
  stores: StoreContext,
  config: Config,
  overrides: Overrides,
  trigger: Trigger,
): Promise<(tx: BatchTransaction, id: string) => Promise<string[]>> {
  if (trigger.revert) {
    const params = { ...trigger.revert, workflow: getWorkflow(config, trigger.workflow) };
    const publish = overrides.publish && config.mode !== 'diagnose';
    const request = await buildRevertRequest(stores.db, config, params, { ...overrides, publish });
    return async (tx) => [await queueRevert(tx, config, request)];
  }
  const invocation = await toPipelineInvocation(config, overrides, trigger);
  const { audience, request, scope } = invocation;
  const wantsRun = trigger.status === 'failed';
  return async (tx, id) => {
    if (trigger.alert) await enqueueNotice(tx, { kind: 'alert', id, audience, ...trigger.alert });
    if (request.mode === 'scan') return wantsRun ? [await queueScan(tx, invocation, 'request')] : [];
    if (trigger.is_fresh) await closeEarlierRequests(tx, scope);
    if (tx.isWatched(trigger.pipeline_id)) await recordProductionResult(tx, trigger);
    await closeFixedIncidents(tx, scope, trigger);
    const incidents = wantsRun ? await groupFailures(tx, invocation, trigger.failures) : [];
    return incidents.map(({ run_id }) => run_id);
  };
}

async function closeEarlierRequests({ incidents }: Transaction, scope: string): Promise<void> {
  for (const incident of await incidents.listRecent(scope)) {
    const { is_busy, failure } = incident;
    if (!is_busy && !failure.node && !failure.error) await incidents.close(incident, 'superseded');
  }
}
