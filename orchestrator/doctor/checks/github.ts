import { z } from 'zod';
import { githubToken } from '../../../lib/forge/github-auth.js';
import { githubRepoOf } from '../../../lib/forge/github-repo.js';
import type { GithubRepo } from '../../../lib/run-spec.js';
import { isRemote } from '../../config/locations.js';
import {
  branchesOf,
  CHECK_TIMEOUT_MS,
  fail,
  failure,
  ok,
  skip,
  warn,
  type Deployment,
  type Findings,
} from '../check.js';

const GRANT = "Give the token write access to this repository's contents and pull requests.";

export async function* checkGithub({ config, pipelines, env }: Deployment): Findings {
  const remotes = branchesOf(pipelines).filter(({ repo }) => isRemote(repo));
  if (remotes.length === 0) return yield skip('No pipeline names a remote repository.');
  if (config.workflows.every(({ mode = config.mode }) => mode === 'diagnose')) {
    return yield skip('In diagnose mode nothing is pushed.');
  }
  for (const { repo, branch } of remotes) {
    const github = githubRepoOf(repo, config.github_api_url);
    try {
      if (github) yield* checkRepo(github, branch, env);
    } catch (error) {
      yield failure(repo, `Check that the token is current and that the branch exists. ${GRANT}`)(error);
    }
  }
}

async function* checkRepo(github: GithubRepo, given: string | undefined, env: NodeJS.ProcessEnv): Findings {
  const { owner, repo } = github;
  const name = `${owner}/${repo}`;
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  const token = await githubToken(github, 'write', env, signal);
  if (!token) {
    return yield warn(
      `No pull request can be opened on ${name}.`,
      'Set GITHUB_TOKEN, or GITHUB_APP_ID with its key.',
    );
  }
  const { githubClient } = await import('../../../lib/forge/github-client.js');
  const { repos } = githubClient(github.api_url, token, signal).rest;
  const { default_branch } = z
    .object({ default_branch: z.string() })
    .parse((await repos.get({ owner, repo })).data);
  yield (await canPush(github, token, signal))
    ? ok(`The token can push to ${name}.`)
    : fail(`The token cannot push to ${name}.`, GRANT);

  const branch = given ?? default_branch;
  const { data } = await repos.getBranch({ owner, repo, branch });
  yield z.object({ protected: z.boolean() }).parse(data).protected
    ? ok(`${branch} of ${name} is protected.`)
    : warn(
        `${branch} of ${name} is not protected, so a token that can push can also merge.`,
        'Protect the branch, and require a review.',
      );
}

/** The first request of a push, which changes nothing. The API's `permissions` are the user's, not the token's. */
async function canPush({ git_url }: GithubRepo, token: string, signal: AbortSignal): Promise<boolean> {
  const headers = { authorization: `Basic ${Buffer.from(`x-access-token:${token}`).toString('base64')}` };
  const response = await fetch(`${git_url}/info/refs?service=git-receive-pack`, { headers, signal });
  await response.body?.cancel();
  if (response.status >= 500) throw new Error(`The server answered ${response.status}.`);
  return response.ok;
}
