import type { PipelineInvocation } from '../incidents/grouping.js';
import { hashOf, type IncidentStore } from '../store/incident-store.js';
import type { RunRequest } from '../store/run.js';
import type { Tables } from '../store/tables.js';
import { projectOf } from './findings.js';

/** The cause of the incident that queues a scan's run. That incident tells nobody, and closes with its run. */
export const SCAN_CAUSE = 'scan';

export function scanScopeOf(request: RunRequest): string {
  return hashOf(request.workflow, projectOf(request));
}

/** Queues a scan of the project, or joins the one that is queued or running. Returns its run's id. */
export async function fileScan(
  incidentStore: IncidentStore,
  { request, audience, refusal }: PipelineInvocation,
  asked_by: Tables['scans']['asked_by'],
): Promise<string> {
  const scope = scanScopeOf(request);
  const asked = { asked_at: incidentStore.time, asked_by };
  await incidentStore.tx
    .insertInto('scans')
    .values({ scope, ...asked })
    .onConflict((conflict) => conflict.column('scope').doUpdateSet(asked))
    .execute();
  const [open] = await incidentStore.openIn(scope);
  if (open) return open.run_id;

  const { target, vars } = request.failure;
  const incident = await incidentStore.insert(scope, SCAN_CAUSE, async (incident_id) => {
    const run_id = await incidentStore.runs.create(
      { ...request, failure: { target, vars } },
      { incident_id },
    );
    if (refusal) await incidentStore.runs.stop(run_id, { reason: 'usage', message: refusal });
    const nothing = { failure: {}, alerts: 0, causes: [], guesses: [], covers: [], commits: [] };
    return { ...nothing, pipeline_id: request.pipeline.id, run_id, audience, is_busy: true, is_scan: true };
  });
  await incidentStore.save(incident);
  return incident.run_id;
}
