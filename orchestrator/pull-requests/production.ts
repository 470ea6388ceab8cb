// After the merge: an incident ends when production has run the fix and looks as its proof predicted.
// Production's reports are kept from before the merge is known, since a poll can be later than a deployment.
import type { Failure } from '../../lib/contracts/run-spec.js';
import { clip } from '../../lib/util/text.js';
import { queueRun } from '../dispatch/queue.js';
import { isSameCause, nodeName, toCause } from '../incidents/cause.js';
import { coversSelection, isOtherTarget } from '../incidents/successes.js';
import type { Trigger } from '../incidents/trigger.js';
import type { ProductionProblem, ProductionResult } from '../store/pull-request-facts.js';
import { pollSoon } from '../store/pull-request-polls.js';
import { listWatching, type PullRequest, savePullRequest, WATCH_MS } from '../store/pull-requests.js';
import type { EndedRun } from '../store/run.js';
import { iso } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';
import { describeEarlierRun, inheritRequest, loadEndedRun } from './earlier.js';
import { revertCommandLine } from './revert.js';
import type { PullRequestSnapshot } from './snapshot.js';
import { notify } from './updates.js';

const MAX_RESULTS = 40;
const MAX_ERROR_LENGTH = 500;
/** GitHub gives the time of a merge in whole seconds. */
const CLOCK_MS = 1000;
/** For a source that reports one node at a time: how long the rest have to run, and to fail. */
const REST_OF_RUN_MS = 10 * 60_000;
const WATCH_RESOLVED_MS = 60 * 60_000;
const MAX_VERIFICATIONS = 3;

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
  const { node } = (persists ? same[0] : failing[0]) ?? {};
  const { error } = failures.find((failed) => nodeName(failed.node) === node) ?? trigger;
  return {
    at: iso(Math.min(Date.parse(invocation.started_at ?? trigger.at ?? tx.time), tx.now)),
    received_at: tx.time,
    commit: invocation.commit?.slice(0, 64),
    passed,
    persists,
    failing: failing.map(({ node }) => node).slice(0, 20),
    node: persists ? node : undefined,
    error: isBad && error ? clip(error, MAX_ERROR_LENGTH) : undefined,
  };
}

function classifyPass(trigger: Trigger, failure: Failure, fixed: string[], tables: string[]) {
  if (!trigger.passed)
    return trigger.status === 'succeeded' && coversSelection(trigger.invocation, failure) ? 'all' : undefined;
  const passed = new Set(trigger.passed.map(nodeName));
  if (!(fixed.length > 0 ? fixed : tables).some((node) => passed.has(node))) return undefined;
  return tables.every((node) => passed.has(node)) ? 'all' : 'part';
}

export async function evaluateProduction(
  tx: Transaction,
  pr: PullRequest,
  containsMerge: PullRequestSnapshot['containsMerge'],
): Promise<void> {
  if (!pr.phase) return;
  const mergedAt = Date.parse(pr.closed_at ?? tx.time);
  for (const result of pr.results) {
    // One that came during this poll waits for the next.
    if (result.has_fix !== undefined || (result.commit && !containsMerge.has(result.commit))) continue;
    result.has_fix = containsMerge.get(result.commit ?? '') ?? Date.parse(result.at) >= mergedAt + CLOCK_MS;
  }
  if (pr.results.some(({ has_fix }) => has_fix === undefined)) return;

  const fresh = pr.results.filter(
    ({ has_fix, received_at }) => has_fix && received_at > (pr.judged_at ?? ''),
  );
  const problem = fresh.map((result) => describeProblem(pr, result)).findLast(Boolean);
  const latest = fresh.at(-1);
  if (problem && !latest?.passed) {
    pr.judged_at = latest?.received_at;
    if (pr.phase !== 'worse') await markWorse(tx, pr, problem);
    return;
  }
  if (pr.busy_run_id) return;
  const passes = fresh.filter(({ passed }) => passed);
  const hasWaitedForRest = Date.parse(passes[0]?.received_at ?? '') + REST_OF_RUN_MS <= tx.now;
  if (pr.phase !== 'resolved' && (hasWaitedForRest || passes.some(({ passed }) => passed === 'all'))) {
    pr.judged_at = latest?.received_at;
    return queueVerification(tx, pr);
  }
  const until = pr.resolved_at ? Date.parse(pr.resolved_at) + WATCH_RESOLVED_MS : mergedAt + WATCH_MS;
  if (tx.now < until) return;
  if (pr.phase === 'merged') {
    const text =
      'No production run has been reported in the 7 days since the merge, so the fix was not checked.';
    await notify(tx, pr, { id: `${pr.run_id}-unchecked`, text });
  }
  pr.phase = null;
}

function describeProblem(pr: PullRequest, result: ProductionResult): ProductionProblem | undefined {
  const { persists, failing, node, error, at } = result;
  if (persists)
    return { text: `The pipeline still fails after the merge${node ? `, in ${node}` : ''}.`, at, error };
  const before = pr.results.filter(({ has_fix }) => !has_fix);
  const old = before
    .slice(before.findLastIndex(({ passed }) => passed === 'all') + 1)
    .flatMap((one) => one.failing);
  const fresh = failing.filter((node) => !old.includes(node));
  if (fresh.length === 0) return undefined;
  const text = `Since the merge, something that the fix reaches newly fails: ${fresh.join(', ')}.`;
  return { text, at, error: fresh[0] === failing[0] ? error : undefined };
}

async function queueVerification(tx: Transaction, pr: PullRequest): Promise<void> {
  // The proof's numbers go out of date, so after a few mismatches the incident goes back to the ordinary rules.
  if (pr.verifications >= MAX_VERIFICATIONS) return void (pr.phase = null);
  const original = await loadEndedRun(tx.runs, pr.run_id);
  const earlier = await describeEarlierRun(tx.runs, original, pr);
  pr.verifications += 1;
  const request = { ...inheritRequest(original), publish: false, instructions: '', earlier };
  pr.busy_run_id = await queueRun(tx, { ...request, mode: 'verify' }, pr.destination, { usesModel: false });
}

export async function recordVerification(tx: Transaction, pr: PullRequest, run: EndedRun): Promise<void> {
  const { outcome, root_cause, stopped } = run.report;
  if (pr.phase !== 'merged' && pr.phase !== 'worse') return;
  if (outcome === 'escalate') {
    if (pr.phase === 'worse') return;
    const text = `The pipeline passed, but production is not as the proof predicted. ${root_cause}`;
    return markWorse(tx, pr, { text, at: run.ended_at });
  }
  const hasFailedSince = pr.results.some(
    (result) => result.received_at > run.created_at && result.has_fix && describeProblem(pr, result),
  );
  const isChecked = outcome === 'nothing_to_do';
  if (hasFailedSince || (!isChecked && pr.phase === 'worse')) return;
  Object.assign(pr, { phase: 'resolved', resolved_at: tx.time });
  const text = isChecked
    ? `The pipeline passed with the fix. ${root_cause}`
    : `The pipeline passed with the fix, but production could not be compared with the proof. ${stopped?.message ?? root_cause}`;
  await notify(tx, pr, { id: run.id, text }, { pull_request: 'merged' });
  const incident = pr.destination.incident_id && (await tx.incidents.get(pr.destination.incident_id));
  if (incident && !incident.closed) await tx.incidents.close(incident, 'success');
}

async function markWorse(tx: Transaction, pr: PullRequest, problem: ProductionProblem): Promise<void> {
  Object.assign(pr, { phase: 'worse', problem, resolved_at: undefined });
  const run = await tx.runs.get(pr.run_id);
  if (pr.destination.incident_id) await tx.incidents.reopen(pr.destination.incident_id);
  const update = {
    id: `${pr.run_id}-worse-${tx.now}`,
    title: 'production has a problem after a merge',
    text: `${problem.text} If the fix is at fault, this command opens a pull request that reverts it.`,
    url: pr.url,
    command: revertCommandLine(pr.run_id, true, run.destination && run.request.public_url),
    is_urgent: true,
  };
  await notify(tx, pr, update, { pull_request: 'worse' });
}
