import type { GithubRepo } from '../../contracts/run-spec.js';

/** The variables that can yield a token that pushes. */
export const PUSH_VARIABLES = [
  'GITHUB_TOKEN',
  'GITHUB_APP_ID',
  'GITHUB_APP_PRIVATE_KEY',
  'GITHUB_APP_PRIVATE_KEY_FILE',
  'GITHUB_APP_INSTALLATION_ID',
];

export function isApp(env: NodeJS.ProcessEnv): boolean {
  return Boolean(env.GITHUB_APP_ID?.trim());
}

/**
 * A token for git and for the API, or `undefined` when the environment holds no credential.
 * An App wins over GITHUB_TOKEN, which many shells and CI jobs set for other purposes.
 * `comment` is the dispatcher's. Without a credential for comments, it falls back on the read token.
 */
export async function githubToken(
  repo: GithubRepo,
  access: 'read' | 'comment' | 'status' | 'write',
  env: NodeJS.ProcessEnv = process.env,
  signal?: AbortSignal,
): Promise<string | undefined> {
  if (access === 'comment') return commentToken(repo, env, signal);
  const readToken = env.GITHUB_READ_TOKEN?.trim();
  if (access === 'read' && readToken) return readToken;
  if (!isApp(env)) return env.GITHUB_TOKEN?.trim() || undefined;
  const { installationToken } = await import('./app.js');
  return installationToken(repo, access, env, signal);
}

async function commentToken(repo: GithubRepo, env: NodeJS.ProcessEnv, signal?: AbortSignal) {
  const own = env.GITHUB_COMMENT_TOKEN?.trim();
  if (own) return own;
  // Only a missing permission falls back: after a transient error, the weaker token would be cached needlessly.
  return (await tokenIfGranted(repo, 'comment', env, signal)) ?? githubToken(repo, 'read', env, signal);
}

/** An App's token that can ask a team for a review, or `undefined` without an App that may read members. */
export function teamReviewToken(repo: GithubRepo, env: NodeJS.ProcessEnv, signal?: AbortSignal) {
  return tokenIfGranted(repo, 'teamReview', env, signal);
}

async function tokenIfGranted(
  repo: GithubRepo,
  access: 'comment' | 'teamReview',
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
) {
  if (!isApp(env)) return undefined;
  const { installationToken } = await import('./app.js');
  const { httpStatus } = await import('./client.js');
  return installationToken(repo, access, env, signal).catch((error: unknown) => {
    // 422 is an App without one of the permissions.
    if (error instanceof Error && httpStatus(error.cause) === 422) return undefined;
    throw error;
  });
}
