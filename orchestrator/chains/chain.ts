import type { Selectable } from 'kysely';
import { z } from 'zod';
import { pageOf } from '../../lib/contracts/run-spec.js';
import type { Step } from '../config/next-schema.js';
import type { Incident, IncidentStore } from '../store/incident-store.js';
import type { EndedRun } from '../store/run.js';
import { enqueueNotice } from '../store/outbox.js';
import type { Tables } from '../store/tables.js';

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
  /** Absent when a person started the run by hand. */
  incident?: Incident;
  state: Tables['chains']['state'];
  expires_at: string | null;
}

export async function chainOf(
  incidentStore: IncidentStore,
  row: Selectable<Tables['chains']>,
): Promise<Chain | undefined> {
  const run = await incidentStore.runs.get(row.run_id);
  if (run.state !== 'ended') return undefined;
  const isCancelled = run.report.stopped?.reason === 'cancel';
  return {
    ...factsSchema.parse(JSON.parse(row.facts)),
    run,
    step: isCancelled ? undefined : run.request.next?.[run.report.outcome],
    incident: run.incident_id ? await incidentStore.get(run.incident_id) : undefined,
    state: row.state,
    expires_at: row.expires_at,
  };
}

export async function findChain(incidentStore: IncidentStore, runId: string): Promise<Chain | undefined> {
  const row = await incidentStore.tx
    .selectFrom('chains')
    .selectAll()
    .where('run_id', '=', runId)
    .executeTakeFirst();
  return row && chainOf(incidentStore, row);
}

export function approversOf({ step, run }: Chain): string[] {
  return step?.approvers?.length ? step.approvers : [run.request.pipeline.owner ?? []].flat();
}

export function fateOf({ state, decided_by, reason }: Chain): string {
  if (state === 'continued') return `${decided_by} approved it.`;
  if (state === 'rejected') return `${decided_by} turned it down.`;
  return state === 'expired' ? 'Nobody decided in time.' : (reason ?? 'It has ended.');
}

/** It also queues the request for approval, or the edit of it, so that the two cannot disagree. */
export async function saveChain(incidentStore: IncidentStore, chain: Chain): Promise<Chain> {
  const { run, step, incident, state, expires_at } = chain;
  const facts = factsSchema.parse(chain);
  await incidentStore.tx
    .updateTable('chains')
    .set({ state, expires_at, facts: JSON.stringify(facts) })
    .where('run_id', '=', run.id)
    .execute();
  if (!incident || !step?.after || !expires_at) return chain;
  await enqueueNotice(
    incidentStore.tx,
    {
      kind: 'approval',
      id: `approval ${run.id}`,
      audience: { ...incident.audience, email: [...(incident.audience.email ?? []), ...approversOf(chain)] },
      pipeline_id: run.request.pipeline.id,
      run_id: run.id,
      url: pageOf(run.id, run.request),
      root_cause: run.report.root_cause,
      patch: run.report.patch,
      next: step.workflow,
      needs_feedback: step.after === 'feedback',
      approvers: approversOf(chain),
      expires_at,
      fate: state === 'waiting' ? undefined : fateOf(chain),
      feedback: facts.feedback,
    },
    incidentStore.now,
  );
  return chain;
}
