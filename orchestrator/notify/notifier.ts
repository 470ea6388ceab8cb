import { createHash } from 'node:crypto';
import type { Notice } from '../store/notice.js';

export const SEND_TIMEOUT_MS = 10_000;

export interface Delivery {
  notice: Notice;
  /** What was last given to `remember` for this notice, or `{}`. */
  memory: unknown;
  /** Durable once it resolves. It throws when another dispatcher has taken the notice over. */
  remember(this: void, memory: object): Promise<void>;
}

export interface Notifier {
  /** Makes the channel match the notice, and can be repeated. A number is when to be called again. */
  deliver(delivery: Delivery): Promise<number | undefined>;
}

/** The service asked every caller to wait. */
export class RateLimited extends Error {
  constructor(readonly waitMs: number) {
    super(`Rate limited for ${waitMs / 1000} seconds.`);
  }
}

/** A short, stable name that is safe in any header or id. */
export function hashTag(...parts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);
}
