import { z } from 'zod';
import { runPageUrl } from '../../lib/contracts/run-spec.js';
import type { Step } from '../config/next-schema.js';
import { type ChainRow, findChainRow, saveChainRow } from '../store/chains.js';
import type { Incident } from '../store/incident-store.js';
import { enqueueNotice } from '../store/outbox.js';
import type { EndedRun } from '../store/run.js';
import type { Transaction } from '../store/transaction.js';

const factsSchema = z.object({
  decided_by: z.string().optional(),
  feedback: z.string().optional(),
  next_run_id: z.string().optional(),
  /** Why it ended without a decision. */
  reason: z.string().optional(),
});

/** The link between a run that has ended and the next one. While it waits, it is only this row. */
export interface Chain extends z.infer<typeof factsSchema> {
  run: EndedRun;
  /** Absent when the workflow names nothing for this outcome. */
  step?: Step;
  /** Absent for a scan or a manual run. */
  incident?: Incident;
  state: ChainRow['state'];
  expires_at: string | null;
}

export async function loadChain(tx: Transaction, row: ChainRow): Promise<Chain | undefined> {
  const run = await tx.runs.get(row.run_id);
  if (run.state !== 'ended') return undefined;
  const incidentId = run.destination?.incident_id;
  const isCancelled = run.report.stopped?.reason === 'cancel';
  return {
    ...factsSchema.parse(JSON.parse(row.facts)),
    run,
    step: isCancelled ? undefined : run.request.next?.[run.report.outcome],
    incident: incidentId ? await tx.incidents.get(incidentId) : undefined,
    state: row.state,
    expires_at: row.expires_at,
  };
}

export async function findChain(tx: Transaction, runId: string): Promise<Chain | undefined> {
  const row = await findChainRow(tx.db, runId);
  return row && loadChain(tx, row);
}

export function listApprovers({ step, run }: Chain): string[] {
  return step?.approvers?.length ? step.approvers : [run.request.pipeline.owner ?? []].flat();
}

export function describeDecision({ state, decided_by, reason }: Chain): string {
  if (state === 'continued') return `${decided_by} approved it.`;
  if (state === 'rejected') return `${decided_by} rejected it.`;
  return state === 'expired' ? 'Nobody decided in time.' : (reason ?? 'It has ended.');
}

/** It also queues the request for approval, or the edit of it, so that the two cannot disagree. */
export async function saveChain(tx: Transaction, chain: Chain): Promise<Chain> {
  const { run, step, state, expires_at } = chain;
  const facts = factsSchema.parse(chain);
  await saveChainRow(tx.db, { run_id: run.id, state, expires_at, facts: JSON.stringify(facts) });
  if (!run.destination || !step?.after || !expires_at) return chain;
  const audience = await tx.incidents.loadAudience(run.destination);
  await enqueueNotice(tx, {
    kind: 'approval',
    id: `approval ${run.id}`,
    audience: { ...audience, email: [...(audience.email ?? []), ...listApprovers(chain)] },
    pipeline_id: run.request.pipeline.id,
    run_id: run.id,
    url: runPageUrl(run.id, run.request),
    root_cause: run.report.root_cause,
    patch: run.report.patch,
    next: step.workflow,
    needs_feedback: step.after === 'feedback',
    approvers: listApprovers(chain),
    expires_at,
    fate: state === 'waiting' ? undefined : describeDecision(chain),
    feedback: facts.feedback,
  });
  return chain;
}
