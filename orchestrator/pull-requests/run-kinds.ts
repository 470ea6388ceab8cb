import type { IncidentStore } from '../store/incident-store.js';
import type { EndedRun, RunRequest } from '../store/run.js';
import { adopt } from './tracking.js';
import { settleFollowUp } from './follow-ups.js';
import { settleVerification } from './production.js';
import { getPull, pollSoon, savePull } from '../store/pull-requests.js';
import { tell } from './updates.js';

/** It is about an earlier run's pull request. It borrows that run's incident, and is not that incident's own. */
export function isAftercare(mode: RunRequest['mode']): boolean {
  return mode === 'follow_up' || mode === 'verify' || mode === 'revert';
}

export async function settleAftercare(
  incidentStore: IncidentStore,
  run: EndedRun,
  incidentId: string,
): Promise<void> {
  const { mode, earlier } = run.request;
  await incidentStore.tx.updateTable('runs').set({ settled: 1 }).where('id', '=', run.id).execute();
  if (mode === 'revert') return settleRevert(incidentStore, run, incidentId);
  const pull = await getPull(incidentStore.tx, earlier?.run_id ?? '');
  pull.busy_run_id = undefined;
  await (mode === 'verify' ? settleVerification : settleFollowUp)(incidentStore, pull, run);
  await savePull(incidentStore.tx, pull);
  await pollSoon(incidentStore.tx, incidentStore.now).where('run_id', '=', pull.run_id).execute();
}

async function settleRevert(incidentStore: IncidentStore, run: EndedRun, incidentId: string): Promise<void> {
  const { outcome, title, root_cause, next_step, command, pull_request_url, stopped } = run.report;
  await adopt(incidentStore, run);
  if (pull_request_url) return;
  const news =
    outcome === 'pull_request'
      ? { text: 'A revert is proven, and was not published.', command: `midwatch runs show ${run.id}` }
      : {
          text: `No revert was opened. ${stopped?.message ?? root_cause} ${next_step ?? ''}`.trim(),
          command,
        };
  await tell(incidentStore, incidentId, { id: run.id, title, ...news });
}
