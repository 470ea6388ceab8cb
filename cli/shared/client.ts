import { Option } from 'commander';
import pRetry, { AbortError } from 'p-retry';
import type { z } from 'zod';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { errorSchema } from '../../orchestrator/http/http-error.js';
import { printable } from './terminal.js';

const TIMEOUT_MS = 15_000;

interface ServerRequest<T> {
  url: URL;
  body: string;
  key?: string;
  schema: z.ZodType<T>;
}

export function urlOption(): Option {
  const description = 'the URL of `midwatch serve`, called with $MIDWATCH_TOKEN';
  return new Option('--url <URL>', description).env('MIDWATCH_URL');
}

export function serverUrl(base: string | undefined, path: string): URL {
  const address = `${base?.trim().replace(/\/+$/, '')}${path}`;
  if (/^https?:\/\/[^@]+$/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UsageError(
    'Set MIDWATCH_URL or --url to the address of `midwatch serve`, with http:// or https:// and no password.',
  );
}

/** Safe to retry: the server deduplicates by invocation or by idempotency key. */
export function postWithRetries<T>(request: ServerRequest<T>, retries: number): Promise<T> {
  const attempt = (attemptNumber: number) =>
    post(request).catch((error: unknown) => {
      if (error instanceof UsageError) throw new AbortError(error);
      const why = `The request to ${request.url.origin} failed: ${errorMessage((error as Error).cause ?? error)}.`;
      if (attemptNumber <= retries) console.error(printable(`${why} Trying again.`));
      throw new Error(`${why} Check that \`midwatch serve\` runs there.`);
    });
  return pRetry(attempt, { retries, maxTimeout: 30_000 });
}

async function post<T>({ url, body, key, schema }: ServerRequest<T>): Promise<T> {
  const token = process.env.MIDWATCH_TOKEN?.trim();
  const response = await fetch(url, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      ...(key && { 'idempotency-key': key }),
      ...(token && { authorization: `Bearer ${token}` }),
    },
    body,
    redirect: 'manual',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { status } = response;
  if (status >= 500 || status === 408 || status === 429) throw new Error(`HTTP ${status}`);
  const json: unknown = await response.json().catch(() => undefined);
  const accepted = schema.safeParse(json).data;
  if (accepted) return accepted;
  const why = errorSchema.safeParse(json).data?.error ?? 'Is that the address of `midwatch serve`?';
  throw new UsageError(`${url.origin} returned ${status}. ${why}`);
}
