import { z } from 'zod';
import { diagnosisSchema, reportSchema, type Outcome, type Stage } from '../../lib/run-report.js';
import { runRequestSchema, type Run } from '../run.js';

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
  };
  run_events: { run_id: string; seq: number; at: string; stage: Stage; event: string };
}

export function runOf(row: Tables['runs']): Run {
  const base = {
    id: row.id,
    request: runRequestSchema.parse(JSON.parse(row.request)),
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
