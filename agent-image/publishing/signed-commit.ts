import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { type FileChange, fileModeSchema, type githubCommits } from '../../lib/forge/github-commits.js';
import { SYSTEM_VARIABLES } from '../../lib/git.js';
import { pickVariables } from '../../lib/secrets.js';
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
        : { path, mode: fileModeSchema.parse(mode), content: await bytesOf(dir, blob) },
    );
  }
  return changes;
}

/** `Git` gives text, and a file need not be UTF-8. */
async function bytesOf(cwd: string, blob: string): Promise<Buffer> {
  const options = {
    cwd,
    env: pickVariables(SYSTEM_VARIABLES),
    encoding: 'buffer',
    maxBuffer: Infinity,
  } as const;
  return (await promisify(execFile)('git', ['cat-file', 'blob', blob], options)).stdout;
}
