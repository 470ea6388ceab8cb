import { freeBranchName } from '../../lib/contracts/branch-names.js';
import { gitIn } from '../../lib/util/git.js';
import type { Commit } from './commit.js';
import { fetchObjects, findCopy } from './commit-copy.js';
import type { Workspace } from './workspace.js';

/** Adds the commit's branch to the user's checkout, and changes nothing else there. It returns the name it got. */
export async function addLocalBranch(
  checkout: string,
  workspace: Workspace,
  commit: Commit,
  signal: AbortSignal,
) {
  const git = gitIn(checkout, { signal });
  // A remote's branches count too, so that the new one can be pushed there.
  const refs = await git('for-each-ref', '--format=%(refname)', 'refs/heads', 'refs/remotes');
  const branch = freeBranchName(
    commit.branch,
    refs.replace(/^refs\/(heads|remotes\/[^/]+)\//gm, '').split('\n'),
  );
  const ref = `refs/heads/${branch}`;
  const exists = async () => (await git('for-each-ref', ref)) !== '';
  if (!(await exists())) {
    await fetchObjects(git, workspace, `refs/heads/${commit.branch}`);
    // The empty old value means "only if absent", in case someone else has just made it.
    await git('update-ref', ref, commit.id, '').catch(async (error: unknown) => {
      if (!(await exists())) throw error;
    });
  }
  if (!(await findCopy(git, ref, commit))) {
    throw new Error(`${branch} already exists in ${checkout} with other commits, and was left alone.`);
  }
  return branch;
}
