import type { GithubRepo } from '../run-spec.js';

/** The variables that can yield a token that pushes. */
export const PUSH_VARIABLES = [
  'GITHUB_TOKEN',
  'GITHUB_APP_ID',
  'GITHUB_APP_PRIVATE_KEY',
  'GITHUB_APP_PRIVATE_KEY_FILE',
  'GITHUB_APP_INSTALLATION_ID',
];

/**
 * A token for git and for the API, or `undefined` when the environment holds no credential.
 * An App wins over GITHUB_TOKEN, which many shells and CI jobs set for other purposes.
 */
export async function githubToken(
  repo: GithubRepo,
  access: 'read' | 'write',
  env: NodeJS.ProcessEnv = process.env,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const readToken = env.GITHUB_READ_TOKEN?.trim();
  if (access === 'read' && readToken) return readToken;
  if (!env.GITHUB_APP_ID?.trim()) return env.GITHUB_TOKEN?.trim() || undefined;
  const { installationToken } = await import('./github-app.js');
  return installationToken(repo, access, env, signal);
}
