import { tmpdir } from 'node:os';
import { githubToken } from '../../../lib/clients/github/auth.js';
import { parseGithubRemote } from '../../../lib/clients/github/repo.js';
import { gitCredentials, openGit } from '../../../lib/util/git.js';
import { isRemote } from '../../config/locations.js';
import {
  CHECK_TIMEOUT_MS,
  type CheckResults,
  type Deployment,
  distinctBranches,
  fail,
  failure,
  ok,
  warn,
} from '../check.js';

/** Connects to each repository as the checkout stage does. */
export async function* checkGit(deployment: Deployment): CheckResults {
  for (const { repo, branch } of distinctBranches(deployment.pipelines)) {
    yield await checkRead(deployment, repo, branch).catch(
      failure(`Cannot read ${repo}`, `Check the pipeline's "repo", and the credential's access to it.`),
    );
  }
}

async function checkRead({ config, env }: Deployment, repo: string, branch?: string) {
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  const github = isRemote(repo) ? parseGithubRemote(repo, config.github_api_url) : undefined;
  const token = github && (await githubToken(github, 'read', env, signal));
  const usesAgent = env.SSH_AUTH_SOCK && !/^(https?|git):/i.test(repo);
  if (isRemote(repo) && !repo.startsWith('file:') && !token && !usesAgent) {
    return warn(
      `${repo} was not tried: there is no credential.`,
      'Unless it is public, set GITHUB_READ_TOKEN.',
    );
  }
  const git = openGit(tmpdir(), { env: github && gitCredentials(github.git_url, token), signal });
  const url = token && github ? github.git_url : repo;
  const found = await git('ls-remote', '--', url, branch ? `refs/heads/${branch}` : 'HEAD');
  return found.trim()
    ? ok(`Can read ${branch ?? 'HEAD'} of ${repo}.`)
    : fail(`${repo} has no ${branch ? `branch ${branch}` : 'HEAD'}.`, `Check the pipeline's "branch".`);
}
