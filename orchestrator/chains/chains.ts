import { redact } from '../../lib/util/secrets.js';
import { HOUR_MS } from '../../lib/util/time.js';
import type { Config } from '../config/config.js';
import { fileFailures, type PipelineInvocation } from '../incidents/grouping.js';
import { toPipelineInvocation } from '../triggers/intake.js';
import { type StoreContext, type IncidentStore, withIncidentStore } from '../store/incident-store.js';
import type { Overrides } from '../dispatch/requests.js';
import { summaryOf } from '../store/run.js';
import { fileScan } from '../scans/requests.js';
import { iso } from '../store/tables.js';
import { approversOf, type Chain, chainOf, fateOf, findChain, saveChain } from './chain.js';

export interface Decision {
  /** The person, as the list of approvers names them. */
  by: string;
  decision: 'approve' | 'reject';
  feedback?: string;
}

/** A decision that does not count. Nothing has changed. */
export class Declined extends Error {
  constructor(
    readonly why: 'unknown' | 'not_approver' | 'not_waiting' | 'needs_feedback',
    message: string,
  ) {
    super(message);
  }
}

/** Moves each run's chain on: to its next run, to a person, or to its end. */
export class Chains {
  constructor(
    private readonly stores: StoreContext,
    private readonly config: Config,
    private readonly overrides: Overrides,
  ) {}

  /** Every replica may call it, as often as it likes. */
  async advance(): Promise<void> {
    const { db, now } = this.stores;
    const due = await db
      .selectFrom('chains')
      .innerJoin('runs', 'runs.id', 'chains.run_id')
      .leftJoin('incidents', 'incidents.id', 'runs.incident_id')
      .select('run_id')
      .where('chains.state', 'in', ['running', 'waiting'])
      .where((row) =>
        row.or([
          row.and([
            row('chains.state', '=', 'running'),
            row('runs.settled', '=', 1),
            row('incidents.id', 'is not', null),
          ]),
          row('chains.expires_at', '<=', iso(now())),
          row.and([
            row('chains.state', '=', 'waiting'),
            row('incidents.closed_at', 'is not', null),
            row('runs.mode', '!=', 'scan'),
          ]),
        ]),
      )
      .execute();
    for (const { run_id } of due) await this.advanceOne(run_id);
  }

  /** For a run that was started by hand, `continued` leaves it to the caller to start `nextOccasion`. */
  advanceOne(runId: string): Promise<Chain | undefined> {
    return withIncidentStore(this.stores, async (incidentStore) => {
      const chain = await findChain(incidentStore, runId);
      return chain && this.movedOn(incidentStore, chain);
    });
  }

  async find(runId: string): Promise<Chain | undefined> {
    return withIncidentStore(this.stores, (incidentStore) => findChain(incidentStore, runId));
  }

  async waiting(): Promise<Chain[]> {
    return withIncidentStore(this.stores, async (incidentStore) => {
      const rows = await incidentStore.tx
        .selectFrom('chains')
        .selectAll()
        .where('state', '=', 'waiting')
        .orderBy('run_id')
        .execute();
      const chains: Chain[] = [];
      for (const row of rows) chains.push(...[(await chainOf(incidentStore, row)) ?? []].flat());
      return chains.filter(({ expires_at }) => (expires_at ?? '') > incidentStore.time);
    });
  }

  /** The first decision of an approver wins. */
  decide(runId: string, { by, decision, feedback }: Decision): Promise<Chain> {
    return withIncidentStore(this.stores, async (incidentStore) => {
      const found = await findChain(incidentStore, runId);
      if (!found?.step?.after)
        throw new Declined('unknown', `Run ${runId} waits for nobody. Check that this is its whole id.`);
      const chain = await this.movedOn(incidentStore, found);
      const approvers = approversOf(chain);
      if (!approvers.some((approver) => approver.toLowerCase() === by.trim().toLowerCase()))
        throw new Declined('not_approver', `Only ${approvers.join(', ')} may decide on run ${runId}.`);
      if (chain.state !== 'waiting')
        throw new Declined('not_waiting', `Run ${runId} no longer waits: ${fateOf(chain)}`);
      const text = feedback?.trim() ? redact(feedback.trim()) : undefined;
      const decided = { ...chain, decided_by: by.trim(), feedback: text };
      if (decision === 'reject') return saveChain(incidentStore, { ...decided, state: 'rejected' });
      if (found.step.after === 'feedback' && !text)
        throw new Declined(
          'needs_feedback',
          `Run ${runId} needs your feedback. Say what the next run should do.`,
        );
      return this.continued(incidentStore, decided);
    });
  }

  /** The next workflow's run, told what this one found. */
  async nextInvocation(
    { run, step, decided_by, feedback }: Chain,
    overrides = this.overrides,
  ): Promise<PipelineInvocation> {
    const { pipeline, failure } = run.request;
    const { node, error, ...invocation } = failure;
    const trigger = {
      workflow: step?.workflow ?? '',
      pipeline_id: pipeline.id,
      invocation,
      error,
      failures: [],
    };
    const pipelineRun = await toPipelineInvocation(this.config, overrides, trigger);
    Object.assign(pipelineRun.request, {
      failure: { ...pipelineRun.request.failure, node: run.report.symptom?.node ?? node },
      earlier: summaryOf(run),
      feedback: decided_by && feedback ? [{ author: decided_by, text: feedback }] : undefined,
    });
    return pipelineRun;
  }

  private async movedOn(incidentStore: IncidentStore, chain: Chain): Promise<Chain> {
    const { state, step, incident, expires_at, run } = chain;
    if (state !== 'running' && state !== 'waiting') return chain;
    const end = (reason?: string) => saveChain(incidentStore, { ...chain, state: 'ended', reason });
    if (!step) return end();
    if (incident?.closed && run.request.mode !== 'scan') return end('Its incident has closed.');
    if (!this.config.workflows.some(({ name }) => name === step.workflow))
      return end(`There is no workflow ${step.workflow} any more.`);
    if (state === 'waiting')
      return (expires_at ?? '') <= incidentStore.time
        ? saveChain(incidentStore, { ...chain, state: 'expired' })
        : chain;
    if (!step.after) return this.continued(incidentStore, chain);
    const until = { expires_at: iso(incidentStore.now + step.expires_hours * HOUR_MS) };
    if (approversOf(chain).length > 0)
      return saveChain(incidentStore, { ...chain, ...until, state: 'waiting' });
    const reason = 'Nobody can approve it. Give the pipeline an "owner", or the step "approvers".';
    return saveChain(incidentStore, { ...chain, ...until, state: 'ended', reason });
  }

  private async continued(incidentStore: IncidentStore, chain: Chain): Promise<Chain> {
    const { incident } = chain;
    const next_run_id = incident && (await queued(incidentStore, chain, await this.nextInvocation(chain)));
    return saveChain(incidentStore, { ...chain, state: 'continued', next_run_id });
  }
}

/** The next run stays in the same incident, and so in the same thread. A scan has none to share. */
async function queued(
  incidentStore: IncidentStore,
  { incident }: Chain,
  pipelineRun: PipelineInvocation,
): Promise<string | undefined> {
  if (pipelineRun.request.mode === 'scan') return fileScan(incidentStore, pipelineRun, 'request');
  if (!incident || incident.closed) return (await fileFailures(incidentStore, pipelineRun, []))[0]?.run_id;
  const run_id = await incidentStore.runs.create(pipelineRun.request, { incident_id: incident.id });
  if (pipelineRun.refusal)
    await incidentStore.runs.stop(run_id, { reason: 'usage', message: pipelineRun.refusal });
  await incidentStore.save({ ...incident, run_id, is_busy: true, last_alert_at: incidentStore.time });
  return run_id;
}
