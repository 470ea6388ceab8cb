// A run that could not finish says nothing about the pipeline, so its incident gets another.
import type { Stop } from '../../lib/contracts/run-report.js';
import { count } from '../../lib/util/text.js';
import { MINUTE_MS } from '../../lib/util/time.js';
import { queueRun } from '../dispatch/queue.js';
import { backoff } from '../store/backoff.js';
import { addUpdate, type Incident } from '../store/incident.js';
import { findPullRequest } from '../store/pull-requests.js';
import { countUsedTurns, type EndedRun, type RunRequest } from '../store/run.js';
import { iso } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';

/** The waits double from a minute, so these last about four hours. */
const RETRIES_AFTER_OUTAGE = 8;
/** A crash may be a kill for lack of memory, or a bug that would repeat. */
const RETRIES_AFTER_FAULT = 2;
/** A cancellation and a time limit are people's decisions, and the breaker handles a deployment fault. */
const RETRIED: Stop['reason'][] = ['outage', 'fault', 'usage'];

export function mayRetry({ report: { stopped }, request }: EndedRun): boolean {
  // A workflow that names a step for `failed` has its own plan.
  return stopped !== undefined && RETRIED.includes(stopped.reason) && !request.next?.failed;
}

/** Decides when the incident's next run is due, if it needs one, and says so in its thread. */
export function planRetry(tx: Transaction, incident: Incident, run: EndedRun): void {
  if (incident.closed || incident.is_refused) return;
  // If it fails again, it may not be for a passing reason. The dispatcher counts its own conclusions elsewhere.
  if (run.report.outcome === 'retry' && !incident.transient_failures && incident.run_id === run.id)
    allowRetryOnAlert(tx, incident);
  if (!mayRetry(run)) return void (incident.retries = undefined);
  if (!subtractSpent(run)) {
    const text =
      "midwatch will not try again: this incident's runs have used up its max_turns or max_cost_usd. An alert from a new commit gets a new run.";
    return addUpdate(incident, { id: 'no-budget', text, is_urgent: Boolean(incident.retries) });
  }
  const retries = (incident.retries ??= 0);
  const { recheck_minutes } = tx.limits;
  allowRetryOnAlert(tx, incident);
  const onAlert = `when an alert comes ${count(recheck_minutes, 'minute')} or more after the last try`;
  const limit = countTimedRetries(run.report.stopped);
  if (retries < limit) {
    incident.retry_at = iso(tx.now + backoff(MINUTE_MS, retries, Infinity));
    const text = `midwatch will try again in a minute, up to ${limit} times with doubling waits, and at once ${onAlert}.`;
    if (retries === 0) addUpdate(incident, { id: `retry-${run.id}`, text });
    return;
  }
  const tried = retries > 0 ? `midwatch could not finish in ${retries + 1} tries. It` : 'midwatch';
  const text = `${tried} will try again ${onAlert}.`;
  addUpdate(incident, { id: `retry-on-alert-${limit}`, text, is_urgent: retries > 0 });
}

export function allowRetryOnAlert({ now, limits }: Transaction, incident: Incident): void {
  incident.alert_retries_at = iso(now + limits.recheck_minutes * MINUTE_MS);
}

function countTimedRetries(stop: Stop | undefined): number {
  if (stop?.reason === 'outage' || stop?.is_temporary) return RETRIES_AFTER_OUTAGE;
  return stop?.reason === 'fault' ? RETRIES_AFTER_FAULT : 0;
}

/** The limits that are left for the next try, if any. All of an incident's tries share one run's turns and money. */
function subtractSpent(run: EndedRun) {
  const { request, spent } = run;
  const max_turns = request.max_turns - countUsedTurns(run);
  const max_cost_usd = request.max_cost_usd - spent.cost_usd;
  return max_turns > 0 && max_cost_usd > 0 ? { max_turns, max_cost_usd } : undefined;
}

/** `current` is a new alert's request, whose settings may have been corrected since. The caller saves the incident. */
export async function queueRetry(tx: Transaction, incident: Incident, current?: RunRequest): Promise<void> {
  Object.assign(incident, { retry_at: undefined, alert_retries_at: undefined });
  const last = await tx.runs.get(incident.run_id);
  const left = last.state === 'ended' && subtractSpent(last);
  if (!left) return;
  const { pipeline, github, publish } = current?.workflow === last.request.workflow ? current : last.request;
  const request = { ...last.request, pipeline, github, publish, ...left };
  incident.run_id = await queueRun(tx, request, { incident_id: incident.id });
  const { outcome, same_as } = last.report;
  incident.retries = outcome === 'failed' ? (incident.retries ?? 0) + 1 : undefined;
  Object.assign(incident, {
    is_busy: true,
    is_repeat: undefined,
    last_outcome: same_as ? undefined : outcome,
  });
}

/** An alert shows that the failure is still there. The caller saves the incident. */
export async function retryOnAlert(tx: Transaction, incident: Incident, current?: RunRequest): Promise<void> {
  const { alert_retries_at, is_busy, run_id } = incident;
  if (!alert_retries_at || alert_retries_at > tx.time || is_busy) return;
  const last = await tx.runs.get(run_id);
  const other = last.state === 'ended' ? last.report.same_as?.run_id : undefined;
  if (!other || !(await isStillOpen(tx, other))) await queueRetry(tx, incident, current);
}

/** Whether the run's incident or pull request is still open. */
async function isStillOpen(tx: Transaction, runId: string): Promise<boolean> {
  const incidentId = (await tx.runs.find(runId))?.destination?.incident_id;
  if (incidentId && !(await tx.incidents.get(incidentId)).closed) return true;
  return (await findPullRequest(tx.db, runId))?.state === 'open';
}
