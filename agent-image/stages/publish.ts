import { mkdtemp, rm } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { githubToken } from '../../lib/clients/github/auth.js';
import { patchIdOf } from '../../lib/contracts/follow-up.js';
import { type ProofRecord, recordOf } from '../../lib/contracts/record/record.js';
import { type Proposal, type Report, truncateDiff } from '../../lib/contracts/run-report.js';
import { fetchesFromGithub, pageOf, type RunSpec } from '../../lib/contracts/run-spec.js';
import { deadlineStop, errorStop } from '../../lib/contracts/stage-protocol.js';
import { messageOf, UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import type { Job } from '../job.js';
import { bodyWithWholeDiff, type Fix, pullRequestBody, titleOf } from '../publish/body.js';
import { type Commit, commitPatch } from '../publish/commit.js';
import { addLocalBranch, moveLocalBranch } from '../publish/local-branch.js';
import { readProposal, Refusal } from '../publish/proposal.js';
import { branchHolds, createWorkspace, fetchHead, freeBranchOn, sourceOf } from '../publish/workspace.js';

/** How far a fix has got. It is filled in step by step, so that a failure still reports the rest. */
interface Delivery {
  /** Set once the patch has passed this stage's checks. */
  diff?: string;
  head?: string;
  record?: ProofRecord;
  branch?: string;
  isPushed?: boolean;
  url?: string;
}

/** Turns what `repair` left into a branch and a pull request. It runs nothing from the repository. */
export async function publish(job: Job): Promise<void> {
  const handedOver = await readProposal(job.workDir);
  if (!handedOver) return;
  const { proposal, patch } = handedOver;
  const delivery: Delivery = {};
  const dir = await mkdtemp(join(job.workDir, 'publish-'));
  const failure = await deliver(job, dir, proposal, patch, delivery)
    .catch((error: unknown) => failureOf(job, error, delivery))
    .finally(() => rm(dir, { recursive: true, force: true }));

  const { diagnosis, proof } = proposal;
  const fix = fixOf(job, proposal, delivery.diff ?? patch.toString(), delivery.record);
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
      patch_id: delivery.diff && patchIdOf(delivery.diff),
      pull_request_url: delivery.url,
      pull_request_body: delivery.branch ? pullRequestBody(fix) : bodyWithWholeDiff(fix),
      ...failure,
    },
  });
}

async function deliver(job: Job, dir: string, proposal: Proposal, patch: Buffer, delivery: Delivery) {
  const { spec, signal } = job;
  const { pipeline, github } = spec;
  const isLocal = isAbsolute(pipeline.repo) && !fetchesFromGithub(spec);
  const signIn = async () =>
    github && githubToken(github, spec.publish ? 'write' : 'read', process.env, signal);
  // A local fix gets its branch before anything can go wrong with GitHub.
  const earlyToken = isLocal ? undefined : await signIn();
  const workspace = await createWorkspace(dir, spec, proposal.base_commit, signal);
  const source = sourceOf(spec, earlyToken);
  if (!(await branchHolds(workspace.signedIn(earlyToken), source, pipeline.branch, proposal.base_commit))) {
    throw new Refusal(
      `Its base, ${proposal.base_commit.slice(0, 10)}, is not on ${pipeline.branch ?? 'HEAD'}.`,
    );
  }
  const head = proposal.head_commit;
  if (Boolean(head) !== Boolean(spec.pull_request_branch))
    throw new Refusal('It is for another pull request.');
  if (head) await fetchHead(workspace.signedIn(earlyToken), source, spec.pull_request_branch ?? '', head);
  const commit = await commitPatch(workspace, spec, proposal, patch);
  delivery.diff = commit.diff;
  delivery.head = commit.id;
  delivery.record = recordOfFix(job, proposal, commit);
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
  if (!head) commit.branch = await freeBranchOn(workspace.signedIn(token), github.git_url, commit.branch);
  const onPushed = async (id: string) => {
    const record = recordOfFix(job, proposal, { ...commit, id });
    Object.assign(delivery, { branch: commit.branch, isPushed: true, head: id, record });
    if (!isLocal || id === commit.id) return;
    await workspace
      .signedIn(token)('fetch', '--no-tags', '--', github.git_url, id)
      .then(() => moveLocalBranch(pipeline.repo, workspace, local, id, signal))
      .catch((error: unknown) =>
        job.report({
          type: 'progress',
          message: `The local branch keeps the unsigned commit: ${messageOf(error)}`,
        }),
      );
  };
  const text = () => ({
    title: titleOf(proposal.diagnosis),
    body: pullRequestBody(fixOf(job, proposal, commit.diff, delivery.record)),
  });
  const destination = { workspace, repo: github, token, onPushed, text };
  delivery.url = head
    ? await updatePullRequest(job, destination, commit, head)
    : await ensurePullRequest(job, destination, commit, proposal.proof.reviewers);
  delivery.branch = commit.branch;
  await postDigest(job, delivery.record);
  return undefined;
}

/** It uses the run's own time, so that publishing again gives the same digest. */
function recordOfFix({ spec }: Job, { proof }: Proposal, { base, id, patchDigest }: Commit): ProofRecord {
  const subject = { pipeline_id: spec.pipeline.id, run_id: spec.run_id };
  const isRevert = spec.mode === 'revert' || (spec.mode === 'follow_up' && spec.earlier?.kind === 'revert');
  const judged = { subject, commits: { base, head: id }, patch: { sha256: patchDigest }, proof, isRevert };
  return recordOf(judged, { type: 'started', at: spec.started_at, detail: { workflow: spec.workflow } });
}

/** The body goes to GitHub without passing through `report`, so its text is redacted here. */
function fixOf({ spec }: Job, proposal: Proposal, diff: string, record?: ProofRecord): Fix {
  return {
    ...proposal,
    runId: spec.run_id,
    digest: record?.digest,
    url: pageOf(spec.run_id, spec),
    diff: redact(diff),
    caveats: spec.caveats.map((caveat) => redact(caveat)),
    seconds: (Date.now() - Date.parse(spec.started_at)) / 1000,
  };
}

/** A proven fix that could not be delivered ends the run as a failure that still holds the fix. */
function failureOf({ spec, signal }: Job, error: unknown, delivery: Delivery): Partial<Report> {
  const isLate = signal.reason instanceof DOMException && signal.reason.name === 'TimeoutError';
  if (signal.aborted ? !isLate : error instanceof Refusal) throw error;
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
