import { type Finding, worstVerdict } from '../../lib/contracts/proof.js';
import { type Conclusion, Task } from '../agent/task.js';
import { type ProofResult, Prover } from '../proof/prove.js';
import { HISTORY_DEPTH, type Revision } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import { conclude, requireEarlierRun } from './earlier.js';
import { type MergedChange, planRecovery } from './recovery.js';

/** Proposes to revert an earlier run's merged pull request, with the steps to recover the data. */
export async function revert(workspace: Workspace): Promise<Conclusion> {
  const { repository, base, pipeline, job } = workspace;
  const earlier = requireEarlierRun(workspace);
  const change = await findMergedChange(workspace, earlier.run_id);
  if (!change) {
    return conclude('escalate', {
      title: 'There is no merged fix to revert',
      root_cause: `The fix of run ${earlier.run_id} is not in the last ${HISTORY_DEPTH} commits of ${job.spec.pipeline.branch ?? 'the branch'}.`,
      next_step:
        'If its pull request is still open, close it. If it was merged, pull, or revert its commit by hand.',
    });
  }
  const range = `${change.parent.slice(0, 7)}..${change.id.slice(0, 7)}`;
  const revision = await revertChange(workspace, change);
  if (typeof revision === 'string' && (await repository.changedFiles(base, revision)).length === 0)
    return conclude('nothing_to_do', {
      title: 'The fix is already reverted',
      root_cause: `None of the changes in ${range} remain.`,
    });

  const build = await pipeline.build(base);
  const recovery = await planRecovery(workspace, build, earlier, change);
  const facts = { title: `Revert "${earlier.title}"`, found_by: 'revert', recovery };
  if (typeof revision !== 'string') {
    return conclude('escalate', {
      ...facts,
      root_cause: `Later commits changed the same lines of ${revision.join(', ')}, so the fix cannot be reverted cleanly.`,
      next_step: 'Revert it by hand, and resolve the conflicts.',
      command: `git diff ${change.id} ${change.parent} | git apply --3way`,
    });
  }
  const reasons = (job.spec.feedback ?? []).map(({ author, text }) => ` ${author}: ${text}`).join('');
  const root_cause = `This reverts ${earlier.pull_request_url ?? `the fix of run ${earlier.run_id}`} (${range}).${reasons}`;
  const evidence = [`The reason for the fix: ${earlier.root_cause}`];
  const task = new RevertTask(workspace, build, { ...facts, root_cause, evidence, tried: [] });
  await workspace.say('Proving the revert');
  const result = await task.prove(revision);
  if (result.proof.verdict !== 'block') return task.propose(revision, result, {});
  return conclude('escalate', {
    ...facts,
    root_cause: result.proof.findings.map(({ message }) => message).join(' '),
    next_step: `Revert ${range} by hand.`,
  });
}

/** Reverting a fix often brings its failure back. That needs a person's review, but does not block the revert. */
export class RevertTask extends Task {
  private readonly prover = new Prover(this.workspace, this.build, () => true);

  protected async measure(revision: Revision): Promise<ProofResult> {
    const result = await this.prover.prove(revision);
    const findings = result.proof.findings.map(({ consequences, ...finding }) => ({
      ...unblock(finding),
      ...(consequences && { consequences: consequences.map(unblock) }),
    }));
    const verdict = worstVerdict(findings.map((finding) => finding.verdict));
    return { ...result, proof: { ...result.proof, findings, verdict } };
  }
}

function unblock(finding: Finding): Finding {
  return finding.verdict === 'block'
    ? { ...finding, verdict: 'needs_human', message: `With the revert, ${finding.message}` }
    : finding;
}

/** A merge or a squash adds one commit to the branch. A rebase adds each commit of the pull request. */
async function findMergedChange({ repository, base, job }: Workspace, runId: string) {
  const { commit, subjects = [] } = job.spec.merge ?? {};
  const lines = async (...args: string[]) => (await repository.git(...args)).split('\n').filter(Boolean);
  const history = (await lines('log', '--first-parent', '--format=%H%x00%P%x00%s', base)).map((line) => {
    const [id = '', parents = '', subject] = line.split('\0');
    return { id, parents: parents.split(' ').filter(Boolean), subject };
  });
  async function findMergeCommit(): Promise<string | undefined> {
    const own = (await lines('log', '--format=%H', `--grep=^Midwatch-Run: ${runId}$`, base)).at(-1);
    const descendants = own ? [own, ...(await lines('rev-list', '--ancestry-path', `${own}..${base}`))] : [];
    return history.findLast(({ id }) => descendants.includes(id))?.id;
  }
  const id = commit ?? (await findMergeCommit());
  const at = history.findIndex((each) => each.id === id);
  const replayed = history.slice(at, at + subjects.length).toReversed();
  const isRebase = subjects.every(
    (subject, nth) => replayed[nth]?.subject === subject && replayed[nth].parents.length === 1,
  );
  const parent = at < 0 ? undefined : ((isRebase && replayed[0]) || history[at])?.parents[0];
  return id && parent ? { id, parent, files: await repository.changedFiles(parent, id) } : undefined;
}

/** Reverts the change on the base, keeping later commits. On a conflict, returns the conflicting files. */
async function revertChange(
  { repository, base }: Workspace,
  { id, parent, files }: MergedChange,
): Promise<Revision | string[]> {
  const edits = new Map<string, string | null>();
  const conflicts: string[] = [];
  for (const file of files) {
    const [before, after, now] = await Promise.all(
      [parent, id, base].map((version) => repository.read(version, file)),
    );
    if (now === before) continue;
    const isMergeable = before !== undefined && after !== undefined && now !== undefined;
    const text =
      now === after ? (before ?? null) : isMergeable ? await repository.merge(now, after, before) : undefined;
    if (text === undefined) conflicts.push(file);
    else edits.set(file, text);
  }
  return conflicts.length > 0 ? conflicts : repository.edit(base, edits);
}
