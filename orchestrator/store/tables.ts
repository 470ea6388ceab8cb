import type { Generated, Selectable } from 'kysely';
import { z } from 'zod';
import { diagnosisSchema, reportSchema, type Outcome, type Stage } from '../../lib/contracts/run-report.js';
import type { SmellStatus } from '../../lib/contracts/scan.js';
import { runRequestSchema, type Run, type RunRequest } from './run.js';
import type { OutboxTable } from './outbox.js';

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
    /** The dispatcher that answers for the run, until all that was launched for it is removed. */
    holder: string | null;
    held_until: string | null;
    /** `null` for a run that a person started by hand. Only the others are queued and limited. */
    incident_id: string | null;
    mode: Generated<NonNullable<RunRequest['mode']>>;
    max_cost_usd: Generated<number>;
    /** Why it is still queued. */
    waiting: string | null;
    /** The fault of the deployment that sent it back to the queue. */
    fault: string | null;
    /** 1 once its incident has taken in its ending. */
    settled: Generated<number>;
    pull_request: 'open' | 'closed' | null;
    launched_at: string | null;
    /** The uid of the one pod that may report. */
    pod: string | null;
    /** The request's `earlier.run_id`, where an index can find it. */
    earlier_id: string | null;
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
  triggers: { id: string; received_at: string; body: string; run_ids: string };
  /** One row. It is the lock for grouping and admission, and the breaker. */
  dispatch: {
    id: number;
    fault: string | null;
    fault_since: string | null;
    probe_at: string | null;
    job_key: string | null;
  };
  outbox: OutboxTable;
  /** When an outside source was last read, and how far. */
  polls: { name: string; polled_at: string; state: string };
  /** The production tasks that midwatch has re-run. */
  task_retries: { id: string; task: string; at: string };
  /** The findings that a project's scans have told. */
  scan_findings: { project: string; id: string; file: string; status: SmellStatus };
  /** For each workflow and project: when a scan was last asked for, and the kind of failure that people know of. */
  scans: { scope: string; asked_at: string; asked_by: 'schedule' | 'request'; told_problem: string | null };
  /** What became of the pull request that a run opened. */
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
    /** What the dispatcher still watches for. `unseen`: the forge has yet to answer. `null`: nothing. */
    phase: 'unseen' | 'open' | 'merged' | 'worse' | 'resolved' | null;
    /** Whose thread hears of it, and whose queue its later runs use. */
    incident_id: string | null;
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
  /** Clicks that Slack has sent. `action` is null once it is dealt with; the row stays to refuse a replay. */
  slack_actions: { id: string; received_at: string; action: string | null };
  run_events: { run_id: string; seq: number; at: string; stage: Stage; event: string };
}

export function runOf(row: Selectable<Tables['runs']>): Run {
  const base = {
    id: row.id,
    request: runRequestSchema.parse(JSON.parse(row.request)),
    incident_id: row.incident_id ?? undefined,
    waiting: row.waiting ?? undefined,
    launched_at: row.launched_at ?? undefined,
    pod: row.pod ?? undefined,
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

export function iso(time: number): string {
  return new Date(time).toISOString();
}
