import { enqueueNotice } from '../store/outbox.js';
import { iso } from '../store/tables.js';
import type { IncidentStore } from '../store/incident-store.js';

const PROBE_EVERY_MS = 10 * 60_000;

/** Stops launching on a fault that every run would hit. People hear of it once, however long it lasts. */
export async function tripBreaker(
  incidentStore: IncidentStore,
  fault: string,
  incidentId: string,
): Promise<void> {
  const { tx, now, time } = incidentStore;
  const { fault_since } = await breakerOf(incidentStore);
  const state = {
    fault: JSON.stringify(fault),
    fault_since: fault_since ?? time,
    probe_at: iso(now + PROBE_EVERY_MS),
  };
  await tx.updateTable('dispatch').set(state).execute();
  if (fault_since) return;
  const { audience } = await incidentStore.get(incidentId);
  const text = `${fault}\nFailures wait in the queue. midwatch tries one of them every 10 minutes, and when it restarts.`;
  await enqueueNotice(
    tx,
    { kind: 'alert', id: `breaker-${now}`, audience, title: 'midwatch has paused its runs', text },
    now,
  );
}

/** A run that started after the fault, and did not hit it, shows that it is gone. */
export async function resetBreaker({ tx }: IncidentStore, runStartedAt: string): Promise<void> {
  const closed = { fault: null, fault_since: null, probe_at: null };
  await tx.updateTable('dispatch').set(closed).where('fault_since', '<', runStartedAt).execute();
}

export function breakerOf({ tx }: Pick<IncidentStore, 'tx'>) {
  return tx.selectFrom('dispatch').selectAll().executeTakeFirstOrThrow();
}

/** A restart may have brought a new key. */
export async function probeNow({ tx, time }: IncidentStore): Promise<void> {
  await tx.updateTable('dispatch').set({ probe_at: time }).where('fault', 'is not', null).execute();
}
