import { errorMessage } from '../../lib/util/errors.js';
import { type Git, gitCredentials, openGit } from '../../lib/util/git.js';
import type { PullRequestEvent } from './event.js';

const DEPTHS = ['--depth=100', '--depth=1000'];

/** actions/checkout fetches only the merge commit. This fetches the base and the head, back to their merge base. */
export async function fetchCommits(root: string, event: PullRequestEvent, token: string): Promise<void> {
  const [base, head] = [event.base.sha, event.head.sha];
  const git = openGit(root, { env: buildCredentials(event.github.git_url, token) });
  for (const depth of [...DEPTHS, '--unshallow']) {
    const isShallow = (await git('rev-parse', '--is-shallow-repository')).trim() === 'true';
    if (await hasMergeBase(git, base, head, isShallow)) return;
    const options = ['--no-tags', '--no-recurse-submodules', ...(isShallow ? [depth] : [])];
    await git('fetch', ...options, 'origin', base, head).catch((error: unknown) => {
      throw new Error(
        `Cannot fetch the pull request's commits. The job needs "contents: read". ${errorMessage(error)}`,
      );
    });
  }
}

/** A merge base can be trusted only if neither side's own history is truncated. */
function hasMergeBase(git: Git, base: string, head: string, isShallow: boolean): Promise<boolean> {
  return git('rev-list', '--max-parents=0', `${base}...${head}`).then(
    (roots) => !isShallow || roots.trim() === '',
    () => false,
  );
}

/** An empty value first drops the header that actions/checkout may have left: GitHub refuses two. */
function buildCredentials(url: string, token: string): Record<string, string> {
  const { GIT_CONFIG_KEY_0: key = '', GIT_CONFIG_VALUE_0: header = '' } = gitCredentials(url, token);
  return {
    GIT_CONFIG_COUNT: '2',
    GIT_CONFIG_KEY_0: key,
    GIT_CONFIG_VALUE_0: '',
    GIT_CONFIG_KEY_1: key,
    GIT_CONFIG_VALUE_1: header,
  };
}
