import { hash } from 'node:crypto';
import { type Generated, type Selectable, sql } from 'kysely';
import { z } from 'zod';
import { diagnosisSchema, reportSchema, type Outcome, type Stage } from '../../lib/contracts/run-report.js';
import type { SmellStatus } from '../../lib/contracts/scan.js';
import { audienceSchema } from './notice.js';
import { type Destination, type Run, type RunMode, runRequestSchema } from './run.js';

/** Times are ISO text in UTC and documents are JSON text, which SQLite and PostgreSQL treat alike. */
export interface Tables {
  runs: {
    id: string;
    workflow: string;
    pipeline_id: string;
    request: string;
    state: Run['state'];
    created_at: string;
    started_at: string | null;
    ended_at: string | null;
    turns: number;
    cost_usd: number;
    event_count: number;
    checkpoint: string | null;
    outcome: Outcome | null;
    report: string | null;
    /** The dispatcher that owns the run, until its Job is removed. */
    holder: string | null;
    held_until: string | null;
    /** See `parseDestination`. Both are null for a manual run, which skips the queue and its limits. */
    incident_id: string | null;
    audience: string | null;
    mode: Generated<RunMode>;
    /** What it reserves of the day's budget. 0: it does not use the model. */
    max_cost_usd: Generated<number>;
    /** Why it is still queued. */
    waiting: string | null;
    /** The deployment fault that sent it back to the queue. */
    fault: string | null;
    /** 1 once its kind's `onEnd` has recorded its result. */
    settled: Generated<number>;
    /** Of the pull request that it opened or updated. Both are JSON, since PostgreSQL refuses a NUL in text. */
    pull_request_url: string | null;
    diff: string | null;
    launched_at: string | null;
    /** The uid of the one pod that may report. */
    pod: string | null;
    /** The request's `earlier.run_id`, where an index can find it. */
    earlier_id: string | null;
    /** A hash of the repository, the base branch and the patch that it proposes. */
    patch_key: string | null;
  };
  incidents: {
    id: string;
    /** Hashes of the workflow with the pipeline, and of the node with its error. */
    scope: string;
    cause: string;
    last_alert_at: string;
    recheck_at: string | null;
    closed_at: string | null;
    facts: string;
  };
  /** See incident-keys.ts. */
  incident_keys: { key: string; incident_id: string };
  triggers: { id: string; received_at: string; body: string; run_ids: string };
  /** One row. It is the lock for grouping and admission, and the breaker. */
  dispatch: {
    id: number;
    fault: string | null;
    fault_since: string | null;
    probe_at: string | null;
    job_key: string | null;
  };
  /** The latest version of one notice, on its way to one channel. */
  outbox: {
    notice_id: string;
    channel: 'slack' | 'email';
    notice: string;
    version: number;
    /** Null while an incident is open: pruning its row would start a second thread. */
    over_at: string | null;
    /** Null once this version is delivered. */
    due_at: string | null;
    /** Consecutive. */
    failures: number;
    /** What the channel has already sent, as JSON. */
    memory: string;
    holder: string | null;
    held_until: string | null;
  };
  /** When an outside source was last read, and how far. */
  polls: { name: string; polled_at: string; state: string };
  /** The production tasks that midwatch has re-run. */
  task_retries: { id: string; task: string; at: string };
  /** The findings that a project's scans have reported. */
  scan_findings: { project: string; id: string; file: string; status: SmellStatus };
  /** One row for each workflow and project. */
  scans: {
    scope: string;
    asked_at: string;
    asked_by: 'schedule' | 'request';
    /** Its latest scan. */
    run_id: string | null;
    /** The kind of failure that people were last notified of. */
    told_problem: string | null;
  };
  /** The state of each pull request that a run opened. `number` is null for one that is not followed, such as a local branch. */
  pull_requests: {
    run_id: string;
    /** `superseded`: midwatch closed it, since the base no longer needed it. */
    state: 'open' | 'merged' | 'closed' | 'superseded';
    /** When it was merged or closed. */
    closed_at: string | null;
    /** A person's first review or comment. */
    first_review_at: string | null;
    /** When a revert of it was merged. */
    reverted_at: string | null;
    /** What the dispatcher still watches for. `unseen`: GitHub has not been polled yet. `null`: nothing. */
    phase: 'unseen' | 'open' | 'merged' | 'worse' | 'resolved' | null;
    /** The limit on open pull requests that it counts against. */
    counts_against: RunMode | null;
    /** 1: it is no longer counted, though it was not seen to close. */
    is_stale: Generated<number>;
    /** See `parseDestination`. */
    incident_id: string | null;
    audience: string | null;
    /** With `audience`: the updates that were sent. */
    sent_alerts: string | null;
    /** Hashes of the pipeline's id and of `owner/name`. */
    pipeline: string | null;
    repo: string | null;
    number: number | null;
    poll_at: string | null;
    /** The replica that is polling it. */
    holder: string | null;
    held_until: string | null;
    facts: string;
  };
  /** What follows a run whose workflow names a next one. */
  chains: {
    run_id: string;
    state: 'running' | 'waiting' | 'continued' | 'rejected' | 'expired' | 'ended';
    expires_at: string | null;
    facts: string;
  };
  /** Clicks that Slack has sent. `action` is null once it is handled; the row stays to refuse a replay. */
  slack_actions: { id: string; received_at: string; action: string | null };
  run_events: { run_id: string; seq: number; at: string; stage: Stage; event: string };
}

export const IS_SERVICE_RUN = sql<boolean>`(runs.incident_id is not null or runs.audience is not null)`;
/** Rechecks are bookkeeping, so lists and statistics leave them out. */
export const IS_LISTED_RUN = sql<boolean>`runs.mode != 'recheck'`;

/** `audience` wins: a row from version 0.1.0 has a placeholder incident beside it. */
export function parseDestination(
  row: Pick<Tables['runs'], 'incident_id' | 'audience'>,
): Destination | undefined {
  if (row.audience) return { audience: audienceSchema.parse(JSON.parse(row.audience)) };
  return row.incident_id ? { incident_id: row.incident_id } : undefined;
}

export function destinationColumns({ incident_id, audience }: Destination) {
  return { incident_id, audience: audience && JSON.stringify(audience) };
}

export function parseRun(row: Selectable<Tables['runs']>): Run {
  const base = {
    id: row.id,
    request: runRequestSchema.parse(JSON.parse(row.request)),
    destination: parseDestination(row),
    uses_model: row.max_cost_usd > 0,
    is_pending: row.settled === 0,
    waiting: row.waiting ?? undefined,
    launched_at: row.launched_at ?? undefined,
    pod: row.pod ?? undefined,
    has_claimed_patch: row.patch_key !== null,
    created_at: row.created_at,
    started_at: row.started_at ?? undefined,
    spent: { turns: row.turns, cost_usd: row.cost_usd },
    checkpoint: row.checkpoint ? diagnosisSchema.parse(JSON.parse(row.checkpoint)) : undefined,
  };
  switch (row.state) {
    case 'queued':
      return { ...base, state: 'queued' };
    case 'running':
      return { ...base, state: 'running', started_at: z.string().parse(row.started_at) };
    case 'ended': {
      const report = reportSchema.parse(JSON.parse(row.report ?? 'null'));
      return { ...base, state: 'ended', ended_at: z.string().parse(row.ended_at), report };
    }
  }
}

export function hashParts(...parts: unknown[]): string {
  return hash('sha256', JSON.stringify(parts));
}

export function iso(time: number): string {
  return new Date(time).toISOString();
}
