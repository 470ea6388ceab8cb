import pRetry, { AbortError } from 'p-retry';
import { z } from 'zod';
import { assignmentSchema, POD_HEADER } from '../../lib/contracts/stage-protocol.js';
import { errorMessage } from '../../lib/util/errors.js';
import type { Channel } from './run-stage.js';

const envSchema = z.object({
  MIDWATCH_JOB_URL: z.url(),
  MIDWATCH_JOB_TOKEN: z.string(),
  MIDWATCH_POD: z.string(),
});
const REQUEST_TIMEOUT_MS = 15_000;
/** Long enough for the dispatcher to be upgraded or rescheduled. */
const RETRY_FOR_MS = 5 * 60_000;
const EVERY_SECOND = { retries: Infinity, minTimeout: 1000, factor: 1 };
const GONE = 410;
/** From a proxy in between. */
const RETRIED_STATUSES = [408, 429];

/** The channel of a stage in a pod. `undefined` when the run is already over. */
export async function httpChannel(stage: string): Promise<Channel | undefined> {
  const env = envSchema.parse(process.env);
  const headers = {
    authorization: `Bearer ${env.MIDWATCH_JOB_TOKEN}`,
    'content-type': 'application/json',
    [POD_HEADER]: env.MIDWATCH_POD,
  };

  async function postOnce(url: string, body: unknown): Promise<string | undefined> {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    const { status, text } = await fetch(url, { method: 'POST', headers, body: JSON.stringify(body), signal })
      .then(async (response) => ({ status: response.status, text: await response.text() }))
      .catch((error: Error) => ({ status: 503, text: errorMessage(error.cause ?? error) }));
    if (status < 300) return text;
    if (status === GONE) return undefined;
    const error = new Error(`The dispatcher at ${url} gave ${status}: ${text}`);
    throw status >= 500 || RETRIED_STATUSES.includes(status) ? error : new AbortError(error);
  }

  function post(path: string, body: unknown) {
    const giveUpAt = Date.now() + RETRY_FOR_MS;
    const shouldRetry = () => Date.now() <= giveUpAt;
    const url = `${env.MIDWATCH_JOB_URL}/${stage}/${path}`;
    return pRetry(() => postOnce(url, body), { ...EVERY_SECOND, shouldRetry });
  }

  const assignment = await post('start', {});
  if (assignment === undefined) return undefined;
  return {
    assignment: assignmentSchema.parse(JSON.parse(assignment)),
    async send(event) {
      if (event.type === 'progress') console.log(event.message);
      return (await post('events', event)) !== undefined;
    },
  };
}
