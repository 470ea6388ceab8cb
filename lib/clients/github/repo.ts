import type { GithubRepo } from '../../contracts/run-spec.js';

/** `git@host:owner/repo.git`. A host of one letter would be a Windows drive. */
const SCP_STYLE = /^(?:[^\s@/:]+@)?([\w.-]{2,}):(?!\/\/)\/?(.+)$/;
const PROTOCOLS = ['https:', 'http:', 'ssh:', 'git+ssh:', 'git:'];
/** The last two segments name the repository. Any before them are the server's own prefix. */
const REPO_PATH = /^(.*)\/([\w.-]+)\/([\w.-]+?)(?:\.git)?\/?$/;
const MAX_URL_LENGTH = 2000;

/**
 * Where a git remote is on GitHub, or `undefined` for a local path or a URL that names no repository.
 * An unknown host is assumed to be GitHub Enterprise Server.
 */
export function parseGithubRemote(remoteUrl: string, apiUrl?: string): GithubRepo | undefined {
  if (remoteUrl.length > MAX_URL_LENGTH) return undefined;
  const remote = URL.parse(remoteUrl.trim().replace(SCP_STYLE, 'ssh://$1/$2'));
  if (!remote?.hostname || !PROTOCOLS.includes(remote.protocol)) return undefined;
  const [, prefix, owner, repo] = REPO_PATH.exec(remote.pathname) ?? [];
  if (!owner || !repo) return undefined;
  const site = resolveOrigin(remote, apiUrl);
  return {
    api_url: apiUrl?.replace(/\/+$/, '') || defaultApiUrl(site),
    git_url: `${site}${prefix}/${owner}/${repo}.git`,
    owner,
    repo,
  };
}

function resolveOrigin(remote: URL, apiUrl = ''): string {
  const host = remote.hostname.toLowerCase();
  if (/^(www\.|ssh\.)?github\.com$/.test(host)) return 'https://github.com';
  if (remote.protocol.startsWith('http')) return remote.origin;
  // An SSH remote does not say which port serves HTTP. The API's address does, when the host is the same.
  const api = URL.parse(apiUrl);
  return api?.hostname === host ? api.origin : `https://${host}`;
}

function defaultApiUrl(site: string): string {
  const hasApiHost = site === 'https://github.com' || site.endsWith('.ghe.com');
  return hasApiHost ? site.replace('://', '://api.') : `${site}/api/v3`;
}
