// Production's reports are kept from before the merge is known, since a poll can be later than a deployment.
import type { Failure } from '../../lib/contracts/run-spec.js';
import { isSameCause, nodeName, toCause } from '../incidents/cause.js';
import { coversSelection, isOtherTarget } from '../incidents/successes.js';
import type { Trigger } from '../incidents/trigger.js';
import {
  listWatching,
  pollSoon,
  type ProductionResult,
  type PullRequest,
  savePullRequest,
} from '../store/pull-requests.js';
import { iso } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';
import { loadEndedRun } from './earlier.js';

const MAX_RESULTS = 40;

export async function recordProductionResult(tx: Transaction, trigger: Trigger): Promise<void> {
  // A request for a new run says nothing about production.
  if (trigger.is_fresh) return;
  for (const pr of await listWatching(tx.db, trigger.pipeline_id)) {
    const result = pr.kind !== 'revert' && (await toProductionResult(tx, pr, trigger));
    if (!result) continue;
    // The oldest are kept too: they say what was failing before the merge.
    if (pr.results.push(result) > MAX_RESULTS) pr.results.splice(MAX_RESULTS / 4, 1);
    if (result.passed && pr.kind === 'repair') pr.has_passed = true;
    await savePullRequest(tx.db, pr);
    if (result.passed || pr.state === 'merged') await pollSoon(tx.db, tx.now, { run_id: pr.run_id });
  }
}

async function toProductionResult(
  tx: Transaction,
  pr: PullRequest,
  trigger: Trigger,
): Promise<ProductionResult | undefined> {
  const { status, failures, invocation } = trigger;
  const original = await loadEndedRun(tx.runs, pr.run_id);
  const { failure } = original.request;
  if (isOtherTarget(invocation, failure)) return undefined;
  const { symptom, extent } = original.report;
  const { steps = [], tables = [] } = (await loadEndedRun(tx.runs, pr.proof_run_id)).report.proof ?? {};

  const { incident_id } = pr.destination;
  const causes = incident_id ? (await tx.incidents.get(incident_id)).causes : [];
  const fixed = [...causes, ...(symptom ? [toCause(symptom)] : [])];
  const fixedNodes = fixed.map(({ node }) => node);
  const failed = failures.filter(({ is_victim }) => !is_victim).map(toCause);
  const same = failed.filter((cause) =>
    fixed.some((old) => isSameCause(old, cause) || (old.node === cause.node && !cause.error)),
  );
  // A failure that the proof also saw, or in a node that it never ran, does not count.
  const expected = steps.filter(({ after }) => after === 'fail').map(({ name }) => nodeName(name));
  const reached = [...[...steps, ...tables].map(({ name }) => name), ...(extent?.covers ?? [])]
    .map(nodeName)
    .concat(fixedNodes)
    .filter((node) => !expected.includes(node));
  const failing = failed.filter((cause) => !same.includes(cause) && reached.includes(cause.node));
  const namesNoNode = status === 'failed' && failures.length === 0;
  const persists = pr.kind === 'repair' && (namesNoNode || same.length > 0);
  const isBad = persists || failing.length > 0;
  const tableNodes = tables.map(({ name }) => nodeName(name));
  const passed = isBad ? undefined : classifyPass(trigger, failure, fixedNodes, tableNodes);
  if (!isBad && !passed) return undefined;
  return {
    at: iso(Math.min(Date.parse(invocation.started_at ?? trigger.at ?? tx.time), tx.now)),
    received_at: tx.time,
    commit: invocation.commit?.slice(0, 64),
    passed,
    persists,
    failing: failing.map(({ node }) => node).slice(0, 20),
  };
}

function classifyPass(trigger: Trigger, failure: Failure, fixed: string[], tables: string[]) {
  if (!trigger.passed)
    return trigger.status === 'succeeded' && coversSelection(trigger.invocation, failure) ? 'all' : undefined;
  const passed = new Set(trigger.passed.map(nodeName));
  if (!(fixed.length > 0 ? fixed : tables).some((node) => passed.has(node))) return undefined;
  return tables.every((node) => passed.has(node)) ? 'all' : 'part';
}
