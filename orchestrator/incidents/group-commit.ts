import { setImmediate } from 'node:timers/promises';
import { type Books, type Ledger, withLedger } from './ledger.js';

/** Other replicas wait while a group is written. */
const MAX_GROUP = 50;

interface Waiting {
  /** Does the work, and returns what answers its caller. */
  write: (ledger: Ledger) => Promise<() => void>;
  reject: (error: unknown) => void;
}
export type Commit = <T>(work: (ledger: Ledger) => Promise<T>) => Promise<T>;

/** As `withLedger`, but work that arrives together shares one commit. Work may be rolled back and run again. */
export function groupCommit(books: Books): Commit {
  const queue: Waiting[] = [];
  let isWriting = false;

  /** Whoever's work fails is left out, and the rest goes again. */
  async function commit(group: Waiting[]): Promise<void> {
    let current: Waiting | undefined;
    try {
      const answers = await withLedger(books, async (ledger) => {
        const written = [];
        for (current of group) written.push(await current.write(ledger));
        current = undefined;
        return written;
      });
      for (const answer of answers) answer();
    } catch (error) {
      for (const { reject } of current ? [current] : group) reject(error);
      if (current) queue.unshift(...group.filter((other) => other !== current));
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

  return (work) =>
    new Promise((resolve, reject) => {
      queue.push({ write: (ledger) => work(ledger).then((result) => () => resolve(result)), reject });
      if (!isWriting) void drain();
    });
}
