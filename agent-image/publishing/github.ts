import { UsageError } from '../../lib/errors.js';
import { githubPulls } from '../../lib/forge/github-pulls.js';
import type { Git } from '../../lib/git.js';
import type { GithubRepo } from '../../lib/run-spec.js';
import type { Job } from '../job.js';
import type { Commit } from './commit.js';
import { readCodeowners, reviewersOf } from './reviewers.js';
import { branchHolds, FETCHED_HEAD, movedError } from './workspace.js';

/** GitHub's limit for one pull request. */
const MAX_REVIEWERS = 15;

export interface Destination {
  git: Git;
  repo: GithubRepo;
  token: string;
  /** Called once the commit is on GitHub, where it stays whatever fails next. */
  onPushed: () => void;
}

/** Makes sure that the commit has its pull request, and returns the address. It is safe to repeat. */
export async function ensurePullRequest(
  job: Job,
  { git, repo, token, onPushed }: Destination,
  commit: Commit,
  text: { title: string; body: string },
  affectedOwners: string[] = [],
): Promise<string> {
  const pulls = githubPulls(repo, token, job.signal);
  // Asked first, so that the deleted branch of a closed pull request is not pushed again.
  const existing = await pulls.find(commit.branch);
  if (existing) {
    await job.report({
      type: 'progress',
      message: 'This run already has a pull request, which was left as it is',
    });
    return existing.html_url;
  }
  const { pipeline } = job.spec;
  const base = pipeline.branch ?? (await defaultBranchOf(git, repo));
  // Pushing would also publish every commit under the fix, and those may be someone's private work.
  if (!(await branchHolds(git, repo.git_url, base, commit.base))) {
    throw new UsageError(
      `The fix builds on ${commit.base.slice(0, 10)}, which is not on ${base} of ${repo.owner}/${repo.repo}. Push ${base} first.`,
    );
  }
  const reviewers = reviewersOf(
    pipeline.owner,
    await readCodeowners(git, commit.base),
    commit.paths,
    affectedOwners,
  );
  await pushNewBranch(git, repo, commit);
  onPushed();
  const pull = await pulls.open({ ...text, head: commit.branch, base });

  const others = reviewers.filter((name) => name !== pull.user?.login.toLowerCase());
  const refused = await pulls.requestReviews(pull, others.slice(0, MAX_REVIEWERS));
  if (refused.length > 0) {
    await job.report({ type: 'progress', message: `Could not ask ${refused.join(', ')} for a review` });
  }
  return pull.html_url;
}

/** Adds the commit to an open pull request, with a new description. It only ever moves the branch forwards. */
export async function updatePullRequest(
  job: Job,
  { git, repo, token, onPushed }: Destination,
  { id, branch }: Commit,
  head: string,
  text: { title: string; body: string },
): Promise<string> {
  const pulls = githubPulls(repo, token, job.signal);
  const pull = await pulls.find(branch);
  if (pull?.state !== 'open')
    throw new UsageError(`The pull request of ${branch} is no longer open, and was left alone.`);
  // An earlier attempt may have pushed already.
  const tip = (await git('rev-parse', FETCHED_HEAD)).trim();
  if (tip !== head && tip !== id) throw movedError(branch);
  const ref = `refs/heads/${branch}`;
  if (tip !== id) await git('push', `--force-with-lease=${ref}:${head}`, repo.git_url, `${id}:${ref}`);
  onPushed();
  await pulls.update(pull, text);
  return pull.html_url;
}

async function defaultBranchOf(git: Git, { git_url, owner, repo }: GithubRepo): Promise<string> {
  const branch = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(
    await git('ls-remote', '--symref', git_url, 'HEAD'),
  )?.[1];
  if (!branch) throw new UsageError(`${owner}/${repo} has no default branch. Set the pipeline's branch.`);
  return branch;
}

async function pushNewBranch(git: Git, { git_url }: GithubRepo, { id, branch }: Commit): Promise<void> {
  const ref = `refs/heads/${branch}`;
  try {
    // A lease on nothing: the push may create the branch, and never move it.
    await git('push', `--force-with-lease=${ref}:`, git_url, `${id}:${ref}`);
  } catch (error) {
    // An earlier attempt may have pushed it, and a person may have built on that.
    const holdsFix = await branchHolds(git, git_url, branch, id).catch(() => {
      throw error;
    });
    if (!holdsFix) throw new Error(`${branch} already exists with other commits, and was left alone.`);
  }
}
