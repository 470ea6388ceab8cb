import { devNull } from 'node:os';
import { simpleGit } from 'simple-git';
import { errorMessage } from './errors.js';
import { isDiskFullError, orFullDisk } from './full-disk.js';
import { PROXY_VARIABLES } from './proxy.js';
import { pickVariables } from './secrets.js';

/** The environment variables that a process needs to find programs and reach the network. */
export const SYSTEM_VARIABLES = [
  ['PATH', 'HOME', 'LANG', 'LC_ALL', 'TZ', 'TMPDIR'],
  [...PROXY_VARIABLES, 'NO_PROXY', 'no_proxy'],
  ['SSL_CERT_FILE', 'SSL_CERT_DIR', 'GIT_SSL_CAINFO', 'REQUESTS_CA_BUNDLE'],
  ['NODE_EXTRA_CA_CERTS', 'NODE_USE_SYSTEM_CA'],
].flat();

export type Git = (...args: string[]) => Promise<string>;

export interface GitOptions {
  env?: Record<string, string>;
  signal?: AbortSignal;
}

/** Runs git in `dir` without the user's configuration or any hook. It throws on a non-zero exit. */
export function openGit(dir: string, options: GitOptions = {}): Git {
  const client = createClient(dir, options);
  return (...args) =>
    client.raw(args).catch(async (error: unknown) => {
      // Often git does not say why it could not write.
      const isWrite =
        isDiskFullError(error) || /^(error|fatal): .*unable to write/m.test(errorMessage(error));
      throw isWrite ? await orFullDisk(error, dir) : error;
    });
}

/** The contents of these blobs, in order, from one git process. */
export async function readBlobs(dir: string, ids: string[], options: GitOptions): Promise<Buffer[]> {
  const output: unknown = await createClient(dir, options, `${ids.join('\n')}\n`).binaryCatFile(['--batch']);
  if (!Buffer.isBuffer(output)) throw new Error('git printed no files.');
  let next = 0;
  return ids.map((id) => {
    const start = output.indexOf('\n', next) + 1;
    const size = / blob (\d+)\n/.exec(output.toString('utf8', next, start))?.[1];
    if (!size) throw new Error(`git has no file ${id}.`);
    next = start + Number(size) + 1;
    return output.subarray(start, next - 1);
  });
}

function createClient(dir: string, { env, signal }: GitOptions, input?: string) {
  const environment = {
    ...pickVariables([...SYSTEM_VARIABLES, 'SSH_AUTH_SOCK']),
    GIT_CONFIG_GLOBAL: devNull,
    GIT_TERMINAL_PROMPT: '0',
    GIT_OPTIONAL_LOCKS: '0',
    ...env,
  };
  return simpleGit({
    baseDir: dir,
    abort: signal,
    input: () => input,
    config: [`core.hooksPath=${devNull}`, 'core.quotePath=false', 'gc.auto=0', 'maintenance.auto=false'],
    allowConfig: ['core.quotePath', 'gc.auto', 'maintenance.auto'],
    allowEnvironment: Object.keys(environment),
    unsafe: { allowUnsafeHooksPath: true, allowUnsafeConfigPaths: true, allowUnsafeConfigEnvCount: true },
    errors: (error, { exitCode, stdErr }) =>
      error ??
      (exitCode === 0 ? undefined : Buffer.concat([...stdErr, Buffer.from(`git exited with ${exitCode}`)])),
  }).env(environment);
}

/** Passes git a token through its environment, so that it is in no argument, URL or file. */
export function gitCredentials(url: string, token: string | undefined): Record<string, string> {
  if (!token) return {};
  return {
    GIT_CONFIG_COUNT: '1',
    GIT_CONFIG_KEY_0: `http.${new URL(url).origin}/.extraHeader`,
    GIT_CONFIG_VALUE_0: `Authorization: Basic ${Buffer.from(`x-access-token:${token}`).toString('base64')}`,
  };
}

/** The tree that merging two commits gives, or `undefined` when they conflict. It needs git 2.38. */
export function mergedTree(git: Git, ours: string, theirs: string): Promise<string | undefined> {
  return git('merge-tree', '--write-tree', '--no-messages', ours, theirs).then(
    (tree) => tree.trim(),
    (error: unknown) => (errorMessage(error) === 'git exited with 1' ? undefined : Promise.reject(error)),
  );
}
