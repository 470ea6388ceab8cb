// Production's reports are kept from before the merge is known, since a poll can be later than a deployment.
import { isDeepStrictEqual } from 'node:util';
import { causeOf, isSameCause, nodeName } from '../incidents/cause.js';
import type { IncidentStore } from '../store/incident-store.js';
import type { EndedRun } from '../store/run.js';
import { iso } from '../store/tables.js';
import type { Trigger } from '../incidents/trigger.js';
import { endedRun } from './earlier.js';
import { pollSoon, keyOf, type Pull, pullOf, pulls, type Result, savePull } from '../store/pull-requests.js';

const MAX_RESULTS = 40;

export async function fileResult(incidentStore: IncidentStore, trigger: Trigger): Promise<void> {
  // A request for a new look says nothing about production.
  if (trigger.is_fresh) return;
  const watching = pulls(incidentStore.tx)
    .where('pipeline', '=', keyOf(trigger.pipeline_id))
    .where('phase', 'is not', null);
  for (const pull of (await watching.execute()).map(pullOf)) {
    const result = pull.kind !== 'revert' && (await resultOf(incidentStore, pull, trigger));
    if (!result) continue;
    // The oldest are kept too: they say what was failing before the merge.
    if (pull.results.push(result) > MAX_RESULTS) pull.results.splice(MAX_RESULTS / 4, 1);
    if (result.passed && pull.kind === 'repair') pull.has_passed = true;
    await savePull(incidentStore.tx, pull);
    if (result.passed || pull.state === 'merged')
      await pollSoon(incidentStore.tx, incidentStore.now).where('run_id', '=', pull.run_id).execute();
  }
}

async function resultOf(
  incidentStore: IncidentStore,
  pull: Pull,
  trigger: Trigger,
): Promise<Result | undefined> {
  const { status, failures, invocation } = trigger;
  const opener = await endedRun(incidentStore.runs, pull.run_id);
  const { target } = opener.request.failure;
  if (invocation.target && target && invocation.target !== target) return undefined;
  const { symptom, extent } = opener.report;
  const { steps = [], tables = [] } =
    (await endedRun(incidentStore.runs, pull.proof_run_id)).report.proof ?? {};

  const { causes } = await incidentStore.get(pull.incident_id);
  const mended = [...causes, ...(symptom ? [causeOf(symptom)] : [])];
  const failed = failures.filter(({ is_victim }) => !is_victim).map(causeOf);
  const same = failed.filter((cause) =>
    mended.some((old) => isSameCause(old, cause) || (old.node === cause.node && !cause.error)),
  );
  // What the proof saw fail, or never ran, is no surprise.
  const foreseen = steps.filter(({ after }) => after === 'fail').map(({ name }) => nodeName(name));
  const reached = [...[...steps, ...tables].map(({ name }) => name), ...(extent?.covers ?? [])]
    .map(nodeName)
    .concat(mended.map(({ node }) => node))
    .filter((node) => !foreseen.includes(node));
  const failing = failed.filter((cause) => !same.includes(cause) && reached.includes(cause.node));
  const isBlind = status === 'failed' && failures.length === 0;
  const persists = pull.kind === 'repair' && (isBlind || same.length > 0);
  const isBad = persists || failing.length > 0;
  const own = mended.map(({ node }) => node);
  const passed = isBad
    ? undefined
    : passOf(
        trigger,
        opener,
        own,
        tables.map(({ name }) => nodeName(name)),
      );
  if (!isBad && !passed) return undefined;
  return {
    at: iso(
      Math.min(Date.parse(invocation.started_at ?? trigger.at ?? incidentStore.time), incidentStore.now),
    ),
    received_at: incidentStore.time,
    commit: invocation.commit?.slice(0, 64),
    passed,
    persists,
    failing: failing.map(({ node }) => node).slice(0, 20),
  };
}

function passOf(
  trigger: Trigger,
  { request }: EndedRun,
  mended: string[],
  tables: string[],
): Result['passed'] {
  const { status, invocation } = trigger;
  const passed = new Set(trigger.passed?.map(nodeName));
  if (trigger.passed) {
    if (!(mended.length > 0 ? mended : tables).some((node) => passed.has(node))) return undefined;
    return tables.every((node) => passed.has(node)) ? 'all' : 'part';
  }
  const selection = [invocation.select, invocation.exclude];
  const isRepeat = isDeepStrictEqual(selection, [request.failure.select, request.failure.exclude]);
  return status === 'succeeded' && (isRepeat || !selection.some(Boolean)) ? 'all' : undefined;
}
