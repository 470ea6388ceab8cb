// One run at a time proves an open pull request again: for feedback at once, and for new commits once they rest.
import { isDeepStrictEqual } from 'node:util';
import { branchOf } from '../../lib/contracts/run-spec.js';
import { DAY_MS } from '../../lib/util/time.js';
import type { DispatchLimits } from '../config/schemas.js';
import type { IncidentStore } from '../store/incident-store.js';
import type { EndedRun } from '../store/run.js';
import {
  overLimitComment,
  queueComment,
  supersededComment,
  untouchedComment,
  updatedComment,
} from './comments.js';
import { earlierOf, endedRun, inherited } from './earlier.js';
import { type Ground, type Pull } from '../store/pull-requests.js';
import { tell } from './updates.js';

/** A branch that never rests is proven after this many quiet periods all the same. */
const MAX_QUIET_PERIODS = 12;

export async function followUpIfDue(incidentStore: IncidentStore, pull: Pull, ground: Ground): Promise<void> {
  const { limits, now } = incidentStore;
  if (pull.busy_run_id) return;
  // An old report names no commits.
  pull.proven ??= { ...ground, has_passed: false };
  if (isDeepStrictEqual(ground, pull.proven)) pull.moved = undefined;
  else if (!isDeepStrictEqual(ground, pull.moved?.to))
    pull.moved = { to: ground, first_at: pull.moved?.first_at ?? now, last_at: now };

  if (pull.feedback.length > 0 && pull.feedback_runs >= limits.feedback_runs) {
    queueComment(pull, overLimitComment(pull.feedback.splice(0), limits.feedback_runs));
  }
  const feedback = pull.feedback.splice(0);
  if (feedback.length === 0 && (pull.closing || now < reproofTime(pull, limits))) return;

  const opener = await endedRun(incidentStore.runs, pull.run_id);
  const request = inherited(opener);
  pull.busy_run_id = await incidentStore.runs.create(
    {
      ...request,
      mode: 'follow_up',
      max_turns: Math.min(request.max_turns, limits.feedback_turns),
      max_cost_usd: Math.min(request.max_cost_usd, limits.usd_per_day),
      earlier: await earlierOf(incidentStore.runs, opener, pull),
      pull_request_branch: opener.report.branch ?? branchOf(opener.id),
      feedback: feedback.length > 0 ? feedback : undefined,
    },
    { incident_id: pull.incident_id },
  );
  if (feedback.length > 0) pull.feedback_runs += 1;
  else Object.assign(pull, { reproofs: pull.reproofs + 1, reproved_at: now });
  // Set now, so that a follow-up that fails is not tried again for the same commits.
  Object.assign(pull, { proven: ground, moved: undefined, closing: undefined });
}

/** When only the base moves, each proof waits twice as long as the last: a forgotten pull request costs one a day. */
function reproofTime({ moved, proven, reproofs, reproved_at }: Pull, limits: DispatchLimits): number {
  if (!moved) return Infinity;
  const quiet = limits.reprove_minutes * 60_000;
  const rested = Math.min(moved.last_at + quiet, moved.first_at + MAX_QUIET_PERIODS * quiet);
  if (moved.to.head !== proven?.head || moved.to.has_passed !== proven.has_passed) return rested;
  return Math.max(rested, reproved_at + Math.min(DAY_MS, quiet * 2 ** Math.min(reproofs, 30)));
}

export async function settleFollowUp(incidentStore: IncidentStore, pull: Pull, run: EndedRun): Promise<void> {
  const { report, request } = run;
  if (report.outcome === 'pull_request') return updated(incidentStore, pull, run);
  if (pull.state !== 'open') return;
  // Only a measurement closes a pull request, never the model's word.
  const isSuperseded = report.outcome === 'nothing_to_do' && run.spent.turns === 0;
  const trouble = `${report.outcome} ${report.stopped?.reason ?? report.title}`;
  const isNews = request.feedback !== undefined || trouble !== pull.trouble;
  pull.trouble = trouble;
  if (isSuperseded && !pull.is_kept) {
    pull.closing = { head: pull.proven?.head ?? '', is_done: false };
    return queueComment(pull, supersededComment(run, true));
  }
  if (!isNews) return;
  queueComment(pull, isSuperseded ? supersededComment(run, false) : untouchedComment(run));
  const text = `midwatch could not update the pull request. ${report.stopped?.message ?? report.root_cause}`;
  if (!isSuperseded) await tell(incidentStore, pull.incident_id, { id: run.id, text, url: pull.url });
}

async function updated(incidentStore: IncidentStore, pull: Pull, run: EndedRun): Promise<void> {
  const { base_commit: base, head_commit: head, patch_id, verdict } = run.report;
  const before = (await endedRun(incidentStore.runs, pull.proof_run_id)).report;
  const isEdited = head !== pull.proven?.head;
  const isNews = run.request.feedback ?? pull.trouble ?? verdict !== before.verdict;
  Object.assign(pull, { proof_run_id: run.id, trouble: undefined });
  if (base && head) pull.proven = { base, head, has_passed: pull.proven?.has_passed ?? false };
  if (patch_id && !pull.patch_ids.includes(patch_id)) pull.patch_ids.push(patch_id);
  // A proof that says the same needs only its new description.
  if (!isNews) return;
  queueComment(pull, updatedComment(run, isEdited && run.request.feedback !== undefined));
  const why = run.request.feedback ? 'answered the review' : 'proved the pull request again';
  await tell(incidentStore, pull.incident_id, {
    id: run.id,
    text: `midwatch ${why}. The verdict is ${verdict}.`,
    url: pull.url,
  });
}
