// A run's status, in words.
import type { Verdict } from '../../../lib/contracts/proof.js';
import type { Diagnosis, Outcome, Report } from '../../../lib/contracts/run-report.js';
import { getRunMode, type Run } from '../../store/run.js';
import type { RunFilter, RunStatus } from '../../store/run-views.js';
import type { Tone } from './parts.js';

type Status = [Tone, string];

export const STATUSES: Record<Outcome | 'queued' | 'running' | 'waiting', Status> = {
  running: ['plain', 'Running'],
  queued: ['plain', 'Queued'],
  waiting: ['warn', 'Awaits approval'],
  pull_request: ['good', 'Pull request'],
  escalate: ['warn', 'Action needed'],
  operation: ['warn', 'Manual command needed'],
  retry: ['warn', 'Retry the pipeline'],
  advice: ['plain', 'Advice'],
  nothing_to_do: ['good', 'Nothing to do'],
  capped: ['bad', 'Stopped at a limit'],
  failed: ['bad', 'Could not finish'],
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

const CLOSED_STATUSES: Record<'merged' | 'closed' | 'superseded', Status> = {
  merged: ['good', 'Merged'],
  closed: ['plain', 'Closed unmerged'],
  superseded: ['plain', 'No longer needed'],
};

export function describeStatus({ run, pr, chain }: RunStatus): Status {
  if (run.state !== 'ended') return STATUSES[run.state];
  if (chain?.state === 'waiting') return STATUSES.waiting;
  if (pr?.reverted_at) return ['bad', 'Merged, then reverted'];
  if (pr?.phase === 'worse') return ['bad', 'Merged, and production is worse'];
  if (pr?.phase === 'resolved') return ['good', 'Merged and resolved'];
  if (pr && pr.state !== 'open') return CLOSED_STATUSES[pr.state];
  const { outcome, verdict } = run.report;
  if (outcome !== 'pull_request') return STATUSES[outcome];
  if (run.request.mode === 'follow_up') return [VERDICT_TONES[verdict ?? 'pass'], 'Pull request updated'];
  if (verdict === 'needs_human') return ['warn', 'Ready for a decision'];
  return verdict === 'warn' ? ['warn', 'Ready for review, with warnings'] : ['good', 'Ready for review'];
}

/** Until the run ends, what it had found at its last checkpoint. */
export function latestFindings(run: Run): (Diagnosis & Partial<Report>) | undefined {
  return run.state === 'ended' ? run.report : run.checkpoint;
}

export function describeKind(run: Run): string {
  const mode = getRunMode(run);
  return mode === 'recheck' ? 'Recheck' : KINDS[mode];
}

export function describeRun(run: Run): string {
  const { failure, pipeline } = run.request;
  return latestFindings(run)?.title.trim() || `${describeKind(run)} of ${failure.node ?? pipeline.id}`;
}
