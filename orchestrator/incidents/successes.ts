import { isDeepStrictEqual } from 'node:util';
import type { Failure } from '../../lib/contracts/run-spec.js';
import { isSource } from '../../lib/dbt/artifacts.js';
import type { Incident } from '../store/incident.js';
import { nodeKey } from '../store/incident-keys.js';
import type { Transaction } from '../store/transaction.js';
import { isAboutFreshness, nodeName } from './cause.js';
import type { Trigger } from './trigger.js';

/** Their success may be that of a build alone. A dbt Cloud job can even succeed after its freshness check fails. */
const BUILDS = ['dbt', 'dbt-cloud', 'openlineage'];

/** Closes the incidents that this invocation shows to be fixed. A failed one can show that too. */
export async function closeFixedIncidents(tx: Transaction, scope: string, trigger: Trigger): Promise<void> {
  if (trigger.status === 'failed' && !trigger.passed?.length) return;
  const passed = trigger.passed && new Set(trigger.passed.map(nodeName));
  for (const { node } of trigger.failures) passed?.delete(nodeName(node));
  for (const incident of await listAffected(tx, scope, passed)) {
    if (incident.is_refused || !isAbout(trigger, incident)) continue;
    if (passed && incident.failing) {
      incident.failing = incident.failing.filter((node) => !passed.has(node));
      await tx.incidents.save(incident);
    }
    if (!showsFixed(trigger, passed, incident)) continue;
    // After a merge, it is the comparison with the proof that closes it.
    if (!(await tx.incidents.isKeptOpen(incident.id, 'success')))
      await tx.incidents.close(incident, 'success');
  }
}

function listAffected({ incidents }: Transaction, scope: string, passed?: Set<string>): Promise<Incident[]> {
  if (!passed) return incidents.listOpen(scope);
  return incidents.listByKeys([undefined, ...passed].map((node) => nodeKey(scope, node)));
}

/** It is no older than the incident's last failure, and on the same target. */
function isAbout({ at, invocation }: Trigger, { failure, failed_at }: Incident): boolean {
  const isOlder = at !== undefined && failed_at !== undefined && Date.parse(at) < Date.parse(failed_at);
  return !isOlder && !isOtherTarget(invocation, failure);
}

function showsFixed(trigger: Trigger, passed: Set<string> | undefined, incident: Incident): boolean {
  const { source, status, invocation } = trigger;
  const { failure, causes, failing } = incident;
  if (passed && failing) return failing.length === 0;
  if (passed && causes.length > 0) return causes.some(({ node }) => passed.has(node));
  const isOtherCommand =
    trigger.passed?.some(isSource) || (BUILDS.includes(source) && isAboutFreshness(incident));
  return status === 'succeeded' && !isOtherCommand && coversSelection(invocation, failure);
}

export function isOtherTarget({ target }: Trigger['invocation'], failure: Failure): boolean {
  return Boolean(target && failure.target && target !== failure.target);
}

/** It ran the whole pipeline, or the same selection as the failure. */
export function coversSelection({ select, exclude }: Trigger['invocation'], failure: Failure): boolean {
  return (!select && !exclude) || isDeepStrictEqual([select, exclude], [failure.select, failure.exclude]);
}
