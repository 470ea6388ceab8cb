import pRetry, { type RetryContext } from 'p-retry';
import { errorMessage, Outage } from '../../lib/util/errors.js';
import { type Git, type GitOptions, openGit } from '../../lib/util/git.js';

const RETRIES = { retries: 2, minTimeout: 1000, factor: 4 };
const SILENT_SECONDS = '60';

/** Git has one exit code for every failure, so only its message shows that one is temporary. */
const TRANSIENT = new RegExp(
  [
    /(returned error:|RPC failed; HTTP) (408|429|5\d\d)|RPC failed; curl/,
    /Operation too slow|timed out|Empty reply|Recv failure|Send failure|transfer closed/,
    /Connection (reset|refused|closed)|Failed to connect|Could not resolve host/,
    /SSL_ERROR_SYSCALL|TLS connection was non-properly terminated|early EOF/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'i',
);

/**
 * As `openGit`, but a stalled transfer times out, and a failed one is retried.
 * If a push succeeded but its response was lost, the retry does nothing.
 */
export function remoteGitIn(dir: string, { env, signal }: GitOptions = {}): Git {
  // Without these, git waits on a silent server forever.
  const stallLimits = {
    GIT_HTTP_LOW_SPEED_LIMIT: '1',
    GIT_HTTP_LOW_SPEED_TIME: process.env.GIT_HTTP_LOW_SPEED_TIME ?? SILENT_SECONDS,
  };
  const git = openGit(dir, { env: { ...stallLimits, ...env, LC_ALL: 'C' }, signal });
  return (command, ...args) => {
    const isTransient = (error: unknown) =>
      /^(fetch|push|ls-remote)$/.test(command) && TRANSIENT.test(errorMessage(error));
    const options = { ...RETRIES, shouldRetry: ({ error }: RetryContext) => isTransient(error), signal };
    return pRetry(() => git(command, ...args), options).catch((error: unknown) => {
      if (!isTransient(error)) throw error;
      throw new Outage(`git ${command} failed ${RETRIES.retries + 1} times: ${errorMessage(error)}`);
    });
  };
}
