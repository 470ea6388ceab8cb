import { runPageUrl } from '../../lib/contracts/run-spec.js';
import type { RunKind, RunKinds } from '../dispatch/run-kind.js';
import { pollSoon } from '../store/pull-request-polls.js';
import { getPullRequest, type PullRequest, savePullRequest } from '../store/pull-requests.js';
import type { Destination, EndedRun } from '../store/run.js';
import type { Transaction } from '../store/transaction.js';
import { recordFollowUp } from './follow-ups.js';
import { recordVerification } from './production.js';
import { notify, trackPullRequest } from './updates.js';

/** Runs about an earlier run's pull request. They share that run's destination. */
export const PULL_REQUEST_KINDS = {
  follow_up: { onEnd: updatePullRequestWith(recordFollowUp) },
  verify: { onEnd: updatePullRequestWith(recordVerification) },
  revert: { priority: 1, onEnd: recordRevert },
} satisfies Partial<RunKinds>;

function updatePullRequestWith(
  record: (tx: Transaction, pr: PullRequest, run: EndedRun) => Promise<void>,
): RunKind['onEnd'] {
  return async (tx, run) => {
    const pr = await getPullRequest(tx.db, run.request.earlier?.run_id ?? '');
    pr.busy_run_id = undefined;
    await record(tx, pr, run);
    await savePullRequest(tx.db, pr);
    await pollSoon(tx.db, tx.now, { run_id: pr.run_id });
  };
}

async function recordRevert(tx: Transaction, run: EndedRun, destination: Destination): Promise<void> {
  const { outcome, title, root_cause, next_step, command, pull_request_url, stopped } = run.report;
  if (pull_request_url) return trackPullRequest(tx, run, destination);
  const refusal = `No revert was opened. ${stopped?.message ?? root_cause} ${next_step ?? ''}`.trim();
  const page = runPageUrl(run.id, run.request);
  const update =
    outcome === 'pull_request'
      ? {
          text: 'A revert is proven, and was not published.',
          url: page,
          command: page ? undefined : `midwatch runs show ${run.id}`,
        }
      : { text: refusal, command };
  await notify(tx, { run_id: run.id, destination, sent_alerts: [] }, { id: run.id, title, ...update });
}
