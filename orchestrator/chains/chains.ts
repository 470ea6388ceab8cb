import type { z } from 'zod';
import { runPageUrl } from '../../lib/contracts/run-spec.js';
import { redact } from '../../lib/util/secrets.js';
import { HOUR_MS } from '../../lib/util/time.js';
import type { Config } from '../config/config.js';
import type { Step } from '../config/next-schema.js';
import { queueRun } from '../dispatch/queue.js';
import { groupFailures } from '../incidents/grouping.js';
import { type PipelineInvocation, toPipelineInvocation } from '../incidents/invocation.js';
import type { Overrides } from '../incidents/requests.js';
import { queueScan } from '../scans/run-kind.js';
import {
  chainFactsSchema,
  type ChainRow,
  findChainRow,
  listDueChains,
  listWaitingChains,
  saveChainRow,
} from '../store/chains.js';
import type { Incident } from '../store/incident.js';
import { enqueueNotice } from '../store/outbox.js';
import { type EndedRun, summarizeRun } from '../store/run.js';
import { iso } from '../store/tables.js';
import { type StoreContext, type Transaction, withLock } from '../store/transaction.js';

/** The link between a run that has ended and the next one. While it waits, it is only this row. */
export interface Chain extends z.infer<typeof chainFactsSchema> {
  run: EndedRun;
  /** Absent when the workflow names nothing for this outcome. */
  step?: Step;
  /** Absent for a scan or a manual run. */
  incident?: Incident;
  state: ChainRow['state'];
  expires_at: string | null;
}

async function loadChain(tx: Transaction, row: ChainRow): Promise<Chain | undefined> {
  const run = await tx.runs.get(row.run_id);
  if (run.state !== 'ended') return undefined;
  const incidentId = run.destination?.incident_id;
  const isCancelled = run.report.stopped?.reason === 'cancel';
  return {
    ...chainFactsSchema.parse(JSON.parse(row.facts)),
    run,
    step: isCancelled ? undefined : run.request.next?.[run.report.outcome],
    incident: incidentId ? await tx.incidents.get(incidentId) : undefined,
    state: row.state,
    expires_at: row.expires_at,
  };
}

async function findChain(tx: Transaction, runId: string): Promise<Chain | undefined> {
  const row = await findChainRow(tx.db, runId);
  return row && loadChain(tx, row);
}

export function listApprovers({ step, run }: Pick<Chain, 'step' | 'run'>): string[] {
  return step?.approvers?.length ? step.approvers : [run.request.pipeline.owner ?? []].flat();
}

function describeDecision({ state, decided_by, reason }: Chain): string {
  if (state === 'continued') return `${decided_by} approved it.`;
  if (state === 'rejected') return `${decided_by} rejected it.`;
  return state === 'expired' ? 'Nobody decided in time.' : (reason ?? 'It has ended.');
}

/** It also queues the request for approval, or the edit of it, so that the two cannot disagree. */
async function saveChain(tx: Transaction, chain: Chain): Promise<Chain> {
  const { run, step, state, expires_at } = chain;
  const facts = chainFactsSchema.parse(chain);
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

interface Decision {
  /** The person, as the list of approvers names them. */
  by: string;
  decision: 'approve' | 'reject';
  feedback?: string;
}

/** A decision that is not accepted. Nothing has changed. */
export class DecisionError extends Error {
  constructor(
    readonly why: 'unknown' | 'not_approver' | 'not_waiting' | 'needs_feedback',
    message: string,
  ) {
    super(message);
  }
}

/** Advances each run's chain: to its next run, to a person, or to its end. */
export class Chains {
  constructor(
    private readonly stores: StoreContext,
    private readonly config: Config,
    private readonly overrides: Overrides,
  ) {}

  /** Every replica may call it, at any time. */
  async advance(): Promise<void> {
    const { db, now } = this.stores;
    for (const { run_id } of await listDueChains(db, now())) await this.advanceOne(run_id);
  }

  /** For a manual run, the caller starts `nextInvocation` when the state is `continued`. */
  advanceOne(runId: string): Promise<Chain | undefined> {
    return withLock(this.stores, async (tx) => {
      const chain = await findChain(tx, runId);
      return chain && this.transition(tx, chain);
    });
  }

  async find(runId: string): Promise<Chain | undefined> {
    return withLock(this.stores, (tx) => findChain(tx, runId));
  }

  async waiting(): Promise<Chain[]> {
    return withLock(this.stores, async (tx) => {
      const chains: Chain[] = [];
      for (const row of await listWaitingChains(tx.db))
        chains.push(...[(await loadChain(tx, row)) ?? []].flat());
      return chains.filter(({ expires_at }) => (expires_at ?? '') > tx.time);
    });
  }

  /** The first decision of an approver wins. The next run is queued, unless `callerRunsNext`. */
  decide(
    runId: string,
    { by, decision, feedback }: Decision,
    { callerRunsNext = false } = {},
  ): Promise<Chain> {
    return withLock(this.stores, async (tx) => {
      const found = await findChain(tx, runId);
      if (!found?.step?.after)
        throw new DecisionError('unknown', `Run ${runId} waits for nobody. Check that this is its whole id.`);
      const chain = await this.transition(tx, found);
      const approvers = listApprovers(chain);
      if (!approvers.some((approver) => approver.toLowerCase() === by.trim().toLowerCase()))
        throw new DecisionError('not_approver', `Only ${approvers.join(', ')} may decide on run ${runId}.`);
      if (chain.state !== 'waiting')
        throw new DecisionError('not_waiting', `Run ${runId} no longer waits: ${describeDecision(chain)}`);
      const text = feedback?.trim() ? redact(feedback.trim()) : undefined;
      const decided = { ...chain, decided_by: by.trim(), decided_at: tx.time, feedback: text };
      if (decision === 'reject') return saveChain(tx, { ...decided, state: 'rejected' });
      if (found.step.after === 'feedback' && !text)
        throw new DecisionError(
          'needs_feedback',
          `Run ${runId} needs your feedback. Say what the next run should do.`,
        );
      return this.continue(tx, decided, callerRunsNext);
    });
  }

  /** The next workflow's run, with this one's findings. */
  async nextInvocation(
    { run, step, decided_by, feedback }: Chain,
    overrides = this.overrides,
  ): Promise<PipelineInvocation> {
    const { pipeline, failure } = run.request;
    const { node, error, ...rest } = failure;
    const workflow = step?.workflow ?? '';
    const trigger = { workflow, pipeline_id: pipeline.id, invocation: rest, error, failures: [] };
    const invocation = await toPipelineInvocation(this.config, overrides, trigger);
    Object.assign(invocation.request, {
      failure: { ...invocation.request.failure, node: run.report.symptom?.node ?? node },
      earlier: summarizeRun(run),
      feedback: decided_by && feedback ? [{ author: decided_by, text: feedback }] : undefined,
    });
    return invocation;
  }

  private async transition(tx: Transaction, chain: Chain): Promise<Chain> {
    const { state, step, incident, expires_at } = chain;
    if (state !== 'running' && state !== 'waiting') return chain;
    const end = (reason?: string) => saveChain(tx, { ...chain, state: 'ended', reason });
    if (!step) return end();
    if (incident?.closed) return end('Its incident has closed.');
    if (!this.config.workflows.some(({ name }) => name === step.workflow))
      return end(`There is no workflow ${step.workflow} any more.`);
    if (state === 'waiting')
      return (expires_at ?? '') <= tx.time ? saveChain(tx, { ...chain, state: 'expired' }) : chain;
    if (!step.after) return this.continue(tx, chain, !chain.run.destination);
    const until = { expires_at: iso(tx.now + step.expires_hours * HOUR_MS) };
    if (listApprovers(chain).length > 0) return saveChain(tx, { ...chain, ...until, state: 'waiting' });
    const reason = 'Nobody can approve it. Give the pipeline an "owner", or the step "approvers".';
    return saveChain(tx, { ...chain, ...until, state: 'ended', reason });
  }

  private async continue(tx: Transaction, chain: Chain, callerRunsNext: boolean): Promise<Chain> {
    const next_run_id = callerRunsNext
      ? undefined
      : await queueNext(tx, chain, await this.nextInvocation(chain));
    return saveChain(tx, { ...chain, state: 'continued', next_run_id });
  }
}

/** The next run stays in the same incident, and so in the same thread. A scan has none to share. */
async function queueNext(
  tx: Transaction,
  { incident }: Chain,
  invocation: PipelineInvocation,
): Promise<string | undefined> {
  if (invocation.request.mode === 'scan') return queueScan(tx, invocation, 'request');
  if (!incident || incident.closed) return (await groupFailures(tx, invocation, []))[0]?.run_id;
  const options = { configError: invocation.configError };
  const run_id = await queueRun(tx, invocation.request, { incident_id: incident.id }, options);
  await tx.incidents.save({ ...incident, run_id, is_busy: true, last_alert_at: tx.time });
  return run_id;
}
