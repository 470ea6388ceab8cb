import type { Config } from '../config/config.js';
import { parseInterval } from '../config/interval.js';
import { toPipelineInvocation } from '../incidents/invocation.js';
import type { Overrides } from '../incidents/requests.js';
import { findScan, saveScanRequest } from '../store/scans.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';
import { listPipelineIds } from './projects.js';
import { hashScanScope, queueScan } from './run-kind.js';

/** After anyone else's request the schedule waits a little longer, so that an external scheduler with the same interval always wins. */
const EXTERNAL_TICK_MARGIN = 1.1;

/** Queues each scan that is due. Its clock moves in the same transaction, so no tick is repeated or lost. */
export async function queueDueScans(
  stores: StoreContext,
  config: Config,
  overrides: Overrides,
): Promise<void> {
  // The chart's CronJob is the schedule there.
  if (config.kubernetes) return;
  for (const workflow of config.workflows) {
    const everyMs = parseInterval(workflow.schedule ?? '');
    if (!everyMs) continue;
    for (const pipeline_id of listPipelineIds(config, workflow)) {
      const trigger = { workflow: workflow.name, pipeline_id, failures: [], invocation: {} };
      const invocation = await toPipelineInvocation(config, overrides, trigger);
      await withLock(stores, async (tx) => {
        if (await isDue(tx, hashScanScope(invocation.request), everyMs))
          await queueScan(tx, invocation, 'schedule');
      });
    }
  }
}

/** A new project's clock starts now: starting `serve` must not start work that nobody asked for. */
async function isDue({ db, now, time }: Transaction, scope: string, everyMs: number): Promise<boolean> {
  const last = await findScan(db, scope);
  const margin = last?.asked_by === 'schedule' ? 1 : EXTERNAL_TICK_MARGIN;
  if (last) return now >= Date.parse(last.asked_at) + everyMs * margin;
  await saveScanRequest(db, { scope, asked_at: time, asked_by: 'schedule', run_id: null });
  return false;
}
