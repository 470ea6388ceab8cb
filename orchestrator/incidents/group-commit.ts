import { setImmediate } from 'node:timers/promises';
import { BatchIncidentStore, type Subject } from '../store/intake-batch.js';
import { type StoreContext, withIncidentStore } from '../store/incident-store.js';

/** Other replicas wait while a group is written. */
const MAX_GROUP = 50;

interface Waiting {
  subject: Subject;
  /** Does the work, and returns what answers its caller. */
  write: (incidentStore: BatchIncidentStore) => Promise<() => void>;
  reject: (error: unknown) => void;
}
export type Commit = <T>(
  subject: Subject,
  work: (incidentStore: BatchIncidentStore) => Promise<T>,
) => Promise<T>;

/** As `withLedger`, but work that arrives together shares one commit. Work may be rolled back and run again. */
export function groupCommit(stores: StoreContext): Commit {
  const queue: Waiting[] = [];
  let isWriting = false;

  /** A group that fails goes again in halves, until whoever is at fault fails alone. */
  async function commit(group: Waiting[]): Promise<void> {
    let hadLock = false;
    try {
      const answers = await withIncidentStore(stores, async ({ tx, limits, now }) => {
        hadLock = true;
        const incidentStore = new BatchIncidentStore(tx, limits, now);
        await incidentStore.readAhead(group.map(({ subject }) => subject));
        const written = [];
        for (const { write } of group) written.push(await write(incidentStore));
        await incidentStore.writeBehind();
        return written;
      });
      for (const answer of answers) answer();
    } catch (error) {
      if (!hadLock || group.length === 1) return group.forEach(({ reject }) => reject(error));
      const half = Math.ceil(group.length / 2);
      await commit(group.slice(0, half));
      await commit(group.slice(half));
    }
  }

  async function drain(): Promise<void> {
    isWriting = true;
    while (queue.length > 0) {
      // Lets the requests that have already arrived join.
      await setImmediate();
      await commit(queue.splice(0, MAX_GROUP));
    }
    isWriting = false;
  }

  return (subject, work) =>
    new Promise((resolve, reject) => {
      queue.push({
        subject,
        write: (incidentStore) => work(incidentStore).then((result) => () => resolve(result)),
        reject,
      });
      if (!isWriting) void drain();
    });
}
