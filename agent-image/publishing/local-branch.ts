import { gitIn } from '../../lib/git.js';
import type { Commit } from './commit.js';
import { isAncestor, type Workspace } from './workspace.js';

/** Adds the commit's branch to the user's checkout, and changes nothing else there. */
export async function addLocalBranch(
  checkout: string,
  workspace: Workspace,
  commit: Commit,
  signal: AbortSignal,
) {
  const git = gitIn(checkout, { signal });
  const ref = `refs/heads/${commit.branch}`;
  const exists = async () => (await git('for-each-ref', ref)) !== '';
  if (!(await exists())) {
    // A push would run the checkout's hooks. This fetch brings only objects.
    await git(
      'fetch',
      '--no-tags',
      '--no-write-fetch-head',
      '--no-recurse-submodules',
      '--',
      workspace.dir,
      ref,
    );
    // The empty old value means "only if absent", in case someone else has just made it.
    await git('update-ref', ref, commit.id, '').catch(async (error: unknown) => {
      if (!(await exists())) throw error;
    });
  }
  if (!(await isAncestor(git, commit.id, ref))) {
    throw new Error(`${commit.branch} already exists in ${checkout} with other commits, and was left alone.`);
  }
}
