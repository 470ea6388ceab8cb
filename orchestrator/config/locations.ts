import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { parseGithubRemote } from '../../lib/clients/github/repo.js';
import { UsageError } from '../../lib/util/errors.js';
import { findLocationProblem, isWarehouseFile } from '../../lib/warehouses/registry.js';

/** `scheme://...` or `git@host:path`. A host of one letter would be a Windows drive. */
export function isRemote(repo: string): boolean {
  return /^([a-z][a-z\d+]+:\/\/|([^\s@/]+@)?[\w.-]{2,}:[^:])/i.test(repo);
}

/** An SSH user name is no secret. Over HTTP a token can be the user name, or in the query. */
export function withoutCredential(url: string): string {
  if (!isRemote(url)) return url;
  if (/^https?:/i.test(url)) return url.replace(/^(\w+:\/\/).*@/s, '$1').replace(/[?#].*/s, '');
  return url.replace(/^((?:[\w+]+:\/\/)?[^:/@]*):(?!\/\/).*@/s, '$1@');
}

/** Understands `~`, and backslashes in a file written on Windows. */
export function resolvePath(base: string, path: string): string {
  return resolve(base, path.replaceAll('\\', '/').replace(/^~(?=\/|$)/, homedir));
}

export function resolveWarehouse(base: string, warehouse: string): string {
  const problem = findLocationProblem(warehouse);
  if (problem) throw new UsageError(`--warehouse ${problem}`);
  return isWarehouseFile(warehouse) ? resolvePath(base, warehouse) : warehouse;
}

export function resolveRepo(base: string, repo: string): string {
  return isRemote(repo) ? repo : resolvePath(base, repo);
}

/** The SSH and HTTPS addresses of a repository are the same one, with or without `.git`, in any case. */
export function isSameRepo(a: string, b: string): boolean {
  const [first, second] = [a, b].map((repo) => parseGithubRemote(repo)?.git_url.toLowerCase() ?? repo);
  return first === second;
}
