import type { Outcome } from '../../lib/contracts/run-report.js';
import type { Incident, IncidentStore } from '../store/incident-store.js';
import type { EndedRun } from '../store/run.js';
import { enqueueNotice } from '../store/outbox.js';
import { hasProposed, rememberScan } from './findings.js';

const CONCLUSIONS: Outcome[] = ['pull_request', 'advice', 'nothing_to_do'];
const MAX_LISTED = 5;

/** Remembers what a scan found, and queues its digest if it has news. */
export async function settleScan(
  incidentStore: IncidentStore,
  run: EndedRun,
  incident: Incident,
): Promise<void> {
  const { report } = run;
  await incidentStore.tx.updateTable('runs').set({ settled: 1 }).where('id', '=', run.id).execute();
  await incidentStore.save({ ...incident, is_busy: false, closed: 'superseded' });
  await rememberScan(incidentStore.tx, run);
  if (report.stopped?.reason === 'cancel') return;

  const problem = CONCLUSIONS.includes(report.outcome) ? null : (report.stopped?.reason ?? report.outcome);
  const isNewProblem = await noteProblem(incidentStore, incident.scope, problem);
  const fresh = report.scan?.findings.filter(({ is_new }) => is_new) ?? [];
  if (report.outcome === 'nothing_to_do' || !(isNewProblem || hasProposed(run) || fresh.length > 0)) return;
  await enqueueNotice(
    incidentStore.tx,
    {
      kind: 'scan',
      id: incident.id,
      audience: incident.audience,
      pipeline_id: incident.pipeline_id,
      run_id: run.id,
      findings: fresh.slice(0, MAX_LISTED),
      new_count: fresh.length,
      unparsed_count: report.scan?.unparsed.length ?? 0,
      proposal: hasProposed(run)
        ? { title: report.title, url: report.pull_request_url, branch: report.branch }
        : undefined,
      problem: problem
        ? { text: report.stopped?.message ?? report.root_cause, next_step: report.next_step }
        : undefined,
    },
    incidentStore.now,
  );
}

/** A problem is news again only after a scan that worked, or when it is of another kind. */
async function noteProblem({ tx }: IncidentStore, scope: string, problem: string | null): Promise<boolean> {
  const last = await tx
    .selectFrom('scans')
    .select('told_problem')
    .where('scope', '=', scope)
    .executeTakeFirst();
  await tx.updateTable('scans').set({ told_problem: problem }).where('scope', '=', scope).execute();
  return problem !== null && problem !== last?.told_problem;
}
