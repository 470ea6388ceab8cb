import { redact } from '../../lib/util/secrets.js';
import { HOUR_MS } from '../../lib/util/time.js';
import type { Config } from '../config/config.js';
import { fileFailures, type Occasion } from '../incidents/grouping.js';
import { occasionOf } from '../incidents/intake.js';
import { type Books, type Ledger, withLedger } from '../store/incident-store.js';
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
    private readonly books: Books,
    private readonly config: Config,
    private readonly overrides: Overrides,
  ) {}

  /** Every replica may call it, as often as it likes. */
  async advance(): Promise<void> {
    const { db, now } = this.books;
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
    return withLedger(this.books, async (ledger) => {
      const chain = await findChain(ledger, runId);
      return chain && this.movedOn(ledger, chain);
    });
  }

  async find(runId: string): Promise<Chain | undefined> {
    return withLedger(this.books, (ledger) => findChain(ledger, runId));
  }

  async waiting(): Promise<Chain[]> {
    return withLedger(this.books, async (ledger) => {
      const rows = await ledger.tx
        .selectFrom('chains')
        .selectAll()
        .where('state', '=', 'waiting')
        .orderBy('run_id')
        .execute();
      const chains: Chain[] = [];
      for (const row of rows) chains.push(...[(await chainOf(ledger, row)) ?? []].flat());
      return chains.filter(({ expires_at }) => (expires_at ?? '') > ledger.time);
    });
  }

  /** The first decision of an approver wins. */
  decide(runId: string, { by, decision, feedback }: Decision): Promise<Chain> {
    return withLedger(this.books, async (ledger) => {
      const found = await findChain(ledger, runId);
      if (!found?.step?.after)
        throw new Declined('unknown', `Run ${runId} waits for nobody. Check that this is its whole id.`);
      const chain = await this.movedOn(ledger, found);
      const approvers = approversOf(chain);
      if (!approvers.some((approver) => approver.toLowerCase() === by.trim().toLowerCase()))
        throw new Declined('not_approver', `Only ${approvers.join(', ')} may decide on run ${runId}.`);
      if (chain.state !== 'waiting')
        throw new Declined('not_waiting', `Run ${runId} no longer waits: ${fateOf(chain)}`);
      const text = feedback?.trim() ? redact(feedback.trim()) : undefined;
      const decided = { ...chain, decided_by: by.trim(), feedback: text };
      if (decision === 'reject') return saveChain(ledger, { ...decided, state: 'rejected' });
      if (found.step.after === 'feedback' && !text)
        throw new Declined(
          'needs_feedback',
          `Run ${runId} needs your feedback. Say what the next run should do.`,
        );
      return this.continued(ledger, decided);
    });
  }

  /** The next workflow's run, told what this one found. */
  async nextOccasion(
    { run, step, decided_by, feedback }: Chain,
    overrides = this.overrides,
  ): Promise<Occasion> {
    const { pipeline, failure } = run.request;
    const { node, error, ...invocation } = failure;
    const trigger = {
      workflow: step?.workflow ?? '',
      pipeline_id: pipeline.id,
      invocation,
      error,
      failures: [],
    };
    const occasion = await occasionOf(this.config, overrides, trigger);
    Object.assign(occasion.request, {
      failure: { ...occasion.request.failure, node: run.report.symptom?.node ?? node },
      earlier: summaryOf(run),
      feedback: decided_by && feedback ? [{ author: decided_by, text: feedback }] : undefined,
    });
    return occasion;
  }

  private async movedOn(ledger: Ledger, chain: Chain): Promise<Chain> {
    const { state, step, incident, expires_at, run } = chain;
    if (state !== 'running' && state !== 'waiting') return chain;
    const end = (reason?: string) => saveChain(ledger, { ...chain, state: 'ended', reason });
    if (!step) return end();
    if (incident?.closed && run.request.mode !== 'scan') return end('Its incident has closed.');
    if (!this.config.workflows.some(({ name }) => name === step.workflow))
      return end(`There is no workflow ${step.workflow} any more.`);
    if (state === 'waiting')
      return (expires_at ?? '') <= ledger.time ? saveChain(ledger, { ...chain, state: 'expired' }) : chain;
    if (!step.after) return this.continued(ledger, chain);
    const until = { expires_at: iso(ledger.now + step.expires_hours * HOUR_MS) };
    if (approversOf(chain).length > 0) return saveChain(ledger, { ...chain, ...until, state: 'waiting' });
    const reason = 'Nobody can approve it. Give the pipeline an "owner", or the step "approvers".';
    return saveChain(ledger, { ...chain, ...until, state: 'ended', reason });
  }

  private async continued(ledger: Ledger, chain: Chain): Promise<Chain> {
    const { incident } = chain;
    const next_run_id = incident && (await queued(ledger, chain, await this.nextOccasion(chain)));
    return saveChain(ledger, { ...chain, state: 'continued', next_run_id });
  }
}

/** The next run stays in the same incident, and so in the same thread. A scan has none to share. */
async function queued(ledger: Ledger, { incident }: Chain, occasion: Occasion): Promise<string | undefined> {
  if (occasion.request.mode === 'scan') return fileScan(ledger, occasion, 'request');
  if (!incident || incident.closed) return (await fileFailures(ledger, occasion, []))[0]?.run_id;
  const run_id = await ledger.runs.create(occasion.request, { incident_id: incident.id });
  if (occasion.refusal) await ledger.runs.stop(run_id, { reason: 'usage', message: occasion.refusal });
  await ledger.save({ ...incident, run_id, is_busy: true, last_alert_at: ledger.time });
  return run_id;
}
