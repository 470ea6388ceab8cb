import { mkdtemp, rm } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { githubToken } from '../../lib/clients/github/auth.js';
import { hashPatch } from '../../lib/contracts/follow-up.js';
import { buildProofRecord, type ProofRecord } from '../../lib/contracts/record/record.js';
import {
  type Proposal,
  type Report,
  type SameAs,
  toSameCauseReport,
  truncateDiff,
} from '../../lib/contracts/run-report.js';
import { fetchesFromGithub, isRepair, runPageUrl, type RunSpec } from '../../lib/contracts/run-spec.js';
import { deadlineStop, errorStop } from '../../lib/contracts/stage-protocol.js';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import type { Job } from '../job.js';
import { bodyWithWholeDiff, pullRequestBody, pullRequestTitle } from '../publish/body.js';
import { commitPatch, type FixCommit } from '../publish/commit.js';
import { addLocalBranch, moveLocalBranch } from '../publish/local-branch.js';
import { readProposal, RejectedFix } from '../publish/proposal.js';
import { branchContains, createBareRepo, fetchHead, findFreeBranchName } from '../publish/workspace.js';

/** How far a fix has got. It is filled in step by step, so that a failure still reports the rest. */
interface Delivery {
  /** Set once the patch has passed this stage's checks. */
  diff?: string;
  head?: string;
  record?: ProofRecord;
  branch?: string;
  isPushed?: boolean;
  url?: string;
  /** Another run's open pull request has the patch. */
  sameAs?: SameAs;
}

/** Turns what `repair` left into a branch and a pull request. It runs nothing from the repository. */
export async function publish(job: Job): Promise<void> {
  const handedOver = await readProposal(job.workDir);
  if (!handedOver) return;
  const { proposal, patch } = handedOver;
  const delivery: Delivery = {};
  const dir = await mkdtemp(join(job.workDir, 'publish-'));
  const failure = await deliver(job, dir, proposal, patch, delivery)
    .catch((error: unknown) => reportFailure(job, error, delivery))
    .finally(() => rm(dir, { recursive: true, force: true }));

  const { diagnosis, proof } = proposal;
  if (delivery.sameAs) {
    const report = { ...toSameCauseReport(diagnosis, delivery.sameAs), branch: delivery.branch };
    return job.report({ type: 'finished', report });
  }
  const fix = redactedFix(job, proposal, delivery.diff ?? patch.toString(), delivery.record);
  if (!delivery.diff) fix.caveats.push('Publishing failed before it could check this patch a second time.');
  await job.report({
    type: 'finished',
    diff: truncateDiff(fix.diff),
    report: {
      ...diagnosis,
      outcome: 'pull_request',
      verdict: proof.verdict,
      proof,
      branch: delivery.branch,
      base_commit: proposal.base_commit,
      head_commit: delivery.head,
      record: delivery.record,
      patch_id: delivery.diff && hashPatch(delivery.diff),
      pull_request_url: delivery.url,
      pull_request_body: delivery.branch ? pullRequestBody(fix) : bodyWithWholeDiff(fix),
      ...failure,
    },
  });
}

async function deliver(job: Job, dir: string, proposal: Proposal, patch: Buffer, delivery: Delivery) {
  const { spec, signal } = job;
  const { pipeline, github } = spec;
  const { base_commit: base, head_commit: head } = proposal;
  const isLocal = isAbsolute(pipeline.repo) && !fetchesFromGithub(spec);
  const signIn = async () =>
    github && githubToken(github, spec.publish ? 'write' : 'read', process.env, signal);
  // A local fix gets its branch before anything can go wrong with GitHub.
  const earlyToken = isLocal ? undefined : await signIn();
  const workspace = await createBareRepo(dir, spec, base, signal);
  const git = workspace.withToken(earlyToken);
  // A token works only over HTTP, whatever URL the pipeline has.
  const source = github && earlyToken && fetchesFromGithub(spec) ? github.git_url : pipeline.repo;
  if (!(await branchContains(git, source, pipeline.branch, base)))
    throw new RejectedFix(`Its base, ${base.slice(0, 10)}, is not on ${pipeline.branch ?? 'HEAD'}.`);
  if (Boolean(head) !== Boolean(spec.pull_request_branch))
    throw new RejectedFix('It is for another pull request.');
  if (head) await fetchHead(git, source, spec.pull_request_branch ?? '', head);
  const commit = await commitPatch(workspace, spec, proposal, patch);
  // The dispatcher ends the run here if another already proposes this patch.
  if (isRepair(spec))
    await job.report({ type: 'checkpoint', diagnosis: proposal.diagnosis, patch_id: hashPatch(commit.diff) });
  delivery.diff = commit.diff;
  delivery.head = commit.id;
  delivery.record = buildFixRecord(job, proposal, commit);
  if (isLocal) {
    commit.branch = await addLocalBranch(pipeline.repo, workspace, commit, signal);
    delivery.branch = commit.branch;
  }
  if (!spec.publish) return undefined;

  if (!github) throw new UsageError('The repository has no GitHub address to publish to.');
  const token = earlyToken ?? (await signIn());
  if (!token) throw new UsageError('Publishing needs GITHUB_TOKEN, or GITHUB_APP_ID and its private key.');
  const message = `${head ? 'Updating the' : 'Opening a'} pull request on ${github.owner}/${github.repo}`;
  await job.report({ type: 'progress', message });
  const { ensurePullRequest, postDigest, updatePullRequest } = await import('../publish/github.js');
  const local = { ...commit };
  if (!head)
    commit.branch = await findFreeBranchName(workspace.withToken(token), github.git_url, commit.branch);
  const onPushed = async (id: string) => {
    const record = buildFixRecord(job, proposal, { ...commit, id });
    Object.assign(delivery, { branch: commit.branch, isPushed: true, head: id, record });
    if (!isLocal || id === commit.id) return;
    await workspace
      .withToken(token)('fetch', '--no-tags', '--', github.git_url, id)
      .then(() => moveLocalBranch(pipeline.repo, workspace, local, id, signal))
      .catch((error: unknown) => {
        const message = `The local branch keeps the unsigned commit: ${errorMessage(error)}`;
        return job.report({ type: 'progress', message });
      });
  };
  const text = () => ({
    title: pullRequestTitle(proposal.diagnosis),
    body: pullRequestBody(redactedFix(job, proposal, commit.diff, delivery.record)),
  });
  const destination = { workspace, repo: github, token, onPushed, text };
  const published = head
    ? await updatePullRequest(job, destination, commit, head)
    : await ensurePullRequest(job, destination, commit, proposal.proof.reviewers);
  if (typeof published !== 'string') return void (delivery.sameAs = published);
  delivery.url = published;
  delivery.branch = commit.branch;
  await postDigest(job, delivery.record);
  return undefined;
}

/** It uses the run's own time, so that publishing again gives the same digest. */
function buildFixRecord({ spec }: Job, { proof }: Proposal, { base, id, patchDigest }: FixCommit) {
  const subject = { pipeline_id: spec.pipeline.id, run_id: spec.run_id };
  const isRevert = spec.mode === 'revert' || (spec.mode === 'follow_up' && spec.earlier?.kind === 'revert');
  const judged = { subject, commits: { base, head: id }, patch: { sha256: patchDigest }, proof, isRevert };
  const detail = { workflow: spec.workflow };
  return buildProofRecord(judged, { type: 'started', at: spec.started_at, detail });
}

/** The body goes to GitHub without passing through `report`, so its text is redacted here. */
function redactedFix({ spec }: Job, proposal: Proposal, diff: string, record?: ProofRecord) {
  return {
    ...proposal,
    runId: spec.run_id,
    digest: record?.digest,
    url: runPageUrl(spec.run_id, spec),
    diff: redact(diff),
    caveats: spec.caveats.map((caveat) => redact(caveat)),
    seconds: (Date.now() - Date.parse(spec.started_at)) / 1000,
  };
}

/** A proven fix that could not be delivered ends the run as a failure that still holds the fix. */
function reportFailure({ spec, signal }: Job, error: unknown, delivery: Delivery): Partial<Report> {
  const isLate = signal.reason instanceof DOMException && signal.reason.name === 'TimeoutError';
  if (signal.aborted ? !isLate : error instanceof RejectedFix) throw error;
  return {
    outcome: isLate ? 'capped' : 'failed',
    stopped: isLate ? deadlineStop(spec, 'publish') : errorStop(error, 'publish'),
    next_step: whereToFind(spec, delivery),
  };
}

function whereToFind({ github, pull_request_branch }: RunSpec, { branch, isPushed }: Delivery): string {
  if (isPushed) {
    const step = pull_request_branch ? 'Update its pull request' : 'Unless it has a pull request, open one';
    return `The fix is on the branch ${branch} of ${github?.owner}/${github?.repo}. ${step} with this run's description.`;
  }
  return branch
    ? `The fix is on the local branch ${branch}. Push it and open the pull request with this run's description.`
    : "The fix is the diff in this run's description. Apply it with `git apply` and open the pull request.";
}
