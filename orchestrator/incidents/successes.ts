import { isDeepStrictEqual } from 'node:util';
import { isHeld } from '../pull-requests/updates.js';
import type { Trigger } from './trigger.js';
import { nodeName } from './cause.js';
import type { Incident, IncidentStore } from '../store/incident-store.js';

/** Closes the incidents that this invocation shows to be over. A failed one can show that too. */
export async function fileSuccesses(
  incidentStore: IncidentStore,
  scope: string,
  trigger: Trigger,
): Promise<void> {
  if (trigger.status === 'failed' && !trigger.passed?.length) return;
  const passed = trigger.passed && new Set(trigger.passed.map(nodeName));
  for (const { node } of trigger.failures) passed?.delete(nodeName(node));
  for (const incident of await incidentStore.openIn(scope)) {
    if (incident.is_refused || !shows(trigger, passed, incident)) continue;
    // After a merge, it is the comparison with the proof that closes it.
    if (!(await isHeld(incidentStore.tx, incident.id, 'success')))
      await incidentStore.close(incident, 'success');
  }
}

function shows(
  { status, at, invocation }: Trigger,
  passed: Set<string> | undefined,
  incident: Incident,
): boolean {
  const { failure, failed_at, causes } = incident;
  const isOlder = at !== undefined && failed_at !== undefined && Date.parse(at) < Date.parse(failed_at);
  const isElsewhere = invocation.target && failure.target && invocation.target !== failure.target;
  if (isOlder || isElsewhere) return false;
  if (passed && causes.length > 0) return causes.some(({ node }) => passed.has(node));
  const isWhole = !invocation.select && !invocation.exclude;
  const isRepeat = isDeepStrictEqual(
    [invocation.select, invocation.exclude],
    [failure.select, failure.exclude],
  );
  return status === 'succeeded' && (isWhole || isRepeat);
}
