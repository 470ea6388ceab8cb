import { githubToken, isApp, teamReviewToken } from '../../lib/clients/github/auth.js';
import { postStatus } from '../../lib/clients/github/checks.js';
import { githubClient } from '../../lib/clients/github/client.js';
import { githubPulls, type ListedPullRequest } from '../../lib/clients/github/pulls.js';
import type { ProofRecord } from '../../lib/contracts/record/record.js';
import type { SameAs } from '../../lib/contracts/run-report.js';
import { type GithubRepo, isRepair, runPageUrl } from '../../lib/contracts/run-spec.js';
import { Outage, UsageError } from '../../lib/util/errors.js';
import type { Git } from '../../lib/util/git.js';
import type { Job } from '../job.js';
import { chooseReviewers, readCodeowners } from '../repo/codeowners.js';
import { findCopy, type FixCommit } from './commit.js';
import { findOpenPatch } from './open-patch.js';
import { advanceBranch, createBranch, fetchRef, type GithubRemote } from './remote-branch.js';
import { branchContains, FETCHED_HEAD } from './workspace.js';

/** GitHub's limit for one pull request. */
const MAX_REVIEWERS = 15;
const STATES = { pass: 'success', warn: 'success', needs_human: 'pending', block: 'failure' } as const;

interface Destination extends GithubRemote {
  /** Called once the commit is on GitHub, even if a later step fails. A signed copy has a different id. */
  onPushed: (id: string) => Promise<void>;
  /** Called after `onPushed`, since the digest in the body covers the commit id. */
  text: () => { title: string; body: string };
}

/** Opens the commit's pull request unless it exists, and returns its URL, or the other run that has its patch. Idempotent. */
export async function ensurePullRequest(
  job: Job,
  destination: Destination,
  commit: FixCommit,
  affectedOwners: string[] = [],
): Promise<string | SameAs> {
  const { workspace, repo, token, onPushed, text } = destination;
  const git = workspace.withToken(token);
  const pulls = githubPulls(repo, token, job.signal);
  // Checked first, so that the deleted branch of a closed pull request is not pushed again.
  const existing = await pulls.find(commit.branch);
  if (existing) {
    if (isApp(process.env)) {
      // Unlike the branch, this ref outlives the pull request.
      await fetchRef(destination, `refs/pull/${existing.number}/head`);
      const copy = await findCopy(git, FETCHED_HEAD, commit);
      if (copy) await onPushed(copy);
    }
    const message = 'This run already has a pull request, which was not changed';
    await job.report({ type: 'progress', message });
    return existing.html_url;
  }
  const { pipeline } = job.spec;
  const base = pipeline.branch ?? (await fetchDefaultBranch(git, repo));
  // Pushing would also publish the fix's ancestors, which may be someone's private work.
  if (!(await branchContains(git, repo.git_url, base, commit.base))) {
    throw new UsageError(
      `The fix builds on ${commit.base.slice(0, 10)}, which is not on ${base} of ${repo.owner}/${repo.repo}. Push ${base} first.`,
    );
  }
  const other = isRepair(job.spec) && (await findOpenPatch(job, destination, commit, base));
  if (other) return other;
  const codeowners = await readCodeowners(git, commit.base);
  const reviewers = chooseReviewers(pipeline.owner, codeowners, commit.paths, affectedOwners);
  await onPushed(await createBranch(job, destination, commit));
  const pull = await pulls.open({ ...text(), head: commit.branch, base });
  await requestReviews(job, destination, pull, reviewers);
  return pull.html_url;
}

async function requestReviews(job: Job, remote: GithubRemote, pull: ListedPullRequest, reviewers: string[]) {
  const { repo, token } = remote;
  const names = reviewers.filter((name) => name !== pull.user?.login.toLowerCase()).slice(0, MAX_REVIEWERS);
  const isTeam = (name: string) => name.includes('/');
  // The pull request is open, so nothing here may fail the run. Either token works for users.
  const teamToken = names.some(isTeam)
    ? await teamReviewToken(repo, process.env, job.signal).catch(() => undefined)
    : undefined;
  const failed = await githubPulls(repo, teamToken ?? token, job.signal).requestReviews(pull, names);
  if (failed.length === 0) return;
  const hint =
    failed.some(isTeam) && !teamToken
      ? ". Requesting a team's review needs read access to the organisation's members"
      : '';
  const message = `Could not request a review from ${failed.join(', ')}${hint}`;
  await job.report({ type: 'progress', message });
}

/** Adds the commit to an open pull request, and updates its description. Fast-forward only. */
export async function updatePullRequest(
  job: Job,
  destination: Destination,
  commit: FixCommit,
  head: string,
): Promise<string> {
  const { repo, token, onPushed, text } = destination;
  const pulls = githubPulls(repo, token, job.signal);
  const pull = await pulls.find(commit.branch);
  if (pull?.state !== 'open')
    throw new UsageError(`The pull request of ${commit.branch} is no longer open, so it was not updated.`);
  await onPushed(await advanceBranch(job, destination, commit, head));
  await pulls.update(pull, text());
  return pull.html_url;
}

async function fetchDefaultBranch(git: Git, { git_url, owner, repo }: GithubRepo): Promise<string> {
  const listing = await git('ls-remote', '--symref', git_url, 'HEAD');
  const branch = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(listing)?.[1];
  if (!branch) throw new UsageError(`${owner}/${repo} has no default branch. Set the pipeline's branch.`);
  return branch;
}

/** Posts the record's digest as a commit status. Never throws: the digest is also in the pull request. */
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
      target_url: runPageUrl(spec.run_id, spec),
    });
  } catch (error) {
    const reason =
      error instanceof Outage ? error.message : 'The token needs write access to commit statuses';
    const message = `Could not post the proof digest as a commit status. ${reason}`;
    await job.report({ type: 'progress', message });
  }
}
