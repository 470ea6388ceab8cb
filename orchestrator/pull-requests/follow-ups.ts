// One run at a time proves an open pull request again: for feedback at once, and for new commits after a quiet period.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { runBranchName, runPageUrl } from '../../lib/contracts/run-spec.js';
import { blocks, code, prose, quote } from '../../lib/util/markdown.js';
import { clip, count } from '../../lib/util/text.js';
import { DAY_MS } from '../../lib/util/time.js';
import type { DispatchLimits } from '../config/schemas.js';
import { queueRun } from '../dispatch/queue.js';
import { backoff } from '../store/backoff.js';
import type { ProofBasis } from '../store/pull-request-facts.js';
import type { PullRequest } from '../store/pull-requests.js';
import type { EndedRun, RunRequest } from '../store/run.js';
import type { Transaction } from '../store/transaction.js';
import { describeEarlierRun, inheritRequest, loadEndedRun } from './earlier.js';
import { notify } from './updates.js';

/** If commits keep arriving, it waits at most this many quiet periods. */
const MAX_QUIET_PERIODS = 12;
const clipped = (text: string | undefined, limit = 4000) => text && prose(clip(text, limit));

export async function followUpIfDue(tx: Transaction, pr: PullRequest, basis: ProofBasis): Promise<void> {
  const { limits, now } = tx;
  if (pr.busy_run_id) return;
  // An old report names no commits.
  pr.proven ??= { ...basis, has_passed: false };
  if (isDeepStrictEqual(basis, pr.proven)) pr.moved = undefined;
  else if (!isDeepStrictEqual(basis, pr.moved?.to))
    pr.moved = { to: basis, first_at: pr.moved?.first_at ?? now, last_at: now };

  if (pr.feedback.length > 0 && pr.feedback_runs >= limits.feedback_runs) {
    queueComment(pr, overLimitComment(pr.feedback.splice(0), limits.feedback_runs));
  }
  const feedback = pr.feedback.splice(0);
  if (feedback.length === 0 && (pr.closing || now < reproofTime(pr, limits))) return;

  const original = await loadEndedRun(tx.runs, pr.run_id);
  const request = inheritRequest(original);
  const followUp: RunRequest = {
    ...request,
    mode: 'follow_up',
    max_turns: Math.min(request.max_turns, limits.feedback_turns),
    max_cost_usd: Math.min(request.max_cost_usd, limits.usd_per_day),
    earlier: await describeEarlierRun(tx.runs, original, pr),
    pull_request_branch: original.report.branch ?? runBranchName(original.id),
    feedback: feedback.length > 0 ? feedback : undefined,
  };
  pr.busy_run_id = await queueRun(tx, followUp, pr.destination, { usesModel: feedback.length > 0 });
  if (feedback.length > 0) pr.feedback_runs += 1;
  else Object.assign(pr, { reproofs: pr.reproofs + 1, reproved_at: now });
  // Set now, so that a follow-up that fails is not tried again for the same commits.
  Object.assign(pr, { proven: basis, moved: undefined, closing: undefined });
}

/** When only the base moves, each proof waits twice as long as the last: a forgotten pull request costs one a day. */
function reproofTime({ moved, proven, reproofs, reproved_at }: PullRequest, limits: DispatchLimits): number {
  if (!moved) return Infinity;
  const quiet = limits.reprove_minutes * 60_000;
  const quietAt = Math.min(moved.last_at + quiet, moved.first_at + MAX_QUIET_PERIODS * quiet);
  if (moved.to.head !== proven?.head || moved.to.has_passed !== proven.has_passed) return quietAt;
  return Math.max(quietAt, reproved_at + backoff(quiet, reproofs, DAY_MS));
}

export async function recordFollowUp(tx: Transaction, pr: PullRequest, run: EndedRun): Promise<void> {
  const { report, request } = run;
  if (report.outcome === 'pull_request') return recordNewProof(tx, pr, run);
  if (pr.state !== 'open') return;
  // Only a measurement closes a pull request, never the model's claim.
  const isSuperseded = report.outcome === 'nothing_to_do' && run.spent.turns === 0;
  const trouble = `${report.outcome} ${report.stopped?.reason ?? report.title}`;
  const shouldNotify = request.feedback !== undefined || trouble !== pr.trouble;
  pr.trouble = trouble;
  if (isSuperseded && !pr.is_kept) {
    pr.closing = { head: pr.proven?.head ?? '', is_done: false };
    return queueComment(pr, supersededComment(run, true));
  }
  if (!shouldNotify) return;
  queueComment(pr, isSuperseded ? supersededComment(run, false) : untouchedComment(run));
  const text = `midwatch could not update the pull request. ${report.stopped?.message ?? report.root_cause}`;
  if (!isSuperseded) await notify(tx, pr, { id: run.id, text, url: pr.url });
}

async function recordNewProof(tx: Transaction, pr: PullRequest, run: EndedRun): Promise<void> {
  const { base_commit: base, head_commit: head, patch_id, verdict } = run.report;
  const before = (await loadEndedRun(tx.runs, pr.proof_run_id)).report;
  const isEdited = head !== pr.proven?.head;
  const shouldNotify = run.request.feedback ?? pr.trouble ?? verdict !== before.verdict;
  Object.assign(pr, { proof_run_id: run.id, trouble: undefined });
  if (base && head) pr.proven = { base, head, has_passed: pr.proven?.has_passed ?? false };
  if (patch_id && !pr.patch_ids.includes(patch_id)) pr.patch_ids.push(patch_id);
  // With the same verdict, the new description is enough.
  if (!shouldNotify) return;
  queueComment(pr, updatedComment(run, isEdited && run.request.feedback !== undefined));
  const why = run.request.feedback ? 'answered the review' : 'proved the pull request again';
  await notify(tx, pr, { id: run.id, text: `midwatch ${why}. The verdict is ${verdict}.`, url: pr.url });
}

// The comments that midwatch leaves on its pull requests. All of a report's text is untrusted.

function queueComment(pr: PullRequest, body: string): void {
  pr.comments.push({ key: randomUUID(), body });
}

function quoteFeedback(feedback: PullRequest['feedback'] = []): string[] {
  return feedback.map(({ author, text }) => quote(`${code(author)}: ${clipped(text, 200)}`));
}

function formatReply(run: EndedRun, ...parts: (string | false | undefined)[]): string {
  const { id, request, report, spent } = run;
  const page = runPageUrl(id, request);
  const footer = `midwatch run ${code(id)}, ${count(spent.turns, 'turn')}${page ? `: <${page}>` : '.'}`;
  return blocks(...quoteFeedback(request.feedback), clipped(report.reply), ...parts, footer);
}

function updatedComment(run: EndedRun, isEdited: boolean): string {
  const { verdict = 'unknown', base_commit = '', head_commit = '' } = run.report;
  const proof = `${code(head_commit.slice(0, 7))} is proven against ${code(base_commit.slice(0, 7))}, with the verdict ${code(verdict)}.`;
  const change = isEdited ? 'The change is updated.' : 'The code is unchanged.';
  return formatReply(run, `${change} ${proof} The description has the new proof.`);
}

function supersededComment(run: EndedRun, willClose: boolean): string {
  const closing = willClose && 'So midwatch is closing it. Reopen it if you still want it.';
  return formatReply(run, clipped(run.report.root_cause), closing);
}

function untouchedComment(run: EndedRun): string {
  const { title, root_cause, next_step, stopped } = run.report;
  return formatReply(
    run,
    `**${clipped(title, 300)}**`,
    clipped(stopped?.message ?? root_cause),
    'midwatch left the pull request as it was, so the proof in its description may be out of date.',
    clipped(next_step),
  );
}

function overLimitComment(feedback: PullRequest['feedback'], limit: number): string {
  return blocks(
    ...quoteFeedback(feedback),
    `midwatch acts on feedback at most ${count(limit, 'time')} for one pull request (\`limits.feedback_runs\`), so it has not acted on this. Push to the branch, and it will prove your change.`,
  );
}
