import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { vi } from 'vitest';
import type { GithubRepo } from '../../lib/contracts/run-spec.js';
import { packageRoot } from '../../lib/util/paths.js';
import { freePort } from './ports.js';
import { tempDir, writeFiles } from './repo.js';

const GITEA = join(packageRoot, '.cache', 'gitea', 'bin', 'gitea');
const OWNER = 'acme';

export type Gitea = Awaited<ReturnType<typeof startGitea>>;

/** A real Gitea. The token is that of `acme`, an administrator who owns every repository. */
export async function startGitea({ host = '127.0.0.1' } = {}) {
  if (!existsSync(GITEA)) {
    throw new Error(`${GITEA} is missing. Put gitea or micromamba on the PATH, and run the tests again.`);
  }
  const home = tempDir();
  const port = await freePort();
  const url = `http://${host}:${port}`;
  writeFiles(home, { 'app.ini': configOf(home, host, port) });
  const common = ['--config', join(home, 'app.ini'), '--work-path', home];
  const env = { PATH: process.env.PATH, HOME: home, USER: 'gitea' };
  const run = async (args: string) =>
    (await promisify(execFile)(GITEA, [...common, ...args.split(' ')], { env })).stdout.trim();

  await run('migrate');
  await run(
    `admin user create --admin --username ${OWNER} --email acme@example.com --random-password --must-change-password=false`,
  );
  // Gitea logs to the same stream, so the token is only the last line.
  const printed = await run(`admin user generate-access-token --username ${OWNER} --scopes all --raw`);
  const token = printed.slice(printed.lastIndexOf('\n') + 1);
  const server = spawn(GITEA, [...common, 'web'], { env, stdio: 'ignore' });
  const exited = once(server, 'exit');
  const stop = async () => {
    server.kill('SIGKILL');
    await exited;
  };

  /** `sudo` acts as that user. */
  async function api<T>(method: string, path: string, body?: object, sudo?: string): Promise<T> {
    const response = await fetch(`${url}/api/v1${path}`, {
      method,
      headers: { authorization: `token ${token}`, 'content-type': 'application/json', ...(sudo && { sudo }) },
      ...(body && { body: JSON.stringify(body) }),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`Gitea answered ${method} ${path} with ${response.status}: ${text}`);
    return JSON.parse(text || 'null') as T;
  }

  await vi
    .waitFor(() => api('GET', '/version'), { timeout: 90_000, interval: 200 })
    .catch(async (error: unknown) => {
      await stop();
      throw error;
    });

  /** An empty private repository. `pushUrl` holds the token, for the test's own pushes. */
  async function createRepo(repo: string): Promise<{ github: GithubRepo; pushUrl: string }> {
    await api('POST', '/user/repos', { name: repo, private: true, default_branch: 'main' });
    const git_url = `${url}/${OWNER}/${repo}.git`;
    return {
      github: { api_url: `${url}/api/v1`, git_url, owner: OWNER, repo },
      pushUrl: git_url.replace('://', `://${OWNER}:${token}@`),
    };
  }

  async function addCollaborator(repo: string, username: string, permission = 'write'): Promise<void> {
    await api('POST', '/admin/users', {
      username,
      email: `${username}@example.com`,
      password: 'not-a-secret-1',
      must_change_password: false,
    });
    await api('PUT', `/repos/${OWNER}/${repo}/collaborators/${username}`, { permission });
  }

  /** Another token of `acme`'s, which can fetch and read pull requests but not push. */
  async function readToken(): Promise<string> {
    const scopes = '--token-name read --scopes read:repository';
    const output = await run(`admin user generate-access-token --username ${OWNER} ${scopes} --raw`);
    return output.slice(output.lastIndexOf('\n') + 1);
  }

  /** Gitea refuses until it has worked out that the branch merges. */
  async function merge(repo: string, number: number, Do: 'merge' | 'squash' | 'rebase'): Promise<void> {
    const request = () => api('POST', `/repos/${OWNER}/${repo}/pulls/${number}/merge`, { Do });
    await vi.waitFor(request, { timeout: 60_000, interval: 300 });
  }

  return { token, merge, readToken, api, createRepo, addCollaborator, stop };
}

function configOf(home: string, host: string, port: number): string {
  return `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = ${host}
HTTP_PORT = ${port}
ROOT_URL = http://${host}:${port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = ${join(home, 'gitea.db')}
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`;
}
