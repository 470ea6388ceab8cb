import { LogLevel, WebAPIPlatformError, WebClient, type Logger } from '@slack/web-api';
import { UsageError } from '../../../lib/util/errors.js';
import { SEND_TIMEOUT_MS } from '../notifier.js';

const ignore = () => {};
/** The SDK's own lines would break the JSON log. */
const SILENT: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  setLevel: ignore,
  setName: ignore,
  getLevel: () => LogLevel.ERROR,
};

/** After these errors, it is unknown whether the request took effect. */
const SERVER_FAULTS = /^(internal_error|fatal_error|service_unavailable|request_timeout|ratelimited)$/;

/** It never retries: only the outbox knows whether that is safe. */
export function slackClient(env: NodeJS.ProcessEnv): WebClient {
  const url = env.SLACK_API_URL?.trim();
  if (url && !/^https?:$/.test(URL.parse(url)?.protocol ?? '')) {
    throw new UsageError('SLACK_API_URL is not an http(s) URL. Correct it, or unset it.');
  }
  return new WebClient(env.SLACK_BOT_TOKEN?.trim(), {
    slackApiUrl: url ? url.replace(/\/*$/, '/') : undefined,
    timeout: SEND_TIMEOUT_MS,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    logger: SILENT,
  });
}

/** Slack's error code for a request that definitely failed, such as `missing_scope`. */
export function slackErrorCode(error: unknown): string | undefined {
  const code = error instanceof WebAPIPlatformError ? error.data.error : '';
  // The SDK gives a proxy's HTML page as the code.
  return /^\w+$/.test(code) && !SERVER_FAULTS.test(code) ? code : undefined;
}
