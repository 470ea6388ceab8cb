import type { Outcome } from '../../lib/contracts/run-report.js';
import { count } from '../../lib/util/text.js';
import { queueRun } from '../dispatch/queue.js';
import type { Load, RunKind } from '../dispatch/run-kind.js';
import { type PipelineInvocation, SCAN_SHARE } from '../incidents/invocation.js';
import { enqueueNotice } from '../store/outbox.js';
import { addRejectedPatches, followPullRequest } from '../store/pull-requests.js';
import type { Destination, EndedRun, RunRequest } from '../store/run.js';
import { findScan, saveScanProblem, saveScanRequest } from '../store/scans.js';
import { hashParts, type Tables } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';
import { addKnownFindings, hashProject, hasProposed, saveFindings } from './findings.js';

const CONCLUSIONS: Outcome[] = ['pull_request', 'advice', 'nothing_to_do'];
const MAX_LISTED = 5;

export const SCAN_KIND: RunKind = {
  priority: -1,
  isBackground: true,
  // Most scans never call the model, so one says nothing about a deployment fault.
  obeysBreaker: false,
  reasonToWait,
  prepare: async ({ db, limits }, { request }) =>
    addKnownFindings(db, limits, await addRejectedPatches(db, request)),
  async onEnd(tx, run, destination) {
    await saveFindings(tx.db, run);
    await followPullRequest(tx, run, destination);
    if (run.report.stopped?.reason !== 'cancel') await queueDigest(tx, run, destination);
  },
};

export function hashScanScope(request: RunRequest): string {
  return hashParts(request.workflow, hashProject(request));
}

/** Queues a scan of the project, or joins the one that is queued or running. Returns its run's id. */
export async function queueScan(
  tx: Transaction,
  invocation: PipelineInvocation,
  asked_by: Tables['scans']['asked_by'],
): Promise<string> {
  const { request, audience } = invocation;
  const scope = hashScanScope(request);
  const latest = await tx.runs.find((await findScan(tx.db, scope))?.run_id ?? '');
  const scan = { ...request, failure: { target: request.failure.target, vars: request.failure.vars } };
  const run_id = latest?.is_pending
    ? latest.id
    : await queueRun(tx, scan, { audience }, { configError: invocation.configError });
  await saveScanRequest(tx.db, { scope, asked_at: tx.time, asked_by, run_id });
  return run_id;
}

function reasonToWait({ limits, active, openPullRequests, committedUsd }: Load): string | undefined {
  if (committedUsd > limits.usd_per_day * SCAN_SHARE)
    return "The rest of the day's budget is kept for repairs.";
  const slots = Math.max(1, Math.floor(limits.concurrent_runs * SCAN_SHARE));
  if (active >= slots) return `The limit of ${count(slots, 'scan')} at once is reached.`;
  // At the limit a scan runs, and opens nothing. Below it, it waits to see whether the active scans reach it.
  const remaining = limits.open_scan_pull_requests - openPullRequests;
  return remaining > 0 && active >= remaining
    ? 'Another scan may open the last pull request that the limit allows.'
    : undefined;
}

/** Only for something new. A failure is new after a scan that worked, or when it is of another kind. */
async function queueDigest(tx: Transaction, run: EndedRun, destination: Destination): Promise<void> {
  const { report, request } = run;
  const scope = hashScanScope(request);
  const problem = CONCLUSIONS.includes(report.outcome) ? null : (report.stopped?.reason ?? report.outcome);
  const isNewProblem = problem !== null && problem !== (await findScan(tx.db, scope))?.told_problem;
  await saveScanProblem(tx.db, scope, problem);
  const fresh = report.scan?.findings.filter(({ is_new }) => is_new) ?? [];
  if (report.outcome === 'nothing_to_do' || !(isNewProblem || hasProposed(run) || fresh.length > 0)) return;
  await enqueueNotice(tx, {
    kind: 'scan',
    id: `scan ${run.id}`,
    audience: await tx.incidents.loadAudience(destination),
    pipeline_id: request.pipeline.id,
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
  });
}
