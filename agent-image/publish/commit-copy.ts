import { type Git, gitIn } from '../../lib/util/git.js';
import type { Commit } from './commit.js';
import type { Workspace } from './workspace.js';

/**
 * The commit, or a copy of it, in the history of `tip`. GitHub dates each copy that it signs,
 * so a copy is known by its run, its files and its parents, and not by its id.
 */
export async function findCopy(git: Git, tip: string, { trailer, tree, parents }: Commit) {
  const log = await git(
    'rev-list',
    '--no-commit-header',
    '--format=%H %T %P',
    '--fixed-strings',
    `--grep=${trailer}`,
    tip,
    '--not',
    ...parents,
    '--',
  );
  const line = log.split('\n').find((each) => each.endsWith(` ${tree} ${parents.join(' ')}`));
  return line?.split(' ')[0];
}

/**
 * Moves the checkout's branch from the commit to its signed copy, which `workspace` holds, so that it matches
 * the pull request. The files are the same. A branch that someone has built on stays where it is.
 */
export async function moveLocalBranch(
  checkout: string,
  workspace: Workspace,
  commit: Commit,
  copy: string,
  signal: AbortSignal,
): Promise<void> {
  const git = gitIn(checkout, { signal });
  const ref = `refs/heads/${commit.branch}`;
  await workspace.git('update-ref', 'refs/signed', copy);
  await fetchObjects(git, workspace, 'refs/signed');
  if ((await git('rev-parse', ref)).trim() === commit.id) await git('update-ref', ref, copy, commit.id);
}

/** Brings a ref's objects to a checkout, and no ref. A push would run the checkout's hooks. */
export async function fetchObjects(git: Git, from: Workspace, ref: string): Promise<void> {
  await git('fetch', '--no-tags', '--no-write-fetch-head', '--no-recurse-submodules', '--', from.dir, ref);
}
