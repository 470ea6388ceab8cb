import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;
let yieldedAt = 0;

/** Runs each piece of work after the one before has ended, however that one ended. */
export function inTurns(): <T>(work: () => Promise<T>) => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}

/** A loop that lets the process answer requests every few milliseconds. So does a long series of short ones. */
export async function forEachYielding<T>(items: Iterable<T>, visit: (item: T) => unknown): Promise<void> {
  for (const item of items) {
    visit(item);
    if (performance.now() - yieldedAt < SLICE_MS) continue;
    await setImmediate();
    yieldedAt = performance.now();
  }
}
