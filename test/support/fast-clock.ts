import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import { afterAll, vi } from 'vitest';

const TICK_MS = 10;
const realTimeout = setTimeout;

/**
 * For the whole file, timers and dates run `speed` times as fast, so the real limits are met without the wait.
 * The clock moves only while this process runs, so a busy machine does not make a server in it late.
 */
export function fastClock(speed: number) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  const ticking = setInterval(() => vi.advanceTimersByTime(TICK_MS * speed), TICK_MS);
  // Node builds these two on timers of its own.
  vi.spyOn(AbortSignal, 'timeout').mockImplementation((ms) => {
    const controller = new AbortController();
    setTimeout(() => controller.abort(new DOMException('The operation timed out', 'TimeoutError')), ms);
    return controller.signal;
  });
  vi.spyOn(timers, 'setTimeout').mockImplementation(
    (ms, value, { signal } = {}) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const abort = () => reject(signal?.reason);
        signal?.addEventListener('abort', abort);
        setTimeout(() => {
          signal?.removeEventListener('abort', abort);
          resolve(value as never);
        }, ms);
      }),
  );
  syncBuiltinESMExports();
  afterAll(() => {
    clearInterval(ticking);
    vi.restoreAllMocks();
    vi.useRealTimers();
    syncBuiltinESMExports();
  });
  return {
    setSpeed: (next: number) => void (speed = next),
    /** Jumps ahead, once what is already on the wire has arrived. */
    skip: (ms: number) => void realTimeout(() => vi.advanceTimersByTime(ms), TICK_MS),
  };
}
