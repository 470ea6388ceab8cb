import { freeBranchName } from '../../lib/contracts/branch-names.js';
import { type Git, openGit } from '../../lib/util/git.js';
import { findCopy, type FixCommit } from './commit.js';
import type { BareRepo } from './workspace.js';

/** Adds the commit's branch to the user's checkout, and changes nothing else there. Returns the branch's name. */
export async function addLocalBranch(
  checkout: string,
  workspace: BareRepo,
  commit: FixCommit,
  signal: AbortSignal,
) {
  const git = openGit(checkout, { signal });
  // A remote's branches count too, so that the new one can be pushed there.
  const refs = await git('for-each-ref', '--format=%(refname)', 'refs/heads', 'refs/remotes');
  const taken = refs.replace(/^refs\/(heads|remotes\/[^/]+)\//gm, '').split('\n');
  const branch = freeBranchName(commit.branch, taken);
  const ref = `refs/heads/${branch}`;
  const exists = async () => (await git('for-each-ref', ref)) !== '';
  if (!(await exists())) {
    await fetchObjects(git, workspace, `refs/heads/${commit.branch}`);
    // The empty old value means "only if absent", in case another process has just created it.
    await git('update-ref', ref, commit.id, '').catch(async (error: unknown) => {
      if (!(await exists())) throw error;
    });
  }
  if (!(await findCopy(git, ref, commit))) {
    throw new Error(`${branch} already exists in ${checkout} with other commits, so it was not changed.`);
  }
  return branch;
}

/**
 * Moves the checkout's branch from the commit to its signed copy, in `workspace`, so that it matches
 * the pull request. The files are the same. A branch with later commits is not moved.
 */
export async function moveLocalBranch(
  checkout: string,
  workspace: BareRepo,
  commit: FixCommit,
  copy: string,
  signal: AbortSignal,
): Promise<void> {
  const git = openGit(checkout, { signal });
  const ref = `refs/heads/${commit.branch}`;
  await workspace.git('update-ref', 'refs/signed', copy);
  await fetchObjects(git, workspace, 'refs/signed');
  if ((await git('rev-parse', ref)).trim() === commit.id) await git('update-ref', ref, copy, commit.id);
}

/** Copies a ref's objects into a checkout without creating a ref. A push would run the checkout's hooks. */
async function fetchObjects(git: Git, from: BareRepo, ref: string): Promise<void> {
  await git('fetch', '--no-tags', '--no-write-fetch-head', '--no-recurse-submodules', '--', from.dir, ref);
}
