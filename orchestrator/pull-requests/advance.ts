// Applies a snapshot: it changes the pull request's state, notifies its thread, and may queue a run.
import type { GithubPullRequest } from '../../lib/clients/github/watch.js';
import { findPullRequest, type PullRequest, savePullRequest, WATCH_MS } from '../store/pull-requests.js';
import type { Transaction } from '../store/transaction.js';
import { followUpIfDue } from './follow-ups.js';
import { evaluateProduction } from './production.js';
import type { PullRequestSnapshot } from './snapshot.js';
import { notify } from './updates.js';

const MAX_WAITING_FEEDBACK = 20;

/** `wasBusy`: a follow-up was running when the poll began, so its commits may already be out of date. */
export async function applySnapshot(
  tx: Transaction,
  pr: PullRequest,
  snapshot: PullRequestSnapshot,
  wasBusy: boolean,
): Promise<void> {
  const { found, base, merge, closedBy = pr.closed_by, containsMerge } = snapshot;
  Object.assign(pr, { seen_at: tx.time, failures: 0, merge, closed_by: closedBy });
  await recordDiscussion(tx, pr, snapshot);
  if (found?.merged) await onMerged(tx, pr, found);
  else if (found?.state === 'closed') await onClosed(tx, pr, found);
  else if (found && base) {
    await onOpen(tx, pr, found);
    if (!wasBusy) await followUpIfDue(tx, pr, { base, head: found.head.sha, has_passed: pr.has_passed });
  }
  if (pr.state === 'merged') await evaluateProduction(tx, pr, containsMerge);
}

async function recordDiscussion(tx: Transaction, pr: PullRequest, snapshot: PullRequestSnapshot) {
  const { found, read, discussion } = snapshot;
  pr.read = read ?? pr.read;
  if (!discussion) return;
  pr.seen.push(...discussion.seen);
  pr.first_review_at ??= discussion.first_review_at ?? null;
  if (found?.state !== 'open') return;
  pr.feedback = [...pr.feedback, ...discussion.feedback].slice(0, MAX_WAITING_FEEDBACK);
  if (!discussion.is_unconfirmed) return;
  await notify(tx, pr, {
    id: `${pr.run_id}-cannot-confirm`,
    title: 'midwatch cannot act on a review',
    text: "midwatch ignored feedback on its pull request, because the dispatcher's token may not ask who has write access.",
    url: pr.url,
  });
}

async function onOpen(tx: Transaction, pr: PullRequest, found: GithubPullRequest): Promise<void> {
  // A person's commit may have made it worth keeping.
  if (pr.closing && pr.closing.head !== found.head.sha) pr.closing = undefined;
  if (pr.phase === 'open') return;
  const wasClosed = pr.state !== 'open';
  Object.assign(pr, { state: 'open', phase: 'open', closed_at: null, closed_by: undefined, is_stale: 0 });
  if (!wasClosed) return;
  Object.assign(pr, { closing: undefined, is_kept: true });
  const text = 'The pull request was reopened.';
  const update = { id: `${pr.run_id}-reopened-${tx.now}`, text, url: pr.url };
  await notify(tx, pr, update, pr.kind === 'revert' ? {} : { pull_request: undefined });
}

async function onClosed(tx: Transaction, pr: PullRequest, found: GithubPullRequest): Promise<void> {
  if (pr.state !== 'open') return;
  const isOld = await markEnded(tx, pr, pr.closing ? 'superseded' : 'closed', found.closed_at);
  if (isOld) return;
  const update = { id: `${pr.run_id}-closed-${pr.closed_at}`, url: pr.url };
  if (pr.kind === 'revert')
    return notify(tx, pr, { ...update, text: 'The revert was closed unmerged, so the fix stays.' });
  const text = pr.closing
    ? 'The pull request is closed, since its base no longer needs it.'
    : 'The pull request was closed unmerged. midwatch will not propose that patch again.';
  await notify(tx, pr, { ...update, text }, { pull_request: 'closed' });
}

async function onMerged(tx: Transaction, pr: PullRequest, found: GithubPullRequest): Promise<void> {
  const isOld = await markEnded(tx, pr, 'merged', found.merged_at);
  if (pr.kind === 'revert') return onReverted(tx, pr);
  if (isOld) return;
  pr.phase = 'merged';
  const text = "The pull request was merged. midwatch will check the pipeline's next run against its proof.";
  await notify(tx, pr, { id: `${pr.run_id}-merged`, text, url: pr.url }, { pull_request: 'merged' });
}

async function onReverted(tx: Transaction, revert: PullRequest): Promise<void> {
  const { earlier } = (await tx.runs.get(revert.run_id)).request;
  const original = earlier && (await findPullRequest(tx.db, earlier.run_id));
  const reverted = { reverted_at: revert.closed_at, reverted_by: revert.closed_by, phase: null };
  if (original) await savePullRequest(tx.db, { ...original, ...reverted });
  const text =
    'The revert was merged. Its description says what to restore and recompute, and whom to notify.';
  const update = { id: `${revert.run_id}-merged`, title: 'a fix was reverted', text, url: revert.url };
  await notify(tx, revert, update, { pull_request: 'reverted' });
}

/** Returns whether it ended too long ago to notify anyone, as one that was tracked late may have. */
async function markEnded(tx: Transaction, pr: PullRequest, state: PullRequest['state'], at?: string | null) {
  const closed_at = at ?? tx.time;
  Object.assign(pr, { state, closed_at, phase: null, feedback: [], moved: undefined });
  if (pr.busy_run_id)
    await tx.runs.stop(pr.busy_run_id, { reason: 'cancel', message: 'Its pull request is no longer open.' });
  return Date.parse(closed_at) < tx.now - WATCH_MS;
}
