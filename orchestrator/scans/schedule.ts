import type { Config } from '../config/config.js';
import { intervalOf } from '../config/interval.js';
import { toPipelineInvocation } from '../triggers/intake.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';
import type { Overrides } from '../dispatch/requests.js';
import { pipelineIdsFor } from './projects.js';
import { fileScan, scanScopeOf } from './requests.js';

/** After anyone else's request the schedule waits a little longer, so that a ticker with its interval always wins. */
const DEFERENCE = 1.1;

/** Queues each scan that is due. Its clock moves in the same transaction, so no tick is repeated or lost. */
export async function queueDueScans(
  stores: StoreContext,
  config: Config,
  overrides: Overrides,
): Promise<void> {
  // The chart's CronJob is the schedule there.
  if (config.kubernetes) return;
  for (const workflow of config.workflows) {
    const everyMs = intervalOf(workflow.schedule ?? '');
    if (!everyMs) continue;
    for (const pipeline_id of pipelineIdsFor(config, workflow)) {
      const pipelineRun = await toPipelineInvocation(config, overrides, {
        workflow: workflow.name,
        pipeline_id,
        failures: [],
        invocation: {},
      });
      await withIncidentStore(stores, async (incidentStore) => {
        if (await isDue(incidentStore, scanScopeOf(pipelineRun.request), everyMs))
          await fileScan(incidentStore, pipelineRun, 'schedule');
      });
    }
  }
}

/** A new project's clock starts now: starting `serve` must not start work that nobody asked for. */
async function isDue({ tx, now, time }: IncidentStore, scope: string, everyMs: number): Promise<boolean> {
  const last = await tx.selectFrom('scans').selectAll().where('scope', '=', scope).executeTakeFirst();
  if (last)
    return now >= Date.parse(last.asked_at) + everyMs * (last.asked_by === 'schedule' ? 1 : DEFERENCE);
  await tx.insertInto('scans').values({ scope, asked_at: time, asked_by: 'schedule' }).execute();
  return false;
}
