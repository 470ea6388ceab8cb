// Alerts can word one failure in many ways. What a run has measured decides which incidents are one.
import { mergeExposures } from '../../lib/contracts/exposures.js';
import { type Diagnosis, type SameAs, toSameCauseReport } from '../../lib/contracts/run-report.js';
import { clip } from '../../lib/util/text.js';
import { addUpdate, type Cause, type Incident } from '../store/incident.js';
import { causeKey, nodeKey } from '../store/incident-keys.js';
import { claimPatch } from '../store/patch-claims.js';
import { type EndedRun, latestFindings, type Run } from '../store/run.js';
import { hashParts } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';
import { addCauses, isSameCause, nodeName, toCause } from './cause.js';
import { allowRetryOnAlert, retryOnAlert } from './retries.js';
import { trackFailingNode } from './successes.js';

const MAX_ORIGINS = 20;

/** The reproduced failure, then its measured origin. Pipelines that build the same project share these keys. */
function hashOrigins({ request }: Run, { symptom, extent, origin }: Diagnosis): string[] {
  if (!symptom || !extent) return [];
  const { repo, branch, path, warehouse, profiles_dir, target } = request.pipeline;
  const project = [request.workflow, repo, branch, path, warehouse, profiles_dir];
  const { node, error } = toCause(symptom);
  const origins = [[node, error], ...(origin ? [origin] : [])];
  return origins.map((each) => hashParts(project, request.failure.target ?? target, each));
}

export function rememberOrigins(incident: Incident, run: Run): void {
  const diagnosis = latestFindings(run);
  if (diagnosis) addOrigins(incident, hashOrigins(run, diagnosis));
}

function addOrigins(incident: Incident, added: string[]): void {
  incident.origins = [...new Set([...(incident.origins ?? []), ...added])].slice(-MAX_ORIGINS);
}

/** Ends a run at its checkpoint if another has its cause or its patch, before it spends or publishes anything more. */
export async function endIfRepeated(tx: Transaction, run: Run, patchId: string | undefined): Promise<void> {
  const { checkpoint } = run;
  if (!checkpoint) return;
  const other = patchId ? await claimPatch(tx.db, run, patchId) : await findSameOrigin(tx, run, checkpoint);
  if (other) await tx.runs.conclude(run.id, toSameCauseReport(checkpoint, pointTo(other)));
}

function pointTo(run: Run): SameAs {
  const report = run.state === 'ended' ? run.report : undefined;
  return { run_id: run.id, pull_request_url: report?.pull_request_url, branch: report?.branch };
}

async function findSameOrigin(tx: Transaction, run: Run, diagnosis: Diagnosis): Promise<Run | undefined> {
  // A later step of a chain was asked for, and a restarted run may have published already.
  if (run.request.earlier || run.has_claimed_patch) return undefined;
  const origins = hashOrigins(run, diagnosis);
  for (const incident of await tx.incidents.listByKeys(origins)) {
    if (incident.id === run.destination?.incident_id) continue;
    const other = await tx.runs.get(incident.run_id);
    const report = other.state === 'ended' ? other.report : undefined;
    if (report?.same_as || (report?.outcome === 'failed' && !incident.retry_at)) continue;
    // With one origin and two failures, the other run's patch may not reach this one.
    const isAnswered =
      incident.origins?.includes(origins[0] ?? '') ||
      latestFindings(other)?.extent?.covers.includes(diagnosis.symptom?.node ?? '') ||
      (report?.outcome === 'escalate' && !report.patch);
    if (isAnswered) return other;
  }
  return undefined;
}

/**
 * Follows a run that ended because another has its cause. Within one pipeline, its incident becomes part of the
 * other's. Otherwise it stays open, since only its own pipeline's success shows that it is fixed.
 */
export async function joinSameCause(tx: Transaction, incident: Incident, run: EndedRun): Promise<void> {
  const { same_as, root_cause } = run.report;
  if (!same_as || incident.closed) return;
  const otherId = (await tx.runs.find(same_as.run_id))?.destination?.incident_id;
  const other = otherId && otherId !== incident.id ? await tx.incidents.get(otherId) : undefined;
  if (other && !other.closed) {
    const { pipeline_id, failure, audience } = incident;
    const subject = [pipeline_id, failure.node].filter(Boolean).join(' / ');
    const error = failure.error ? ` (${clip(failure.error, 300)})` : '';
    const text = `Another alert came, for ${subject}${error}. Its run found this same cause: ${clip(root_cause, 500)}`;
    addUpdate(other, { id: `same-cause-${run.id}`, text });
    await retryOnAlert(tx, other);
    if (other.scope === incident.scope) return mergeInto(tx, other, incident);
    await tx.incidents.save(other);
    incident.is_repeat = hashParts(audience) === hashParts(other.audience);
    // Its first alert after the other has closed gets a run.
    incident.alert_retries_at = tx.time;
  } else {
    allowRetryOnAlert(tx, incident);
  }
}

/** Merges the incidents that this run's findings explain, and that no run has answered. */
export async function mergeCovered(tx: Transaction, incident: Incident, run: EndedRun): Promise<void> {
  const { symptom, extent, outcome, same_as } = run.report;
  if (!symptom || !extent || incident.closed || same_as) return;
  const found = toCause(symptom);
  const covered = extent.covers.map(nodeName);
  const { scope } = incident;
  const keys = [causeKey(scope, found), ...covered.map((node) => nodeKey(scope, node))];
  for (const other of await tx.incidents.listByKeys(keys)) {
    const isCovered = other.causes.some(
      (cause) => isSameCause(cause, found) || (cause.node !== found.node && covered.includes(cause.node)),
    );
    if (other.id === incident.id || !isCovered) continue;
    const own = await tx.runs.get(other.run_id);
    const hasFailed = own.state === 'ended' && own.report.outcome === 'failed' && outcome !== 'failed';
    if (own.state !== 'queued' && !hasFailed) continue;
    const { title, root_cause } = run.report;
    if (!hasFailed)
      await tx.runs.conclude(
        own.id,
        toSameCauseReport({ title, root_cause, evidence: [], tried: [] }, pointTo(run)),
      );
    incident.causes = addCauses(incident.causes, other.causes);
    // Its run would have checked its guesses.
    incident.doubted_at ??= other.doubted_at;
    await mergeInto(tx, incident, other);
  }
}

/** Later alerts for `merged` go to `kept`. */
async function mergeInto(tx: Transaction, kept: Incident, merged: Incident): Promise<void> {
  const isNew = (cause: Cause) => !kept.causes.some((known) => isSameCause(known, cause));
  kept.guesses = addCauses(kept.guesses, [...merged.causes, ...merged.guesses].filter(isNew));
  addOrigins(kept, merged.origins ?? []);
  for (const cause of [...merged.causes, ...merged.guesses]) trackFailingNode(kept, cause);
  if (merged.exposures) kept.exposures = mergeExposures([...(kept.exposures ?? []), ...merged.exposures]);
  kept.alerts += merged.alerts;
  if (merged.last_alert_at > kept.last_alert_at) kept.last_alert_at = merged.last_alert_at;
  if ((merged.failed_at ?? '') > (kept.failed_at ?? '')) kept.failed_at = merged.failed_at;
  merged.merged_into = kept.id;
  await tx.incidents.close(merged, 'merged');
  await tx.incidents.save(kept);
}
