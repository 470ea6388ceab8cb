import { count } from '../../lib/util/text.js';
import { MINUTE_MS } from '../../lib/util/time.js';
import { queueRun } from '../dispatch/queue.js';
import type { RunKind, RunKinds } from '../dispatch/run-kind.js';
import type { Incident } from '../store/incident.js';
import { nodeKey } from '../store/incident-keys.js';
import { listDueRechecks } from '../store/incident-store.js';
import { addRejectedPatches, followPullRequest, upsertPullRequest } from '../store/pull-requests.js';
import type { EndedRun, Run } from '../store/run.js';
import { iso } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';
import { addCauses, appendCapped, isSameCause, nodeName, toCause } from './cause.js';
import { joinOrOpen } from './grouping.js';
import { mayRetry, planRetry, queueRetry } from './retries.js';
import { endIfRepeated, joinSameCause, mergeCovered, rememberOrigins } from './same-cause.js';
import { trackFailingNode } from './successes.js';

const DIAGNOSE_KIND: RunKind = {
  prepare: async (tx, run) => ({
    ...(await addRejectedPatches(tx.db, run.request)),
    known_failures: await listKnownFailures(tx, run),
  }),
  // Saving the incident updates its notice, which says why the run waits.
  onQueueChange: async (tx, run) => tx.incidents.save(await loadIncident(tx, run)),
  onCheckpoint: recordCheckpoint,
  async onEnd(tx, run, destination) {
    if (run.report.outcome === 'pull_request')
      await upsertPullRequest(tx.db, run.id, { counts_against: 'repair' });
    await followPullRequest(tx, run, destination);
    await updateIncident(tx, run);
  },
};

export const INCIDENT_KINDS = {
  diagnose: DIAGNOSE_KIND,
  repair: {
    ...DIAGNOSE_KIND,
    reasonToWait: ({ limits, active, openPullRequests }) =>
      openPullRequests + active >= limits.open_pull_requests
        ? `It could exceed the limit of ${count(limits.open_pull_requests, 'open pull request')}.`
        : undefined,
  },
  recheck: {
    obeysBreaker: true,
    onEnd: updateIncident,
    timer: {
      hasDue: async ({ db, now }) => (await listDueRechecks(db, now())).length > 0,
      queueDue: queueDueRuns,
    },
  },
} satisfies Partial<RunKinds>;

function loadIncident(tx: Transaction, { destination }: Run): Promise<Incident> {
  return tx.incidents.get(destination?.incident_id ?? '');
}

async function listKnownFailures(tx: Transaction, run: Run): Promise<string[] | undefined> {
  const { id, scope } = await loadIncident(tx, run);
  const known = (await tx.incidents.listRecent(scope)).flatMap((other) =>
    other.id === id ? [] : (other.faults ?? []),
  );
  return known.length > 0 ? known : undefined;
}

/** An answer from another run's incident is recorded with the ending, so that no message goes out in between. */
async function recordCheckpoint(tx: Transaction, running: Run, patchId: string | undefined): Promise<void> {
  await endIfRepeated(tx, running, patchId);
  const run = await tx.runs.get(running.id);
  const incident = await loadIncident(tx, run);
  rememberOrigins(incident, run);
  if (run.state === 'ended') await joinSameCause(tx, incident, run);
  await tx.incidents.save(incident);
}

async function updateIncident(tx: Transaction, run: EndedRun): Promise<void> {
  const isRecheck = run.request.mode === 'recheck';
  const incident = await loadIncident(tx, run);
  const wasDoubted = incident.doubted_at !== undefined;
  if (coversEveryAlert(run, incident)) incident.doubted_at = undefined;
  // A chain may have queued its next run already.
  incident.is_busy = !isRecheck && incident.run_id !== run.id;
  if (!isRecheck) {
    recordFindings(incident, run);
    await mergeCovered(tx, incident, run);
    await joinSameCause(tx, incident, run);
    planRetry(tx, incident, run);
  } else if (mayRetry(run)) {
    // It is due again, and `recheck_minutes` may be 0.
    incident.rechecked_at = iso(tx.now + MINUTE_MS);
  }
  await tx.incidents.save(incident);
  const kept = incident.merged_into ? await tx.incidents.get(incident.merged_into) : incident;
  if (kept !== incident && incident.doubted_at) await tx.incidents.save({ ...kept, doubted_at: tx.time });
  const hasUncheckedAlerts = wasDoubted && (!kept.closed || kept.closed === 'success');
  if (hasUncheckedAlerts || (kept !== incident && !kept.closed)) await openHiddenCauses(tx, incident, run);
}

/** A run covers the alerts that came before it started. One that built only the first alert's nodes covers no other. */
function coversEveryAlert(run: EndedRun, { doubted_at = '', alerts, closed }: Incident): boolean {
  // A closed incident's run was dropped by the success. If it failed instead, it is not tried again for ever.
  const isUnfinished = closed ? run.report.stopped?.reason === 'cancel' : mayRetry(run);
  if (isUnfinished && !run.report.extent) return false;
  const isPartial = run.request.failure.nodes ?? run.report.is_partial_build;
  return isPartial ? alerts <= 1 : doubted_at <= (run.started_at ?? run.ended_at);
}

function recordFindings(incident: Incident, run: EndedRun): void {
  const { symptom, extent } = run.report;
  if (!symptom || !extent) return;
  rememberOrigins(incident, run);
  incident.causes = addCauses(incident.causes, [toCause(symptom)]);
  incident.covers = [...extent.covers, ...extent.stale.map(({ name }) => name)].map(nodeName);
  incident.commits = appendCapped(incident.commits, extent.commit);
  incident.faults = extent.covers.map(nodeName);
  incident.failing = [nodeName(symptom.node)];
  for (const cause of [...incident.causes, ...incident.guesses]) trackFailingNode(incident, cause);
}

/** Gives a run of its own to each failure that the sandbox showed and no open incident explains. */
async function openHiddenCauses(tx: Transaction, incident: Incident, run: EndedRun): Promise<void> {
  const { symptom, extent } = run.report;
  if (!symptom || !extent) return;
  const first = await tx.runs.get(incident.run_id);
  const commit = run.request.mode === 'recheck' ? extent.commit : undefined;
  const failure = { ...first.request.failure, commit, nodes: undefined };
  const { scope, audience } = incident;
  const invocation = { scope, audience, request: { ...first.request, failure } };
  for (const failed of run.report.same_as ? extent.others : [symptom, ...extent.others]) {
    const cause = toCause(failed);
    // The run may have copied production before that passed.
    if (incident.closed === 'success' && incident.causes.some((own) => isSameCause(own, cause))) continue;
    const open = await tx.incidents.listByKeys([nodeKey(scope, cause.node)]);
    const found = open.find(({ causes }) => causes.some((other) => isSameCause(other, cause)));
    const owner = await joinOrOpen(tx, invocation, found, failed);
    if (owner !== found) {
      // Later alerts for this node belong to the new incident.
      for (const other of open.filter(({ closed }) => !closed)) {
        const guesses = other.guesses.filter(({ node }) => node === cause.node);
        if (guesses.length === 0) continue;
        owner.guesses.push(...guesses);
        const rest = other.guesses.filter((guess) => !guesses.includes(guess));
        await tx.incidents.save({ ...other, guesses: rest });
      }
      owner.alerts = 1;
    }
    await tx.incidents.save(owner);
  }
}

async function queueDueRuns(tx: Transaction): Promise<void> {
  for (const incident of await listDueRechecks(tx.db, tx.now)) {
    await (incident.retry_at ? queueRetry(tx, incident) : queueRecheck(tx, incident));
    await tx.incidents.save(incident);
  }
}

/** One run with no model checks all the alerts that joined an incident on a guess. */
async function queueRecheck(tx: Transaction, incident: Incident): Promise<void> {
  const first = await tx.runs.get(incident.run_id);
  const report = first.state === 'ended' ? first.report : undefined;
  const failure = { ...first.request.failure, node: report?.symptom?.node, nodes: undefined };
  const request = { ...first.request, failure, publish: false, instructions: '', next: undefined };
  await queueRun(tx, { ...request, mode: 'recheck' }, { incident_id: incident.id }, { usesModel: false });
  Object.assign(incident, { is_busy: true, rechecked_at: tx.time });
}
