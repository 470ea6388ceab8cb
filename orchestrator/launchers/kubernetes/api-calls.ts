import {
  ApiException,
  type ConfigurationOptions,
  Observable,
  type RequestContext,
} from '@kubernetes/client-node';
import { z } from 'zod';
import { errorMessage, Outage } from '../../../lib/util/errors.js';
import { clip } from '../../../lib/util/text.js';

const REQUEST_TIMEOUT_MS = 10_000;
const MAX_PAUSE_MS = 60_000;

/** Adds what the client lacks: a timeout, `Retry-After`, and readable errors. */
export class ApiCalls {
  private pause?: { until: number; error: Error };

  /** Returns `undefined` for the `expected` error status. */
  async make<T>(send: (options: ConfigurationOptions) => Promise<T>, expected?: number) {
    if (this.pause && Date.now() < this.pause.until) throw this.pause.error;
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    try {
      return await send(withSignal(signal));
    } catch (cause) {
      if (signal.aborted) throw new Outage('The API server did not answer.');
      if (!(cause instanceof ApiException))
        throw new Outage(`The API server is out of reach: ${errorMessage(cause)}`);
      if (cause.code === expected) return undefined;
      const message = `The API server answered ${cause.code}: ${clip(parseErrorMessage(cause.body), 1000)}`;
      if (cause.code !== 429 && cause.code < 500) throw new Error(message);
      const error = new Outage(message);
      const waitMs = Math.min(Number(cause.headers['retry-after']) * 1000, MAX_PAUSE_MS);
      if (waitMs) this.pause = { until: Date.now() + waitMs, error };
      throw error;
    }
  }
}

/** A request that is not aborted would keep its connection, and might still arrive. */
function withSignal(signal: AbortSignal): ConfigurationOptions {
  const pass = <T>(value: T) => new Observable(Promise.resolve(value));
  function pre(request: RequestContext) {
    request.setSignal(signal);
    return pass(request);
  }
  return { middleware: [{ pre, post: pass }] };
}

function parseErrorMessage(body: unknown): string {
  try {
    return z.object({ message: z.string() }).parse(JSON.parse(String(body))).message;
  } catch {
    return String(body);
  }
}
