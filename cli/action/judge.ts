import type { GithubChecks } from '../../lib/clients/github/checks.js';
import { appendEvent, type ProofRecord } from '../../lib/contracts/record/record.js';
import { UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import {
  awaitsApproval,
  buildCommitStatus,
  findRequiredApprovals,
  type RequiredApproval,
} from './approval.js';
import type { PullRequestEvent } from './event.js';
import type { Inputs } from './inputs.js';
import { measure } from './measure.js';
import { NO_OWNERS, readOwners } from './owners.js';
import type { PullRequestWriter } from './pull-request.js';
import type { Runner } from './runner.js';

export interface ActionContext {
  /** The runner's original environment. */
  env: NodeJS.ProcessEnv;
  runner: Runner;
  event: PullRequestEvent;
  inputs: Inputs;
  /** The checkout's root. */
  root: string;
  /** The name of the commit status. */
  name: string;
  github: GithubChecks;
  pullRequest: PullRequestWriter;
}

export type CheckResult = Awaited<ReturnType<typeof checkPullRequest>>;

/** Measures again on every event, including a review: a verdict cached in a comment could be edited. */
export async function checkPullRequest(context: ActionContext, mergedAt?: string | null) {
  const { env, event, inputs, root, github } = context;
  const measured = await measure(context);
  const { proof, notes } = measured;

  let needs: RequiredApproval[] = [];
  if (awaitsApproval(proof, inputs)) {
    const owners = await readOwners(root, event.base.sha, inputs['owners-file']).catch((error: unknown) => {
      // The pull request that fixes the owners file still needs a report.
      if (!(error instanceof UsageError)) throw error;
      notes.push(`Nobody can approve this change. ${error.message}`);
      return NO_OWNERS;
    });
    const reviews = (await github.reviews()).filter(
      ({ submitted_at }) => !mergedAt || Date.parse(submitted_at ?? '') <= Date.parse(mergedAt),
    );
    const subject = { head: event.head.sha, author: event.user.id, affected: proof.reviewers ?? [] };
    needs = findRequiredApprovals(subject, owners, reviews);
  }

  const record = needs.reduce(withApproval, measured.record);
  return {
    ...measured,
    ...buildCommitStatus(proof, inputs, needs, record.digest),
    notes: notes.map((note) => redact(note, env)),
    needs,
    record,
  };
}

function withApproval(record: ProofRecord, { owner, approval }: RequiredApproval): ProofRecord {
  if (!approval) return record;
  const { id, user, commit_id, submitted_at } = approval;
  return appendEvent(record, {
    type: 'approved',
    at: new Date().toISOString(),
    detail: {
      owner,
      github_id: user.id,
      login: user.login,
      review_id: id,
      commit: commit_id ?? undefined,
      submitted_at: submitted_at ?? undefined,
    },
  });
}
