// What a sighting changes: the pull request's state, its incident, and which run comes next.
import type { ForgePull } from '../../lib/clients/github/watch.js';
import type { Ledger } from '../store/incident-store.js';
import { followUpIfDue } from './follow-ups.js';
import { judgeProduction } from './production.js';
import { findPull, type Pull, savePull, WATCH_MS } from './pull.js';
import type { Sighting } from './snapshot.js';
import { tell } from './thread.js';

const MAX_WAITING_FEEDBACK = 20;

/** `wasBusy`: a follow-up was at work when the sighting began, so its commits may already be out of date. */
export async function advance(
  ledger: Ledger,
  pull: Pull,
  sighting: Sighting,
  wasBusy: boolean,
): Promise<void> {
  const { found, base, merge, holds } = sighting;
  Object.assign(pull, { seen_at: ledger.time, failures: 0, merge });
  await takeInDiscussion(ledger, pull, sighting);
  if (found?.merged) await merged(ledger, pull, found);
  else if (found?.state === 'closed') await closed(ledger, pull, found);
  else if (found && base) {
    await open(ledger, pull, found);
    if (!wasBusy)
      await followUpIfDue(ledger, pull, { base, head: found.head.sha, has_passed: pull.has_passed });
  }
  if (pull.state === 'merged') await judgeProduction(ledger, pull, holds);
}

async function takeInDiscussion(ledger: Ledger, pull: Pull, { found, read, discussion }: Sighting) {
  pull.read = read ?? pull.read;
  if (!discussion) return;
  pull.seen.push(...discussion.seen);
  pull.first_review_at ??= discussion.first_review_at ?? null;
  if (found?.state !== 'open') return;
  pull.feedback = [...pull.feedback, ...discussion.feedback].slice(0, MAX_WAITING_FEEDBACK);
  if (!discussion.is_unconfirmed) return;
  await tell(ledger, pull.incident_id, {
    id: `${pull.run_id}-cannot-confirm`,
    title: 'midwatch cannot act on a review',
    text: "midwatch ignored feedback on its pull request, because the dispatcher's token may not ask who has write access.",
    url: pull.url,
  });
}

async function open(ledger: Ledger, pull: Pull, found: ForgePull): Promise<void> {
  // A person's commit may have made it worth keeping.
  if (pull.closing && pull.closing.head !== found.head.sha) pull.closing = undefined;
  if (pull.phase === 'open') return;
  const wasClosed = pull.state !== 'open';
  Object.assign(pull, { state: 'open', phase: 'open', closed_at: null });
  await count(ledger, pull, 'open');
  if (!wasClosed) return;
  Object.assign(pull, { closing: undefined, is_kept: true });
  const news = {
    id: `${pull.run_id}-reopened-${ledger.now}`,
    text: 'The pull request was reopened.',
    url: pull.url,
  };
  await tell(ledger, pull.incident_id, news, pull.kind === 'revert' ? {} : { pull_request: undefined });
}

async function closed(ledger: Ledger, pull: Pull, found: ForgePull): Promise<void> {
  if (pull.state !== 'open') return;
  const isOld = await end(ledger, pull, pull.closing ? 'superseded' : 'closed', found.closed_at);
  if (isOld) return;
  const news = { id: `${pull.run_id}-closed-${pull.closed_at}`, url: pull.url };
  if (pull.kind === 'revert')
    return tell(ledger, pull.incident_id, {
      ...news,
      text: 'The revert was closed unmerged, so the fix stays.',
    });
  const text = pull.closing
    ? 'The pull request is closed, since its base no longer needs it.'
    : 'The pull request was closed unmerged. midwatch will not propose that patch again.';
  await tell(ledger, pull.incident_id, { ...news, text }, { pull_request: 'closed' });
}

async function merged(ledger: Ledger, pull: Pull, found: ForgePull): Promise<void> {
  const isOld = await end(ledger, pull, 'merged', found.merged_at);
  if (pull.kind === 'revert') return reverted(ledger, pull);
  if (isOld) return;
  pull.phase = 'merged';
  const text = "The pull request was merged. midwatch will check the pipeline's next run against its proof.";
  await tell(
    ledger,
    pull.incident_id,
    { id: `${pull.run_id}-merged`, text, url: pull.url },
    { pull_request: 'merged' },
  );
}

async function reverted(ledger: Ledger, revert: Pull): Promise<void> {
  const { earlier } = (await ledger.runs.get(revert.run_id)).request;
  const original = earlier && (await findPull(ledger.tx, earlier.run_id));
  if (original) await savePull(ledger.tx, { ...original, reverted_at: revert.closed_at, phase: null });
  const text = 'The revert was merged. Its description says what to restore and recompute, and whom to tell.';
  const news = { id: `${revert.run_id}-merged`, title: 'a fix was reverted', text, url: revert.url };
  await tell(ledger, revert.incident_id, news, { pull_request: 'reverted' });
}

/** Says whether it ended too long ago to be news, as one from before an upgrade may have. */
async function end(ledger: Ledger, pull: Pull, state: Pull['state'], at: string | null | undefined) {
  const closed_at = at ?? ledger.time;
  Object.assign(pull, { state, closed_at, phase: null, feedback: [], moved: undefined });
  await count(ledger, pull, 'closed');
  if (pull.busy_run_id)
    await ledger.runs.stop(pull.busy_run_id, {
      reason: 'cancel',
      message: 'Its pull request is no longer open.',
    });
  return Date.parse(closed_at) < ledger.now - WATCH_MS;
}

/** For the limits on open pull requests, where this one counts towards them. */
async function count({ tx }: Ledger, { run_id }: Pull, pull_request: 'open' | 'closed'): Promise<void> {
  await tx
    .updateTable('runs')
    .set({ pull_request })
    .where('id', '=', run_id)
    .where('pull_request', 'is not', null)
    .execute();
}
