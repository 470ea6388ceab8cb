import { isApp } from '../../lib/clients/github/auth.js';
import { type FileChange, fileModeSchema, githubCommits } from '../../lib/clients/github/commits.js';
import type { GithubRepo } from '../../lib/contracts/run-spec.js';
import { errorMessage, Outage, UsageError } from '../../lib/util/errors.js';
import { readBlobs } from '../../lib/util/git.js';
import type { Job } from '../job.js';
import { findCopy, type FixCommit } from './commit.js';
import { type BareRepo, FETCHED_HEAD, movedError } from './workspace.js';

/** The error for an unsigned commit, on GitHub and on Gitea. */
const UNSIGNED = /must have (verified|valid) signatures|protected from unverified commit/i;
/** One file in the output of `diff-tree -z`: its old and new mode, new blob, status and path. */
const CHANGE = /:(\d+) (\d+) \w+ (\w+) (\w)\0([^\0]+)\0/g;

export interface GithubRemote {
  workspace: BareRepo;
  repo: GithubRepo;
  token: string;
}

/** Pushes the commit to a new branch, and returns the pushed id. Idempotent. */
export async function createBranch(job: Job, remote: GithubRemote, commit: FixCommit): Promise<string> {
  try {
    return await pushCommit(job, remote, commit);
  } catch (error) {
    // An earlier attempt may have created the branch, and someone may have added commits since.
    await fetchRef(remote, `refs/heads/${commit.branch}`).catch(() => Promise.reject(error));
    const copy = await findCopy(remote.workspace.git, FETCHED_HEAD, commit);
    if (!copy) throw new Error(`${commit.branch} already exists with other commits, so it was not changed.`);
    return copy;
  }
}

/** Like `createBranch`, but fast-forwards an existing branch, already fetched, from `head`. */
export async function advanceBranch(
  job: Job,
  remote: GithubRemote,
  commit: FixCommit,
  head: string,
): Promise<string> {
  const { git } = remote.workspace;
  /** The id that an earlier attempt pushed; `undefined` while the branch is still at `head`. */
  async function findPushed(): Promise<string | undefined> {
    const tip = (await git('rev-parse', FETCHED_HEAD)).trim();
    if (tip === commit.id) return tip;
    if (tip === head) return undefined;
    if (tip !== (await findCopy(git, tip, commit))) throw movedError(commit.branch);
    return tip;
  }
  return (
    (await findPushed()) ??
    pushCommit(job, remote, commit, head).catch(async (error: unknown) => {
      await fetchRef(remote, `refs/heads/${commit.branch}`).catch(() => Promise.reject(error));
      return (await findPushed()) ?? Promise.reject(error);
    })
  );
}

/** Fetches `ref` into FETCHED_HEAD. */
export async function fetchRef({ workspace, repo, token }: GithubRemote, ref: string): Promise<void> {
  await workspace.withToken(token)('fetch', '--no-tags', '--', repo.git_url, `+${ref}:${FETCHED_HEAD}`);
}

/** Moves the branch from `from` to the commit or its signed copy. Without `from` it may only create the branch. */
async function pushCommit(job: Job, remote: GithubRemote, commit: FixCommit, from?: string): Promise<string> {
  const { workspace, repo, token } = remote;
  const { id, branch } = commit;
  const api = githubCommits(repo, token, job.signal);
  const copy = isApp(process.env)
    ? await createSignedCopy(api, workspace, commit).catch((error: unknown) => fallBackToUnsigned(job, error))
    : undefined;
  const ref = `refs/heads/${branch}`;
  const lease = `--force-with-lease=${ref}:${from ?? ''}`;
  try {
    if (copy) await (from ? api.advanceBranch(branch, from, copy) : api.createBranch(branch, copy));
    else await workspace.withToken(token)('push', lease, repo.git_url, `${id}:${ref}`);
    return copy ?? id;
  } catch (error) {
    if (!UNSIGNED.test(errorMessage(error))) throw error;
    const step = copy
      ? 'Have an administrator turn on web commit signing'
      : isApp(process.env)
        ? 'Sign the commit yourself'
        : 'Publish as a GitHub App (GITHUB_APP_ID), whose commits GitHub signs';
    throw new UsageError(
      `${repo.owner}/${repo.repo} accepts only signed commits on ${branch}, and this one is not signed. ` +
        `${step}, or exempt midwatch's branches from that rule.`,
      { cause: error },
    );
  }
}

/** The API rejects some files that git accepts, such as very large ones. */
async function fallBackToUnsigned(job: Job, error: unknown): Promise<undefined> {
  if (error instanceof Outage || job.signal.aborted) throw error;
  const message = `Pushing the commit unsigned, since GitHub's API could not create it: ${errorMessage(error)}`;
  await job.report({ type: 'progress', message });
  return undefined;
}

/** Creates a copy of the commit through GitHub's API, on no branch yet, and returns its id. */
async function createSignedCopy(
  api: ReturnType<typeof githubCommits>,
  workspace: BareRepo,
  commit: FixCommit,
): Promise<string> {
  const baseTree = (await workspace.git('rev-parse', `${commit.base}^{tree}`)).trim();
  const tree = await api.createTree(baseTree, await readFileChanges(workspace, commit));
  // An equal tree id means that every byte and mode matches what was proven.
  if (tree !== commit.tree) throw new Error('The tree that it built differs from the fix.');
  return api.createCommit(commit.message, tree, commit.parents);
}

async function readFileChanges({ dir, git }: BareRepo, { base, tree }: FixCommit): Promise<FileChange[]> {
  const listing = await git('diff-tree', '-r', '-z', '--no-renames', base, tree);
  const changes: FileChange[] = [];
  for (const [, oldMode, mode, blob = '', status, path = ''] of listing.matchAll(CHANGE)) {
    const change = { path, mode: fileModeSchema.parse(status === 'D' ? oldMode : mode) };
    if (status === 'D') changes.push(change);
    else changes.push({ ...change, content: Buffer.concat(await readBlobs(dir, [blob], {})) });
  }
  return changes;
}
