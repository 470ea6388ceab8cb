import { retry } from '@octokit/plugin-retry';
import { throttling } from '@octokit/plugin-throttling';
import { Octokit } from '@octokit/rest';
import { z } from 'zod';
import { errorMessage, Outage } from '../../util/errors.js';
import { clip } from '../../util/text.js';

/** An exhausted hourly quota can mean waiting most of an hour. An error is more useful than a timeout. */
const MAX_WAIT_SECONDS = 120;
const MAX_RETRIES = 2;
const REQUEST_TIMEOUT_MS = 30_000;
/** GitHub's advice for a limit that names no time. */
const DEFAULT_WAIT_SECONDS = 60;

const ignore = () => {};
const shouldWait = (seconds: number, _request: unknown, _client: unknown, retries: number) =>
  seconds <= MAX_WAIT_SECONDS && retries < MAX_RETRIES;

/** Octokit with retries, throttling and timeouts. It is slow to load: import this file when it is needed. */
export function githubClient(apiUrl: string, token: string, signal?: AbortSignal): Octokit {
  const client = new (Octokit.plugin(retry, throttling))({
    auth: token,
    baseUrl: apiUrl,
    userAgent: 'midwatch',
    log: { debug: ignore, info: ignore, warn: ignore, error: ignore },
    // The throttling plugin retries 429, since only it obeys `retry-after`.
    retry: { retries: MAX_RETRIES, doNotRetry: [400, 401, 403, 404, 409, 410, 422, 429, 451] },
    throttle: { onRateLimit: shouldWait, onSecondaryRateLimit: shouldWait },
    request: { fetch: githubFetch(signal) },
  });
  client.hook.error('request', (error, options) => {
    const status = httpStatus(error) ?? 0;
    // GitHub also returns 403 for an exhausted quota.
    const isLimit = status === 429 || (status === 403 && /rate limit/i.test(error.message));
    if (status < 500 && !isLimit) throw error;
    const { method, url } = client.request.endpoint(options);
    // Octokit gives a request that got no answer the status 500.
    const how = 'response' in error && error.response ? `answered ${status} to` : 'did not answer';
    const what = `${method} ${new URL(url).pathname}`;
    throw new Outage(`GitHub ${how} ${what}: ${clip(errorMessage(error), 500)}`, { cause: error });
  });
  // The plugins sleep between attempts without watching any signal.
  if (signal)
    client.hook.wrap('request', (send, request) => unlessAborted(signal, async () => send(request)));
  return client;
}

function unlessAborted<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal.addEventListener('abort', abort);
    void work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}

/** The HTTP status of a request that GitHub rejected. An outage has none. */
export function httpStatus(error: unknown): number | undefined {
  return z.object({ status: z.number() }).safeParse(error).data?.status;
}

/** The token lacks a permission, so trying again will not help. */
export function isForbidden(error: unknown): boolean {
  return [403, 404].includes(httpStatus(error) ?? 0);
}

/** The `fetch` that Octokit is given. It resolves only with a complete response. */
function githubFetch(signal?: AbortSignal) {
  return async (url: string, init: RequestInit): Promise<Response> => {
    const timeout = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const response = await fetch(url, {
      ...init,
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    // Octokit treats a truncated body as empty, so a list of pull requests would look like none.
    await response.clone().arrayBuffer();
    return response.status === 429 ? addRateLimitHeaders(response) : response;
  };
}

/** The throttling plugin retries a 429 only with GitHub's rate-limit headers, which a proxy does not send. */
function addRateLimitHeaders(response: Response): Response {
  const headers = new Headers(response.headers);
  if (headers.get('x-ratelimit-remaining') === '0') return response;
  const seconds = Number(headers.get('retry-after')) || DEFAULT_WAIT_SECONDS;
  headers.set('x-ratelimit-remaining', '0');
  headers.set('x-ratelimit-reset', String(Math.floor(Date.now() / 1000 + seconds)));
  return new Response(response.body, { status: response.status, headers });
}
