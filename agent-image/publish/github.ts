import { UsageError } from '../../lib/util/errors.js';
import { githubToken, isApp, teamReviewToken } from '../../lib/clients/github/auth.js';
import { githubClient } from '../../lib/clients/github/client.js';
import { githubPulls, type Pull } from '../../lib/clients/github/pulls.js';
import type { Git } from '../../lib/util/git.js';
import { postStatus } from '../../lib/clients/github/status.js';
import { Outage } from '../../lib/util/outage.js';
import type { ProofRecord } from '../../lib/contracts/record/record.js';
import { type GithubRepo, pageOf } from '../../lib/contracts/run-spec.js';
import type { Job } from '../job.js';
import { type Commit, findCopy } from './commit.js';
import { advanceBranch, createBranch, fetchRef, type Remote } from './remote-branch.js';
import { readCodeowners, reviewersOf } from '../repo/codeowners.js';
import { branchHolds, FETCHED_HEAD } from './workspace.js';

/** GitHub's limit for one pull request. */
const MAX_REVIEWERS = 15;
const STATES = { pass: 'success', warn: 'success', needs_human: 'pending', block: 'failure' } as const;

export interface Destination extends Remote {
  /** Called once the commit is on GitHub, where it stays whatever fails next. A signed copy has another id. */
  onPushed: (id: string) => Promise<void>;
  /** Asked for after that, since the description's digest covers the id. */
  text: () => { title: string; body: string };
}

/** Makes sure that the commit has its pull request, and returns the address. It is safe to repeat. */
export async function ensurePullRequest(
  job: Job,
  destination: Destination,
  commit: Commit,
  affectedOwners: string[] = [],
): Promise<string> {
  const { workspace, repo, token, onPushed, text } = destination;
  const git = workspace.signedIn(token);
  const pulls = githubPulls(repo, token, job.signal);
  // Asked first, so that the deleted branch of a closed pull request is not pushed again.
  const existing = await pulls.find(commit.branch);
  if (existing) {
    if (isApp(process.env)) {
      // Unlike the branch, this ref outlives the pull request.
      await fetchRef(destination, `refs/pull/${existing.number}/head`);
      const copy = await findCopy(git, FETCHED_HEAD, commit);
      if (copy) await onPushed(copy);
    }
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
  await onPushed(await createBranch(job, destination, commit));
  const pull = await pulls.open({ ...text(), head: commit.branch, base });
  await askForReviews(job, destination, pull, reviewers);
  return pull.html_url;
}

async function askForReviews(
  job: Job,
  { repo, token }: Remote,
  pull: Pull,
  reviewers: string[],
): Promise<void> {
  const names = reviewers.filter((name) => name !== pull.user?.login.toLowerCase()).slice(0, MAX_REVIEWERS);
  const isTeam = (name: string) => name.includes('/');
  // The pull request is open, so nothing here may fail the run. Users can be asked with either token.
  const forTeams = names.some(isTeam)
    ? await teamReviewToken(repo, process.env, job.signal).catch(() => undefined)
    : undefined;
  const refused = await githubPulls(repo, forTeams ?? token, job.signal).requestReviews(pull, names);
  if (refused.length === 0) return;
  const hint =
    refused.some(isTeam) && !forTeams
      ? ". Asking a team needs read access to the organisation's members"
      : '';
  await job.report({ type: 'progress', message: `Could not ask ${refused.join(', ')} for a review${hint}` });
}

/** Adds the commit to an open pull request, with a new description. It only ever moves the branch forwards. */
export async function updatePullRequest(
  job: Job,
  destination: Destination,
  commit: Commit,
  head: string,
): Promise<string> {
  const { repo, token, onPushed, text } = destination;
  const pulls = githubPulls(repo, token, job.signal);
  const pull = await pulls.find(commit.branch);
  if (pull?.state !== 'open')
    throw new UsageError(`The pull request of ${commit.branch} is no longer open, and was left alone.`);
  await onPushed(await advanceBranch(job, destination, commit, head));
  await pulls.update(pull, text());
  return pull.html_url;
}

async function defaultBranchOf(git: Git, { git_url, owner, repo }: GithubRepo): Promise<string> {
  const branch = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(
    await git('ls-remote', '--symref', git_url, 'HEAD'),
  )?.[1];
  if (!branch) throw new UsageError(`${owner}/${repo} has no default branch. Set the pipeline's branch.`);
  return branch;
}

/** Puts the record's digest on its commit. It never throws: the pull request holds the digest too. */
export async function postDigest(job: Job, { commits, verdict, digest }: ProofRecord): Promise<void> {
  const { spec, signal } = job;
  if (!spec.github || !commits.head || !verdict) return;
  try {
    const token = await githubToken(spec.github, 'status', process.env, signal);
    await postStatus(githubClient(spec.github.api_url, token ?? '', signal), spec.github, {
      sha: commits.head,
      context: 'midwatch/proof',
      state: STATES[verdict],
      description: `${verdict}. sha256:${digest}`,
      target_url: pageOf(spec.run_id, spec),
    });
  } catch (error) {
    const why = error instanceof Outage ? error.message : 'That needs write access to commit statuses';
    await job.report({ type: 'progress', message: `Could not put the proof's digest on the commit. ${why}` });
  }
}
