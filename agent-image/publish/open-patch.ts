import { githubPulls } from '../../lib/clients/github/pulls.js';
import { BRANCH_PREFIX } from '../../lib/contracts/branch-names.js';
import { hashPatch } from '../../lib/contracts/follow-up.js';
import type { SameAs } from '../../lib/contracts/run-report.js';
import type { Job } from '../job.js';
import type { FixCommit } from './commit.js';
import type { GithubRemote } from './remote-branch.js';

/**
 * Finds another run's open pull request that has the commit's patch. The dispatcher knows only its own runs, and
 * this one may come from a laptop, or from a try whose last response was lost.
 */
export async function findOpenPatch(
  { signal }: Job,
  { workspace, repo, token }: GithubRemote,
  commit: FixCommit,
  base: string,
): Promise<SameAs | undefined> {
  const git = workspace.withToken(token);
  const others = (await githubPulls(repo, token, signal).listOpen(base)).filter(
    ({ head }) => BRANCH_PREFIX.test(head.ref) && head.ref !== commit.branch,
  );
  if (others.length === 0) return undefined;
  // A pattern, so that a branch that was deleted just now is no error.
  await git('fetch', '--no-tags', '--', repo.git_url, '+refs/heads/midwatch*:refs/open/midwatch*');
  for (const { head, html_url } of others) {
    const range = `${commit.base}...refs/open/${head.ref}`;
    const diff = await git('diff', '--no-renames', '--text', range, '--').catch(() => '');
    if (hashPatch(diff) === hashPatch(commit.diff))
      return { run_id: head.ref.replace(BRANCH_PREFIX, ''), branch: head.ref, pull_request_url: html_url };
  }
  return undefined;
}
