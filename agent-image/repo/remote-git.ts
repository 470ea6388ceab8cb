import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../lib/util/errors.js';
import { type Git, gitIn, type GitOptions } from '../../lib/util/git.js';
import { Outage } from '../../lib/util/outage.js';

const WAITS_MS = [1000, 4000];
const SILENT_SECONDS = '60';

/** Git exits alike for every failure, so only its words tell an outage from a refusal. */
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
 * As `gitIn`, but a transfer that stalls is ended, and one that fails on the way is tried again.
 * Repeating a push that arrived unheard changes nothing: git finds the branch up to date.
 */
export function remoteGitIn(dir: string, { env, signal }: GitOptions = {}): Git {
  // Without these, git waits on a silent server for ever.
  const patience = {
    GIT_HTTP_LOW_SPEED_LIMIT: '1',
    GIT_HTTP_LOW_SPEED_TIME: process.env.GIT_HTTP_LOW_SPEED_TIME ?? SILENT_SECONDS,
  };
  const git = gitIn(dir, { env: { ...patience, ...env, LC_ALL: 'C' }, signal });
  return async (command, ...args) => {
    for (let failures = 1; ; failures++) {
      try {
        return await git(command, ...args);
      } catch (error) {
        const said = messageOf(error);
        if (!/^(fetch|push|ls-remote)$/.test(command) || !TRANSIENT.test(said)) throw error;
        const waitMs = WAITS_MS[failures - 1];
        if (!waitMs) throw new Outage(`git ${command} failed ${failures} times: ${said}`);
        await sleep(waitMs, undefined, { signal });
      }
    }
  };
}
