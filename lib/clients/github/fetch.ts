const REQUEST_TIMEOUT_MS = 30_000;
/** GitHub's advice for a limit that names no time. */
const DEFAULT_WAIT_SECONDS = 60;

/** The `fetch` that Octokit is given. It resolves only with a whole answer. */
export function githubFetch(signal?: AbortSignal) {
  return async (url: string, init: RequestInit): Promise<Response> => {
    const timeout = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const response = await fetch(url, {
      ...init,
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    // Octokit takes a body that breaks off for an empty one, and so a list of pull requests for none.
    await response.clone().arrayBuffer();
    return response.status === 429 ? asSpentQuota(response) : response;
  };
}

/** The throttling plugin waits out a 429 only in GitHub's own words, which a proxy in front does not use. */
function asSpentQuota(response: Response): Response {
  const headers = new Headers(response.headers);
  if (headers.get('x-ratelimit-remaining') === '0') return response;
  const seconds = Number(headers.get('retry-after')) || DEFAULT_WAIT_SECONDS;
  headers.set('x-ratelimit-remaining', '0');
  headers.set('x-ratelimit-reset', String(Math.floor(Date.now() / 1000 + seconds)));
  return new Response(response.body, { status: response.status, headers });
}
