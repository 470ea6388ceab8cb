import { readFile } from 'node:fs/promises';
import { createAppAuth } from '@octokit/auth-app';
import { z } from 'zod';
import type { GithubRepo } from '../../contracts/run-spec.js';
import { errorMessage, Outage, UsageError } from '../../util/errors.js';
import { withoutBom } from '../../util/text.js';
import { githubClient } from './client.js';

const PERMISSIONS = {
  read: { contents: 'read', pull_requests: 'read' },
  comment: { contents: 'read', pull_requests: 'write' },
  teamReview: { pull_requests: 'write', members: 'read' },
  status: { statuses: 'write' },
  write: { contents: 'write', pull_requests: 'write' },
} as const;

/** A GitHub App's token, good for an hour, for this repository and this access only. */
export async function installationToken(
  { api_url, owner, repo }: GithubRepo,
  access: keyof typeof PERMISSIONS,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<string> {
  const appId = env.GITHUB_APP_ID?.trim() ?? '';
  const givenId = readInstallationId(env);
  const { apps } = githubClient(api_url, await signIn(appId, env), signal).rest;
  try {
    const id =
      givenId ?? z.object({ id: z.int() }).parse((await apps.getRepoInstallation({ owner, repo })).data).id;
    const { data } = await apps.createInstallationAccessToken({
      installation_id: id,
      repositories: [repo],
      permissions: PERMISSIONS[access],
    });
    return z.object({ token: z.string() }).parse(data).token;
  } catch (error) {
    if (error instanceof Outage) throw error;
    throw new Error(
      `GitHub App ${appId} could not get a token for ${owner}/${repo}: ${errorMessage(error)}\n` +
        'Check that the key belongs to this App, and that the App is installed on the repository with ' +
        `${access} access to ${Object.keys(PERMISSIONS[access]).join(' and ')}.`,
      { cause: error },
    );
  }
}

function readInstallationId(env: NodeJS.ProcessEnv): number | undefined {
  const id = env.GITHUB_APP_INSTALLATION_ID?.trim();
  if (!id) return undefined;
  if (/^\d+$/.test(id)) return Number(id);
  throw new UsageError('GITHUB_APP_INSTALLATION_ID is not a number. Unset it, and midwatch looks it up.');
}

async function signIn(appId: string, env: NodeJS.ProcessEnv): Promise<string> {
  const { GITHUB_APP_PRIVATE_KEY: inline, GITHUB_APP_PRIVATE_KEY_FILE: file } = env;
  if (!inline && !file) {
    throw new UsageError(
      'GITHUB_APP_ID is set without a key. Set GITHUB_APP_PRIVATE_KEY or GITHUB_APP_PRIVATE_KEY_FILE.',
    );
  }
  try {
    const pem = inline || (await readFile(file ?? '', 'utf8'));
    const privateKey = withoutBom(pem).replaceAll('\r\n', '\n').trim();
    return (await createAppAuth({ appId, privateKey })({ type: 'app' })).token;
  } catch (error) {
    throw new UsageError(
      `Cannot use GITHUB_APP_PRIVATE_KEY${inline ? '' : '_FILE'}: ${errorMessage(error)}\n` +
        'It must be the whole .pem file that GitHub generated for the App.',
    );
  }
}
