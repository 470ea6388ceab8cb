import type { Report } from '../../lib/contracts/run-report.js';
import type { EndedRun } from '../store/run.js';
import { causeOf, isSameCause, nodeName } from './cause.js';
import { joinOrOpen, remember } from './grouping.js';
import type { Incident, IncidentStore } from '../store/incident-store.js';

/** Tells an incident what its run found. */
export async function settle(incidentStore: IncidentStore, run: EndedRun, incidentId: string): Promise<void> {
  const { report, request } = run;
  const pull_request = report.outcome === 'pull_request' ? 'open' : null;
  await incidentStore.tx
    .updateTable('runs')
    .set({ settled: 1, pull_request })
    .where('id', '=', run.id)
    .execute();
  const incident = await incidentStore.get(incidentId);
  const wasDoubted = incident.doubted_at !== undefined;
  if (hasSeenEveryAlert(run, incident)) incident.doubted_at = undefined;
  incident.is_busy = false;
  if (request.mode !== 'recheck') await adoptFindings(incidentStore, incident, report);
  await incidentStore.save(incident);
  if (wasDoubted && !incident.closed) await openHiddenCauses(incidentStore, incident, run);
}

/** A run sees what is behind the alerts before it. One that builds only around the first alert's failures sees no other. */
function hasSeenEveryAlert(
  { request, started_at, ended_at }: EndedRun,
  { doubted_at = '', alerts }: Incident,
): boolean {
  return request.failure.nodes ? alerts <= 1 : doubted_at <= (started_at ?? ended_at);
}

async function adoptFindings(
  incidentStore: IncidentStore,
  incident: Incident,
  { symptom, extent }: Report,
): Promise<void> {
  if (!symptom || !extent) return;
  const found = causeOf(symptom);
  incident.causes = remember(incident.causes, found);
  incident.covers = [...extent.covers, ...extent.stale.map(({ name }) => name)].map(nodeName);
  incident.commits = remember(incident.commits, extent.commit);
  if (incident.closed) return;

  const covered = extent.covers.map(nodeName);
  for (const other of await incidentStore.openIn(incident.scope)) {
    const isCovered = other.causes.some(
      (cause) => isSameCause(cause, found) || (cause.node !== found.node && covered.includes(cause.node)),
    );
    if (
      other.id === incident.id ||
      !isCovered ||
      (await incidentStore.runs.get(other.run_id)).state !== 'queued'
    )
      continue;
    incident.causes = remember(incident.causes, ...other.causes);
    incident.alerts += other.alerts;
    // Its run would have looked behind its guesses.
    incident.doubted_at ??= other.doubted_at;
    await incidentStore.close(other, 'merged');
  }
}

/** Gives a run of its own to each failure that the sandbox showed and no open incident explains. */
async function openHiddenCauses(
  incidentStore: IncidentStore,
  incident: Incident,
  { report, request }: EndedRun,
): Promise<void> {
  const { symptom, extent } = report;
  if (!symptom || !extent) return;
  const first = await incidentStore.runs.get(incident.run_id);
  const commit = request.mode === 'recheck' ? extent.commit : undefined;
  const failure = { ...first.request.failure, commit, nodes: undefined };
  const pipelineRun = {
    scope: incident.scope,
    audience: incident.audience,
    request: { ...first.request, failure },
  };
  for (const failed of [symptom, ...extent.others]) {
    const cause = causeOf(failed);
    const open = await incidentStore.openIn(incident.scope);
    const found = open.find(({ causes }) => causes.some((other) => isSameCause(other, cause)));
    const home = await joinOrOpen(incidentStore, pipelineRun, found, failed);
    if (home !== found) {
      // Later alerts for this node belong to the new incident.
      for (const other of open.filter(({ closed }) => !closed)) {
        const guesses = other.guesses.filter(({ node }) => node === cause.node);
        if (guesses.length === 0) continue;
        home.guesses.push(...guesses);
        await incidentStore.save({
          ...other,
          guesses: other.guesses.filter((guess) => !guesses.includes(guess)),
        });
      }
      home.alerts = 1;
    }
    await incidentStore.save(home);
  }
}

/** Queues one run with no model for all the doubtful alerts that an incident has had. */
export async function queueRecheck(incidentStore: IncidentStore, incident: Incident): Promise<void> {
  const first = await incidentStore.runs.get(incident.run_id);
  const { request } = first;
  const report = first.state === 'ended' ? first.report : undefined;
  const failure = { ...request.failure, node: report?.symptom?.node, nodes: undefined };
  await incidentStore.runs.create(
    { ...request, failure, mode: 'recheck', publish: false, instructions: '' },
    { incident_id: incident.id },
  );
  await incidentStore.save({ ...incident, is_busy: true, rechecked_at: incidentStore.time });
}
