// What a sighting changes: the pull request's state, its incident, and which run comes next.
import type { ForgePull } from '../../lib/clients/github/watch.js';
import type { IncidentStore } from '../store/incident-store.js';
import { followUpIfDue } from './follow-ups.js';
import { judgeProduction } from './production.js';
import { findPull, type Pull, savePull, WATCH_MS } from '../store/pull-requests.js';
import type { PullRequestSnapshot } from './snapshot.js';
import { tell } from './updates.js';

const MAX_WAITING_FEEDBACK = 20;

/** `wasBusy`: a follow-up was at work when the sighting began, so its commits may already be out of date. */
export async function advance(
  incidentStore: IncidentStore,
  pull: Pull,
  snapshot: PullRequestSnapshot,
  wasBusy: boolean,
): Promise<void> {
  const { found, base, merge, holds } = snapshot;
  Object.assign(pull, { seen_at: incidentStore.time, failures: 0, merge });
  await takeInDiscussion(incidentStore, pull, snapshot);
  if (found?.merged) await merged(incidentStore, pull, found);
  else if (found?.state === 'closed') await closed(incidentStore, pull, found);
  else if (found && base) {
    await open(incidentStore, pull, found);
    if (!wasBusy)
      await followUpIfDue(incidentStore, pull, { base, head: found.head.sha, has_passed: pull.has_passed });
  }
  if (pull.state === 'merged') await judgeProduction(incidentStore, pull, holds);
}

async function takeInDiscussion(
  incidentStore: IncidentStore,
  pull: Pull,
  { found, read, discussion }: PullRequestSnapshot,
) {
  pull.read = read ?? pull.read;
  if (!discussion) return;
  pull.seen.push(...discussion.seen);
  pull.first_review_at ??= discussion.first_review_at ?? null;
  if (found?.state !== 'open') return;
  pull.feedback = [...pull.feedback, ...discussion.feedback].slice(0, MAX_WAITING_FEEDBACK);
  if (!discussion.is_unconfirmed) return;
  await tell(incidentStore, pull.incident_id, {
    id: `${pull.run_id}-cannot-confirm`,
    title: 'midwatch cannot act on a review',
    text: "midwatch ignored feedback on its pull request, because the dispatcher's token may not ask who has write access.",
    url: pull.url,
  });
}

async function open(incidentStore: IncidentStore, pull: Pull, found: ForgePull): Promise<void> {
  // A person's commit may have made it worth keeping.
  if (pull.closing && pull.closing.head !== found.head.sha) pull.closing = undefined;
  if (pull.phase === 'open') return;
  const wasClosed = pull.state !== 'open';
  Object.assign(pull, { state: 'open', phase: 'open', closed_at: null });
  await count(incidentStore, pull, 'open');
  if (!wasClosed) return;
  Object.assign(pull, { closing: undefined, is_kept: true });
  const news = {
    id: `${pull.run_id}-reopened-${incidentStore.now}`,
    text: 'The pull request was reopened.',
    url: pull.url,
  };
  await tell(
    incidentStore,
    pull.incident_id,
    news,
    pull.kind === 'revert' ? {} : { pull_request: undefined },
  );
}

async function closed(incidentStore: IncidentStore, pull: Pull, found: ForgePull): Promise<void> {
  if (pull.state !== 'open') return;
  const isOld = await end(incidentStore, pull, pull.closing ? 'superseded' : 'closed', found.closed_at);
  if (isOld) return;
  const news = { id: `${pull.run_id}-closed-${pull.closed_at}`, url: pull.url };
  if (pull.kind === 'revert')
    return tell(incidentStore, pull.incident_id, {
      ...news,
      text: 'The revert was closed unmerged, so the fix stays.',
    });
  const text = pull.closing
    ? 'The pull request is closed, since its base no longer needs it.'
    : 'The pull request was closed unmerged. midwatch will not propose that patch again.';
  await tell(incidentStore, pull.incident_id, { ...news, text }, { pull_request: 'closed' });
}

async function merged(incidentStore: IncidentStore, pull: Pull, found: ForgePull): Promise<void> {
  const isOld = await end(incidentStore, pull, 'merged', found.merged_at);
  if (pull.kind === 'revert') return reverted(incidentStore, pull);
  if (isOld) return;
  pull.phase = 'merged';
  const text = "The pull request was merged. midwatch will check the pipeline's next run against its proof.";
  await tell(
    incidentStore,
    pull.incident_id,
    { id: `${pull.run_id}-merged`, text, url: pull.url },
    { pull_request: 'merged' },
  );
}

async function reverted(incidentStore: IncidentStore, revert: Pull): Promise<void> {
  const { earlier } = (await incidentStore.runs.get(revert.run_id)).request;
  const original = earlier && (await findPull(incidentStore.tx, earlier.run_id));
  if (original) await savePull(incidentStore.tx, { ...original, reverted_at: revert.closed_at, phase: null });
  const text = 'The revert was merged. Its description says what to restore and recompute, and whom to tell.';
  const news = { id: `${revert.run_id}-merged`, title: 'a fix was reverted', text, url: revert.url };
  await tell(incidentStore, revert.incident_id, news, { pull_request: 'reverted' });
}

/** Says whether it ended too long ago to be news, as one from before an upgrade may have. */
async function end(
  incidentStore: IncidentStore,
  pull: Pull,
  state: Pull['state'],
  at: string | null | undefined,
) {
  const closed_at = at ?? incidentStore.time;
  Object.assign(pull, { state, closed_at, phase: null, feedback: [], moved: undefined });
  await count(incidentStore, pull, 'closed');
  if (pull.busy_run_id)
    await incidentStore.runs.stop(pull.busy_run_id, {
      reason: 'cancel',
      message: 'Its pull request is no longer open.',
    });
  return Date.parse(closed_at) < incidentStore.now - WATCH_MS;
}

/** For the limits on open pull requests, where this one counts towards them. */
async function count(
  { tx }: IncidentStore,
  { run_id }: Pull,
  pull_request: 'open' | 'closed',
): Promise<void> {
  await tx
    .updateTable('runs')
    .set({ pull_request })
    .where('id', '=', run_id)
    .where('pull_request', 'is not', null)
    .execute();
}
