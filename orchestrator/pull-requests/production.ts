// After the merge: an incident ends when production has run the fix and looks as its proof predicted.
import type { IncidentStore } from '../store/incident-store.js';
import type { EndedRun } from '../store/run.js';
import { earlierOf, endedRun, inherited } from './earlier.js';
import { type Pull, type Result, WATCH_MS } from '../store/pull-requests.js';
import type { PullRequestSnapshot } from './snapshot.js';
import { reopen, tell } from './updates.js';

/** A forge gives the time of a merge in whole seconds. */
const CLOCK_MS = 1000;
/** For a source that reports one node at a time: how long the rest have to run, and to fail. */
const REST_OF_RUN_MS = 10 * 60_000;
const AFTERMATH_MS = 60 * 60_000;
const MAX_VERIFICATIONS = 3;

export async function judgeProduction(
  incidentStore: IncidentStore,
  pull: Pull,
  holds: PullRequestSnapshot['holds'],
): Promise<void> {
  if (!pull.phase) return;
  const mergedAt = Date.parse(pull.closed_at ?? incidentStore.time);
  for (const result of pull.results) {
    // One that came during this poll waits for the next.
    if (result.has_fix !== undefined || (result.commit && !holds.has(result.commit))) continue;
    result.has_fix = holds.get(result.commit ?? '') ?? Date.parse(result.at) >= mergedAt + CLOCK_MS;
  }
  if (pull.results.some(({ has_fix }) => has_fix === undefined)) return;

  const fresh = pull.results.filter(
    ({ has_fix, received_at }) => has_fix && received_at > (pull.judged_at ?? ''),
  );
  const complaint = fresh.map((result) => complaintAbout(pull, result)).findLast(Boolean);
  const latest = fresh.at(-1);
  if (complaint && !latest?.passed) {
    pull.judged_at = latest?.received_at;
    if (pull.phase !== 'worse') await worse(incidentStore, pull, complaint);
    return;
  }
  if (pull.busy_run_id) return;
  const passes = fresh.filter(({ passed }) => passed);
  const isRested = Date.parse(passes[0]?.received_at ?? '') + REST_OF_RUN_MS <= incidentStore.now;
  if (pull.phase !== 'resolved' && (isRested || passes.some(({ passed }) => passed === 'all'))) {
    pull.judged_at = latest?.received_at;
    return verify(incidentStore, pull);
  }
  const until = pull.resolved_at ? Date.parse(pull.resolved_at) + AFTERMATH_MS : mergedAt + WATCH_MS;
  if (incidentStore.now < until) return;
  if (pull.phase === 'merged') {
    const text =
      'No production run has been reported in the 7 days since the merge, so the fix was not checked.';
    await tell(incidentStore, pull.incident_id, { id: `${pull.run_id}-unchecked`, text });
  }
  pull.phase = null;
}

function complaintAbout({ results }: Pull, { persists, failing }: Result): string | undefined {
  if (persists) return 'The pipeline still fails after the merge.';
  const before = results.filter(({ has_fix }) => !has_fix);
  const old = before
    .slice(before.findLastIndex(({ passed }) => passed === 'all') + 1)
    .flatMap((one) => one.failing);
  const fresh = failing.filter((node) => !old.includes(node));
  return fresh.length > 0
    ? `Since the merge, something that the fix reaches newly fails: ${fresh.join(', ')}.`
    : undefined;
}

async function verify(incidentStore: IncidentStore, pull: Pull): Promise<void> {
  // The proof's numbers age, so after a few disagreements the incident goes back to the ordinary rules.
  if (pull.verifications >= MAX_VERIFICATIONS) return void (pull.phase = null);
  const opener = await endedRun(incidentStore.runs, pull.run_id);
  const earlier = await earlierOf(incidentStore.runs, opener, pull);
  pull.verifications += 1;
  pull.busy_run_id = await incidentStore.runs.create(
    { ...inherited(opener), mode: 'verify', publish: false, instructions: '', earlier },
    { incident_id: pull.incident_id },
  );
}

export async function settleVerification(
  incidentStore: IncidentStore,
  pull: Pull,
  run: EndedRun,
): Promise<void> {
  const { outcome, root_cause, stopped } = run.report;
  if (pull.phase !== 'merged' && pull.phase !== 'worse') return;
  if (outcome === 'escalate') {
    if (pull.phase === 'worse') return;
    return worse(
      incidentStore,
      pull,
      `The pipeline passed, but production is not as the proof predicted. ${root_cause}`,
    );
  }
  const hasFailedSince = pull.results.some(
    (result) => result.received_at > run.created_at && result.has_fix && complaintAbout(pull, result),
  );
  const isChecked = outcome === 'nothing_to_do';
  if (hasFailedSince || (!isChecked && pull.phase === 'worse')) return;
  Object.assign(pull, { phase: 'resolved', resolved_at: incidentStore.time });
  const text = isChecked
    ? `The pipeline passed with the fix. ${root_cause}`
    : `The pipeline passed with the fix, but production could not be compared with the proof. ${stopped?.message ?? root_cause}`;
  await tell(incidentStore, pull.incident_id, { id: run.id, text }, { pull_request: 'merged' });
  const incident = await incidentStore.get(pull.incident_id);
  if (!incident.closed) await incidentStore.close(incident, 'success');
}

async function worse(incidentStore: IncidentStore, pull: Pull, why: string): Promise<void> {
  Object.assign(pull, { phase: 'worse', resolved_at: undefined });
  await reopen(incidentStore, pull.incident_id);
  const news = {
    id: `${pull.run_id}-worse-${incidentStore.now}`,
    title: 'production is not well after a merge',
    text: `${why} If the fix is at fault, this command opens a pull request that reverts it.`,
    url: pull.url,
    command: `midwatch revert ${pull.run_id} --publish`,
    is_urgent: true,
  };
  await tell(incidentStore, pull.incident_id, news, { pull_request: 'worse' });
}
