import { realpath, stat } from 'node:fs/promises';
import { relative } from 'node:path';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { type Git, openGit } from '../../lib/util/git.js';
import { withoutCredential } from './locations.js';

/** A user's git checkout, as committed: a run starts from a commit, so nothing else counts. */
export interface Checkout {
  root: string;
  /** The folder that the user named, from the root; `.` for the root itself. */
  folder: string;
  branch?: string;
  /** The address of `origin`, or else of the first remote, with no credential in it. */
  remote?: string;
  files: string[];
  git: Git;
}

export async function openCheckout(dir: string): Promise<Checkout> {
  const stats = await stat(dir).catch(() => undefined);
  if (!stats?.isDirectory()) {
    throw new UsageError(`${dir} is not a folder. Give the folder of a dbt project or of SQL files.`);
  }
  const top = await openGit(dir)('rev-parse', '--show-toplevel').catch((error: unknown) => {
    throw new UsageError(
      /not a git repository|work tree/i.test(errorMessage(error))
        ? `${dir} is not in a git checkout. Clone the project's repository, or run \`git init\` and commit.`
        : `git cannot read ${dir}: ${errorMessage(error)}`,
    );
  });
  const root = await realpath(top.replace(/\n$/, ''));
  const git = openGit(root);
  const optional = (...args: string[]) =>
    git(...args).then(
      (output) => output.trim() || undefined,
      () => undefined,
    );
  const [commit, branch, remotes] = await Promise.all([
    optional('rev-parse', '--verify', 'HEAD'),
    optional('branch', '--show-current'),
    optional('remote', '--verbose'),
  ]);
  if (!commit) throw new UsageError(`${root} has no commit yet. Commit the project first.`);
  const remote = (/^origin\t(.+) \(fetch\)/m.exec(remotes ?? '') ??
    /\t(.+) \(fetch\)/.exec(remotes ?? ''))?.[1];
  return {
    root,
    folder: relative(root, await realpath(dir)) || '.',
    branch,
    remote: remote && withoutCredential(remote),
    files: (await git('ls-tree', '-r', '-z', '--name-only', 'HEAD')).split('\0').filter(Boolean),
    git,
  };
}
