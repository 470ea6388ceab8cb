import { posix } from 'node:path';

const SCP_LIKE = /^(?:\w[\w.-]*@)?(\w[\w.-]+):(?!:|\/\/)(.*)$/;
const NETWORK = /^(https?|ssh|git):\/\/[\w[]\S*$/;

/**
 * Where to fetch a submodule that .gitmodules gives as `url`, in the repository at `parent`. `undefined` when that is a
 * path or a command, which a repository must not choose. A token works only over HTTP, so SSH addresses on the `gitHost`
 * that it is for become HTTP ones.
 */
export function submoduleUrl(url: string, parent: string, gitHost?: string): string | undefined {
  if (/^\.\.?\//.test(url)) return relativeTo(parent, url);
  const [, host, path = ''] = SCP_LIKE.exec(url) ?? [];
  const address = host ? `ssh://${host}/${path.replace(/^\//, '')}` : url;
  const parsed = NETWORK.test(address) && URL.parse(address);
  if (!parsed || parsed.hostname.startsWith('-')) return undefined;
  if (!gitHost || parsed.protocol !== 'ssh:' || parsed.hostname !== new URL(gitHost).hostname) return url;
  // The git host may be served under a path, which comes before OWNER/REPO.
  return relativeTo(gitHost, `../..${parsed.pathname}`);
}

/** As in git, the parent's own name counts as a folder. Unlike in git, the host cannot change. */
function relativeTo(parent: string, url: string): string {
  const [, start = '', path = parent] = /^(\w+:\/\/[^/]*|[^/]+:)(.*)$/.exec(parent) ?? [];
  return start + posix.join(path || '/', url);
}
