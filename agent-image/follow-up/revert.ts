import type { Conclusion } from '../agent/task.js';
import { HISTORY_DEPTH } from '../repo/repository.js';
import type { Workspace } from '../workspace.js';
import { conclude, requireEarlierRun } from './earlier.js';
import { findMergedChange, revertChange } from './merged-change.js';
import { planRecovery } from './recovery.js';
import { RevertTask } from './reversal.js';

/** Proposes to revert an earlier run's merged pull request, with the steps to recover the data. */
export async function revert(workspace: Workspace): Promise<Conclusion> {
  const { repository, base, pipeline, job } = workspace;
  const earlier = requireEarlierRun(workspace);
  const title = `Revert "${earlier.title}"`;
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
  const facts = {
    title,
    found_by: 'revert',
    recovery: await planRecovery(workspace, build, earlier, change),
  };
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
  const task = new RevertTask(workspace, build, {
    ...facts,
    root_cause,
    evidence: [`The original failure: ${earlier.root_cause}`],
    tried: [],
  });
  await workspace.say('Proving the revert');
  const result = await task.prove(revision);
  if (result.proof.verdict !== 'block') return task.propose(revision, result, {});
  return conclude('escalate', {
    ...facts,
    root_cause: result.proof.findings.map(({ message }) => message).join(' '),
    next_step: `Revert ${range} by hand.`,
  });
}
