import { freeBranchName } from '../../lib/contracts/branch-names.js';
import type { RunSpec } from '../../lib/contracts/run-spec.js';
import { type Git, gitCredentials } from '../../lib/util/git.js';
import { remoteGitIn } from '../repo/remote-git.js';

const AUTHOR = { name: 'midwatch', email: 'midwatch@midwatch.invalid' };
export const FETCHED_HEAD = 'refs/fetched-head';

/** A fresh bare repository for this stage. `repair` could have left hooks or configuration in any other. */
export interface BareRepo {
  dir: string;
  git: Git;
  /** `git` with a token, which is sent only to the pipeline's GitHub host. */
  withToken(token: string | undefined): Git;
}

export async function createBareRepo(
  dir: string,
  { started_at, github }: RunSpec,
  baseCommit: string,
  signal: AbortSignal,
): Promise<BareRepo> {
  // With the run's start time and a fixed author, publishing again produces the same commit id.
  const date = `${Math.floor(Date.parse(started_at) / 1000)} +0000`;
  const identity = ['AUTHOR', 'COMMITTER'].flatMap((role): [string, string][] => [
    [`GIT_${role}_NAME`, AUTHOR.name],
    [`GIT_${role}_EMAIL`, AUTHOR.email],
    [`GIT_${role}_DATE`, date],
  ]);
  const signedIn = (token?: string) =>
    remoteGitIn(dir, {
      signal,
      env: { ...Object.fromEntries(identity), ...(github && gitCredentials(github.git_url, token)) },
    });
  const git = signedIn();
  await git('init', '--bare', `--object-format=${baseCommit.length === 64 ? 'sha256' : 'sha1'}`);
  return { dir, git, withToken: signedIn };
}

/** Fetches the branch (HEAD by default), and checks whether the commit is in its history. */
export async function branchContains(git: Git, repo: string, branch: string | undefined, commit: string) {
  const source = branch === undefined ? 'HEAD' : `refs/heads/${branch}`;
  await git('fetch', '--no-tags', '--update-shallow', '--', repo, `+${source}:refs/fetched`);
  return isAncestor(git, commit, 'refs/fetched');
}

/** A name for the new branch that does not clash with the branches of `repo`. */
export async function findFreeBranchName(git: Git, repo: string, branch: string): Promise<string> {
  const refs = await git('ls-remote', '--heads', '--', repo);
  return freeBranchName(branch, refs.replace(/^\w+\trefs\/heads\//gm, '').split('\n'));
}

export function isAncestor(git: Git, commit: string, tip: string): Promise<boolean> {
  return git('merge-base', '--is-ancestor', commit, tip).then(
    () => true,
    () => false,
  );
}

/** Fetches the pull request's branch, and checks that it contains the commit that was proven. */
export async function fetchHead(git: Git, repo: string, branch: string, head: string): Promise<void> {
  await git('fetch', '--no-tags', '--', repo, `+refs/heads/${branch}:${FETCHED_HEAD}`);
  if (!(await isAncestor(git, head, FETCHED_HEAD))) throw movedError(branch);
}

export function movedError(branch: string): Error {
  return new Error(`Someone pushed to ${branch} during the proof, so it was not changed.`);
}
