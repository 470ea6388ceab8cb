import { type FileChange, fileModeSchema, type githubCommits } from '../../lib/clients/github/commits.js';
import { readBlobs } from '../../lib/util/git.js';
import type { Commit } from './commit.js';
import type { Workspace } from './workspace.js';

/** One file in the output of `diff-tree -z`: its old and new mode, new blob, status and path. */
const CHANGE = /:(\d+) (\d+) \w+ (\w+) (\w)\0([^\0]+)\0/g;

/** Has GitHub make a copy of the commit, on no branch yet, and returns its id. */
export async function createSignedCopy(
  api: ReturnType<typeof githubCommits>,
  workspace: Workspace,
  commit: Commit,
): Promise<string> {
  const baseTree = (await workspace.git('rev-parse', `${commit.base}^{tree}`)).trim();
  const tree = await api.createTree(baseTree, await changesOf(workspace, commit));
  // An equal id shows that every byte and mode is what was proven.
  if (tree !== commit.tree) throw new Error('The files that it built differ from those of the fix.');
  return api.createCommit(commit.message, tree, commit.parents);
}

async function changesOf({ dir, git }: Workspace, { base, tree }: Commit): Promise<FileChange[]> {
  const listing = await git('diff-tree', '-r', '-z', '--no-renames', base, tree);
  const changes: FileChange[] = [];
  for (const [, oldMode, mode, blob = '', status, path = ''] of listing.matchAll(CHANGE)) {
    changes.push(
      status === 'D'
        ? { path, mode: fileModeSchema.parse(oldMode) }
        : {
            path,
            mode: fileModeSchema.parse(mode),
            content: Buffer.concat(await readBlobs(dir, [blob], {})),
          },
    );
  }
  return changes;
}
