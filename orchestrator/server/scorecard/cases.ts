import type { Outcome } from '../../../lib/contracts/run-report.js';
import type { BriefRun } from '../../store/run-history.js';
import type { Tables } from '../../store/tables.js';

export type CaseKind = 'repair' | 'scan' | 'revert';

/** `null` is unknown, or not yet. */
export interface PullRequestScore {
  run_id: string;
  pipeline_id: string;
  kind: CaseKind;
  opened_at: string;
  state: Tables['pull_requests']['state'] | null;
  /** A branch that was never published, so it has no state. */
  is_local: boolean;
  merged: boolean | null;
  reverted: boolean | null;
  /** From the first alert. Only a repair has one. */
  seconds_to_pr: number | null;
  seconds_to_first_review: number | null;
  /** Until a person merged or closed it. */
  review_seconds: number | null;
  follow_ups: number;
  /** With the runs that led to it, and those that followed it up. */
  turns: number;
  cost_usd: number;
}

/** A failure, a scan or a revert, with every run that followed from it. */
export interface Case {
  kind: CaseKind;
  pipeline_id: string;
  began_at: string;
  /** 0 when a person started it. */
  alerts: number;
  /** Of its latest run that has ended, follow-ups aside. */
  outcome: Outcome | null;
  turns: number;
  cost_usd: number;
  prs: PullRequestScore[];
}

/** The runs come oldest first. What follows a run from before them belongs to that earlier time, and is left out. */
export async function groupIntoCases(pages: AsyncIterable<BriefRun[]>): Promise<Case[]> {
  const cases: Case[] = [];
  const byRun = new Map<string, Case>();
  const byIncident = new Map<string, Case>();
  function add(run: BriefRun): void {
    const isFollowUp = run.mode === 'follow_up' || run.mode === 'verify';
    const kind = run.mode === 'scan' || run.mode === 'revert' ? run.mode : 'repair';
    const joined = byIncident.get(run.merged_into ?? '');
    let owner =
      kind === 'repair'
        ? (joined ?? byRun.get(run.earlier_id ?? '') ?? byIncident.get(run.incident_id ?? ''))
        : undefined;
    if (kind === 'repair' && (run.earlier_id || isFollowUp) && !owner) return;
    // A repair that a chain starts after a scan is a case of its own.
    if (!owner || (!isFollowUp && owner.kind !== kind)) {
      owner = newCase(run, kind);
      cases.push(owner);
      if (kind === 'repair' && run.incident_id) byIncident.set(run.incident_id, owner);
    }
    byRun.set(run.id, owner);
    if (isFollowUp) addFollowUp(owner, run);
    else if (!joined) addRun(owner, run);
    owner.turns += run.turns;
    owner.cost_usd += run.cost_usd;
  }
  for await (const runs of pages) runs.forEach(add);
  return cases;
}

function newCase({ pipeline_id, created_at: began_at, ...run }: BriefRun, kind: CaseKind): Case {
  // Those of a merged incident are counted in the one that it joined.
  const alerts = run.merged_into ? 0 : (run.alerts ?? 0);
  return { kind, pipeline_id, began_at, alerts, outcome: null, turns: 0, cost_usd: 0, prs: [] };
}

function addFollowUp({ prs }: Case, run: BriefRun): void {
  const pr = prs.find(({ run_id }) => run_id === run.earlier_id);
  if (!pr) return;
  if (run.mode === 'follow_up') pr.follow_ups += 1;
  pr.turns += run.turns;
  pr.cost_usd = rounded(pr.cost_usd + run.cost_usd);
}

function addRun(owner: Case, run: BriefRun): void {
  owner.outcome = run.outcome ?? owner.outcome;
  if (run.outcome !== 'pull_request' || !run.ended_at) return;
  const isUnknown = run.pr_state === 'open' && run.number === null && run.is_stale;
  const is_local = run.is_local === 1 && (run.pr_state ?? 'open') === 'open';
  const state = isUnknown || is_local ? null : run.pr_state;
  // What led to an earlier pull request is already counted there.
  const before = owner.prs.length === 0 ? owner : { turns: 0, cost_usd: 0 };
  owner.prs.push({
    run_id: run.id,
    pipeline_id: run.pipeline_id,
    kind: owner.kind,
    opened_at: run.ended_at,
    state,
    is_local,
    merged: state === null || state === 'open' ? null : state === 'merged',
    reverted: state === 'merged' ? run.reverted_at !== null : null,
    seconds_to_pr: owner.kind === 'repair' ? secondsBetween(owner.began_at, run.ended_at) : null,
    seconds_to_first_review: secondsBetween(run.ended_at, run.first_review_at),
    review_seconds:
      state === 'merged' || state === 'closed' ? secondsBetween(run.ended_at, run.closed_at) : null,
    follow_ups: 0,
    turns: before.turns + run.turns,
    cost_usd: rounded(before.cost_usd + run.cost_usd),
  });
}

/** Never negative, though GitHub's clock may be behind ours. */
function secondsBetween(from: string, to: string | null): number | null {
  return to ? Math.max(0, Math.round((Date.parse(to) - Date.parse(from)) / 1000)) : null;
}

/** Without the noise of binary fractions. */
export function rounded(amount: number): number {
  return Math.round(amount * 1e6) / 1e6;
}
