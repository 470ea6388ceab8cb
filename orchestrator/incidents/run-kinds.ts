import type { Report } from '../../lib/contracts/run-report.js';
import { count } from '../../lib/util/text.js';
import { queueRun } from '../dispatch/queue.js';
import type { RunKind, RunKinds } from '../dispatch/run-kind.js';
import { listUnannouncedExtents } from '../store/checkpoints.js';
import type { Incident } from '../store/incident.js';
import { listDueRechecks } from '../store/incident-store.js';
import { addRejectedPatches, followPullRequest, upsertPullRequest } from '../store/pull-requests.js';
import type { EndedRun, Run } from '../store/run.js';
import type { Transaction } from '../store/transaction.js';
import { isSameCause, nodeName, toCause } from './cause.js';
import { appendCapped, joinOrOpen } from './grouping.js';

const DIAGNOSE_KIND: RunKind = {
  prepare: ({ db }, request) => addRejectedPatches(db, request),
  // Saving the incident updates its notice, which says why the run waits.
  onQueueChange: async (tx, run) => tx.incidents.save(await loadIncident(tx, run)),
  async onEnd(tx, run, destination) {
    if (run.report.outcome === 'pull_request')
      await upsertPullRequest(tx.db, run.id, { counts_against: 'repair' });
    await followPullRequest(tx, run, destination);
    await updateIncident(tx, run);
  },
};

export const INCIDENT_KINDS = {
  diagnose: {
    ...DIAGNOSE_KIND,
    // It serves `repair` too.
    timer: {
      hasDue: async ({ db }) => (await listUnannouncedExtents(db)).length > 0,
      queueDue: announceExtents,
    },
  },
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
      queueDue: queueRechecks,
    },
  },
} satisfies Partial<RunKinds>;

function loadIncident(tx: Transaction, { destination }: Run): Promise<Incident> {
  return tx.incidents.get(destination?.incident_id ?? '');
}

/** Saving an incident updates its notice, which then names the dashboards from its run's checkpoint. */
async function announceExtents(tx: Transaction): Promise<void> {
  for (const incident of await listUnannouncedExtents(tx.db))
    await tx.incidents.save({ ...incident, extent_run_id: incident.run_id });
}

async function updateIncident(tx: Transaction, run: EndedRun): Promise<void> {
  const { report, request } = run;
  const incident = await loadIncident(tx, run);
  const wasDoubted = incident.doubted_at !== undefined;
  if (coversEveryAlert(run, incident)) incident.doubted_at = undefined;
  incident.is_busy = false;
  if (request.mode !== 'recheck') await applyFindings(tx, incident, report);
  await tx.incidents.save(incident);
  if (wasDoubted && !incident.closed) await openHiddenCauses(tx, incident, run);
}

/** A run covers the alerts that came before it started. One that built only the first alert's nodes covers no other. */
function coversEveryAlert(run: EndedRun, { doubted_at = '', alerts }: Incident): boolean {
  return run.request.failure.nodes ? alerts <= 1 : doubted_at <= (run.started_at ?? run.ended_at);
}

async function applyFindings(tx: Transaction, incident: Incident, report: Report): Promise<void> {
  const { symptom, extent } = report;
  if (!symptom || !extent) return;
  const found = toCause(symptom);
  incident.causes = appendCapped(incident.causes, found);
  incident.covers = [...extent.covers, ...extent.stale.map(({ name }) => name)].map(nodeName);
  incident.commits = appendCapped(incident.commits, extent.commit);
  if (incident.closed) return;

  const covered = extent.covers.map(nodeName);
  for (const other of await tx.incidents.listOpen(incident.scope)) {
    const isCovered = other.causes.some(
      (cause) => isSameCause(cause, found) || (cause.node !== found.node && covered.includes(cause.node)),
    );
    if (other.id === incident.id || !isCovered || (await tx.runs.get(other.run_id)).state !== 'queued')
      continue;
    incident.causes = appendCapped(incident.causes, ...other.causes);
    incident.alerts += other.alerts;
    // Its run would have checked its guesses.
    incident.doubted_at ??= other.doubted_at;
    await tx.incidents.close(other, 'merged');
  }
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
  for (const failed of [symptom, ...extent.others]) {
    const cause = toCause(failed);
    const open = await tx.incidents.listOpen(incident.scope);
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

/** One run with no model checks all the alerts that joined an incident on a guess. */
async function queueRechecks(tx: Transaction): Promise<void> {
  for (const incident of await listDueRechecks(tx.db, tx.now)) {
    const first = await tx.runs.get(incident.run_id);
    const report = first.state === 'ended' ? first.report : undefined;
    const failure = { ...first.request.failure, node: report?.symptom?.node, nodes: undefined };
    const request = { ...first.request, failure, publish: false, instructions: '', next: undefined };
    await queueRun(tx, { ...request, mode: 'recheck' }, { incident_id: incident.id }, { usesModel: false });
    await tx.incidents.save({ ...incident, is_busy: true, rechecked_at: tx.time });
  }
}
