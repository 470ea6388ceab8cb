import type { Octokit } from '@octokit/rest';
import { z } from 'zod';
import { githubToken, isApp, teamReviewToken } from '../../../lib/clients/github/auth.js';
import { parseGithubRemote } from '../../../lib/clients/github/repo.js';
import { type GithubRepo, runBranchName } from '../../../lib/contracts/run-spec.js';
import { isRemote } from '../../config/locations.js';
import {
  CHECK_TIMEOUT_MS,
  type CheckResult,
  type CheckResults,
  type Deployment,
  distinctBranches,
  fail,
  failure,
  ok,
  skip,
  warn,
} from '../check.js';

const GRANT = "Give the token write access to this repository's contents and pull requests.";

export async function* checkGithub({ config, pipelines, env }: Deployment): CheckResults {
  const remotes = distinctBranches(pipelines).filter(({ repo }) => isRemote(repo));
  if (remotes.length === 0) return yield skip('No pipeline names a remote repository.');
  if (config.workflows.every(({ mode = config.mode }) => mode === 'diagnose')) {
    return yield skip('In diagnose mode nothing is pushed.');
  }
  for (const { repo, branch } of remotes) {
    const github = parseGithubRemote(repo, config.github_api_url);
    const hasTeam = pipelines.some(
      (each) => each.repo === repo && /^@?[\w-]+\/[\w.-]+$/.test(each.owner ?? ''),
    );
    try {
      if (github) yield* checkRepo(github, branch, env);
      if (github && hasTeam && isApp(env)) yield await checkTeamReviews(github, env);
    } catch (error) {
      yield failure(repo, `Check that the token is current and that the branch exists. ${GRANT}`)(error);
    }
  }
}

async function* checkRepo(
  github: GithubRepo,
  given: string | undefined,
  env: NodeJS.ProcessEnv,
): CheckResults {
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
  const { githubClient } = await import('../../../lib/clients/github/client.js');
  const client = githubClient(github.api_url, token, signal);
  const { repos } = client.rest;
  const { data: repository } = await repos.get({ owner, repo });
  const { default_branch } = z.object({ default_branch: z.string() }).parse(repository);
  yield (await canPush(github, token, signal))
    ? ok(`The token can push to ${name}.`)
    : fail(`The token cannot push to ${name}.`, GRANT);

  const branch = given ?? default_branch;
  const { data } = await repos.getBranch({ owner, repo, branch });
  const isProtected = z.object({ protected: z.boolean() }).parse(data).protected;
  yield isProtected
    ? ok(`${branch} of ${name} is protected.`)
    : warn(
        `${branch} of ${name} is not protected, so a token that can push can also merge.`,
        'Protect the branch, and require a review.',
      );
  yield* checkSignatures(client, github, { branch, isProtected }, env);
}

async function* checkSignatures(
  client: Octokit,
  { api_url, owner, repo }: GithubRepo,
  { branch, isProtected }: { branch: string; isProtected: boolean },
  env: NodeJS.ProcessEnv,
): CheckResults {
  const { protectionRequiresSignatures, rulesetRequiresSignatures } =
    await import('../../../lib/clients/github/rules.js');
  const base = { owner, repo, branch };
  const onPush = await rulesetRequiresSignatures(client, { ...base, branch: runBranchName('doctor') });
  const isRequired =
    onPush ||
    (await rulesetRequiresSignatures(client, base)) ||
    (isProtected && (await protectionRequiresSignatures(client, base)));
  const where = `${onPush ? runBranchName('*') : branch} of ${owner}/${repo}`;
  if (isRequired === undefined) return yield skip(`Could not read whether ${where} requires signed commits.`);
  if (!isRequired) return;
  const rule = `${where} requires signed commits`;
  if (!isApp(env)) {
    return yield warn(
      `${rule}, and a token's are not signed, so a fix cannot be ${onPush ? 'pushed' : 'merged as it is'}.`,
      'Publish as a GitHub App (GITHUB_APP_ID), whose commits GitHub signs.',
    );
  }
  yield api_url.endsWith('/api/v3')
    ? warn(
        `${rule}, and GitHub Enterprise Server signs an App's only if it is set up to.`,
        'Check that web commit signing is on.',
      )
    : ok(`${rule}, and GitHub signs the App's.`);
}

async function checkTeamReviews(github: GithubRepo, env: NodeJS.ProcessEnv): Promise<CheckResult> {
  return (await teamReviewToken(github, env, AbortSignal.timeout(CHECK_TIMEOUT_MS)))
    ? ok(`The App can ask the teams of ${github.owner} for a review.`)
    : warn(
        `The App cannot ask the teams of ${github.owner} for a review.`,
        "Give it read access to the organisation's members, and accept that in its installation.",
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
