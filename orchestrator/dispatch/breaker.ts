// The circuit breaker. It pauses the queue on a fault that every run would hit, such as a bad API key.
import { enqueueNotice } from '../store/outbox.js';
import { readBreaker, updateBreaker } from '../store/queue.js';
import type { Destination } from '../store/run.js';
import { iso } from '../store/tables.js';
import type { Transaction } from '../store/transaction.js';

const PROBE_EVERY_MS = 10 * 60_000;

/** People are notified once, however long the fault lasts. */
export async function tripBreaker(tx: Transaction, fault: string, destination: Destination): Promise<void> {
  const { db, now, time } = tx;
  const { fault_since } = await readBreaker(db);
  const probe_at = iso(now + PROBE_EVERY_MS);
  await updateBreaker(db, { fault: JSON.stringify(fault), fault_since: fault_since ?? time, probe_at });
  if (fault_since) return;
  const audience = await tx.incidents.loadAudience(destination);
  const text = `${fault}\nFailures wait in the queue. midwatch tries one of them every 10 minutes, and when it restarts.`;
  const title = 'midwatch has paused its runs';
  await enqueueNotice(tx, { kind: 'alert', id: `breaker-${now}`, audience, title, text });
}

/** A run that started after the fault, and did not hit it, shows that it is gone. */
export async function resetBreaker({ db }: Transaction, runStartedAt: string): Promise<void> {
  const { fault_since } = await readBreaker(db);
  if (fault_since && fault_since < runStartedAt)
    await updateBreaker(db, { fault: null, fault_since: null, probe_at: null });
}

/** A restart may have brought a new key. */
export async function probeNow({ db, time }: Transaction): Promise<void> {
  if ((await readBreaker(db)).fault) await updateBreaker(db, { probe_at: time });
}
