import { isDeepStrictEqual } from 'node:util';
import type { Incident } from '../store/incident-store.js';
import type { Transaction } from '../store/transaction.js';
import { nodeName } from './cause.js';
import type { Trigger } from './trigger.js';

/** Closes the incidents that this invocation shows to be fixed. A failed one can show that too. */
export async function closeFixedIncidents(tx: Transaction, scope: string, trigger: Trigger): Promise<void> {
  if (trigger.status === 'failed' && !trigger.passed?.length) return;
  const passed = trigger.passed && new Set(trigger.passed.map(nodeName));
  for (const { node } of trigger.failures) passed?.delete(nodeName(node));
  for (const incident of await tx.incidents.listOpen(scope)) {
    if (incident.is_refused || !showsFixed(trigger, passed, incident)) continue;
    // After a merge, it is the comparison with the proof that closes it.
    if (!(await tx.incidents.isKeptOpen(incident.id, 'success')))
      await tx.incidents.close(incident, 'success');
  }
}

function showsFixed(
  { status, at, invocation }: Trigger,
  passed: Set<string> | undefined,
  incident: Incident,
): boolean {
  const { failure, failed_at, causes } = incident;
  const isOlder = at !== undefined && failed_at !== undefined && Date.parse(at) < Date.parse(failed_at);
  const isOtherTarget = invocation.target && failure.target && invocation.target !== failure.target;
  if (isOlder || isOtherTarget) return false;
  if (passed && causes.length > 0) return causes.some(({ node }) => passed.has(node));
  const isWhole = !invocation.select && !invocation.exclude;
  const isRepeat = isDeepStrictEqual(
    [invocation.select, invocation.exclude],
    [failure.select, failure.exclude],
  );
  return status === 'succeeded' && (isWhole || isRepeat);
}
