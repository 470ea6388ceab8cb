// A run's status, in words.
import type { Verdict } from '../../../lib/contracts/proof.js';
import { getRunMode, latestFindings, type Run } from '../../store/run.js';
import type { Status } from '../../store/run-status.js';
import type { RunFilter, RunStatus } from '../../store/run-views.js';
import type { Tone } from './parts.js';

type Label = [Tone, string];

/** In the filter's order: first those that ask for a person. */
export const STATUSES: Record<Status, Label> = {
  worse: ['bad', 'Merged, and production is worse'],
  waiting: ['warn', 'Awaits approval'],
  pull_request: ['good', 'Ready for review'],
  escalate: ['warn', 'Action needed'],
  operation: ['warn', 'Manual command needed'],
  retry: ['warn', 'Retry the pipeline'],
  expired: ['warn', 'Approval expired'],
  capped: ['bad', 'Stopped at a limit'],
  failed: ['bad', 'Could not finish'],
  running: ['plain', 'Running'],
  queued: ['plain', 'Queued'],
  retrying: ['plain', 'Will try again'],
  resolved: ['good', 'Resolved'],
  merged: ['good', 'Merged'],
  reverted: ['bad', 'Merged, then reverted'],
  closed: ['plain', 'Closed unmerged'],
  superseded: ['plain', 'No longer needed'],
  updated: ['good', 'Pull request updated'],
  unfollowed: ['plain', 'Proposed, not followed'],
  approved: ['good', 'Approved'],
  rejected: ['plain', 'Rejected'],
  replaced: ['plain', 'Replaced by a later run'],
  same_cause: ['plain', 'Same cause as another incident'],
  incident_closed: ['plain', 'Incident closed'],
  advice: ['plain', 'Advice'],
  nothing_to_do: ['good', 'Nothing to do'],
};

export const KINDS: Record<NonNullable<RunFilter['kind']>, string> = {
  repair: 'Repair',
  diagnose: 'Diagnosis',
  scan: 'Scan',
  follow_up: 'Follow-up',
  verify: 'Check after merge',
  revert: 'Revert',
};

export const VERDICT_TONES: Record<Verdict, Tone> = {
  pass: 'good',
  warn: 'warn',
  needs_human: 'warn',
  block: 'bad',
};

const QUALIFIERS: Record<Verdict, string> = {
  pass: '',
  warn: ', with warnings',
  needs_human: ', needs a decision',
  block: ', blocked',
};

export function describeStatus({ run, status }: RunStatus): Label {
  const [tone, label] = STATUSES[status];
  const verdict = (status === 'pull_request' || status === 'updated') && latestFindings(run)?.verdict;
  return verdict ? [VERDICT_TONES[verdict], label + QUALIFIERS[verdict]] : [tone, label];
}

export function describeKind(run: Run): string {
  const mode = getRunMode(run);
  return mode === 'recheck' ? 'Recheck' : KINDS[mode];
}

export function describeRun(run: Run): string {
  const { failure, pipeline } = run.request;
  return latestFindings(run)?.title.trim() || `${describeKind(run)} of ${failure.node ?? pipeline.id}`;
}

export function describeOwner({ run, incident }: RunStatus): string {
  const audience = incident?.audience ?? run.destination?.audience;
  const owner = latestFindings(run)?.owner || run.request.pipeline.owner || audience?.owner;
  return owner ? `Owner: ${owner}` : 'No owner is set';
}

/** Version 0.1.0 kept it only in the message that it sent. */
export function findProblem({ pr, incident }: RunStatus): { text: string; at?: string; error?: string } {
  const sent = incident?.updates?.findLast(({ is_urgent }) => is_urgent)?.text;
  return pr?.problem ?? { text: sent ?? 'What failed was not recorded.' };
}

/** Whether an alert came after its approval was rejected, or its pull request was closed, merged or reverted. */
export function hasFailedSinceDecision({ status, chain, pr, incident }: RunStatus): boolean {
  const decidedAt = status === 'rejected' ? chain?.decided_at : (pr?.reverted_at ?? pr?.closed_at);
  return Boolean(decidedAt && incident && !incident.closed_at && incident.last_alert_at > decidedAt);
}
