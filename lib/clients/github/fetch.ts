const REQUEST_TIMEOUT_MS = 30_000;
/** GitHub's advice for a limit that names no time. */
const DEFAULT_WAIT_SECONDS = 60;

/** The `fetch` that Octokit is given. It resolves only with a complete response. */
export function githubFetch(signal?: AbortSignal) {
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
