import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import type { z } from 'zod';
import { messageOf, UsageError } from '../lib/util/errors.js';
import { errorSchema } from '../orchestrator/triggers/request-schemas.js';
import { printable } from './terminal.js';

const TIMEOUT_MS = 15_000;

interface Request<T> {
  url: URL;
  body: string;
  key?: string;
  answer: z.ZodType<T>;
}

export function urlOption(): Option {
  return new Option('--url <URL>', "the server's address; its token is MIDWATCH_TOKEN").env('MIDWATCH_URL');
}

export function endpoint(base: string | undefined, path: string): URL {
  const address = `${base?.trim().replace(/\/+$/, '')}${path}`;
  if (/^https?:\/\/[^@]+$/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new UsageError(
    'Set MIDWATCH_URL or --url to the address of `midwatch serve`, with http:// or https:// and no password.',
  );
}

/** Safe to repeat: the server counts one invocation once. */
export async function deliver<T>(request: Request<T>, retries: number): Promise<T> {
  const { url } = request;
  for (let attempt = 0; ; attempt++) {
    try {
      return await post(request);
    } catch (error) {
      if (error instanceof UsageError) throw error;
      const why = `${url.origin} did not take the request: ${messageOf((error as Error).cause ?? error)}.`;
      if (attempt >= retries) throw new Error(`${why} Check that \`midwatch serve\` runs there.`);
      console.error(printable(`${why} Trying again.`));
      await sleep(Math.min(2 ** attempt, 30) * 1000);
    }
  }
}

async function post<T>({ url, body, key, answer: schema }: Request<T>): Promise<T> {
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
  const answer: unknown = await response.json().catch(() => undefined);
  const accepted = schema.safeParse(answer).data;
  if (accepted) return accepted;
  const why = errorSchema.safeParse(answer).data?.error ?? 'Is that the address of `midwatch serve`?';
  throw new UsageError(`${url.origin} answered ${status}. ${why}`);
}
