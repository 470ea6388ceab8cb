import type { EarlierRun } from '../../lib/contracts/follow-up.js';
import type { Conclusion, Task } from '../agent/task.js';
import { listRealFaults } from '../pipelines/pipeline.js';
import { describeUnreadableFiles } from '../pipelines/unreadable-files.js';
import { RepairTask } from '../repair/repair-task.js';
import { findMainFault } from '../repair/triage/extent.js';
import { buildReached, notReproduced, notRun } from '../repair/triage/reproduce.js';
import { HEAD_REF, pathspec, type Revision } from '../repo/repository.js';
import { RewriteTask } from '../scan/rewrite-task.js';
import type { Workspace } from '../workspace.js';
import { conclude, requireEarlierRun } from './earlier.js';
import { RevertTask } from './revert.js';

/** Proves an open pull request again, on the current base and data, after applying review feedback. */
export async function followUp(workspace: Workspace): Promise<Conclusion> {
  const { repository, base, job } = workspace;
  const earlier = requireEarlierRun(workspace);
  const { feedback = [] } = job.spec;
  const merged = await repository.merged(base, HEAD_REF);
  if (merged && (await repository.changedFiles(base, merged)).length === 0)
    return concludeSuperseded(workspace, 'It already contains the change.');
  const task = await createTask(workspace, earlier);
  if ('outcome' in task) return task;
  if (!merged) {
    return conclude('escalate', {
      title: 'The pull request conflicts with its base',
      root_cause: `Its branch no longer merges into ${base.slice(0, 7)}, so nothing was proven.`,
      next_step: 'Resolve the conflict on its branch, and midwatch will prove it again.',
    });
  }

  const { title, root_cause, evidence, recovery } = earlier;
  await task.learn({ title, root_cause, recovery, found_by: `run ${earlier.run_id}` });
  if (feedback.length > 0 && process.env.ANTHROPIC_API_KEY) return applyFeedback(task, merged);
  await workspace.say('Proving the pull request again');
  const result = await task.prove(merged);
  const reply =
    feedback.length > 0 ? 'midwatch has no model key, so it could only prove the change again.' : undefined;
  if (result.proof.verdict !== 'block') return task.propose(merged, result, { evidence, reply });
  return conclude('escalate', {
    title: 'The pull request no longer passes its proof',
    root_cause: result.proof.findings.map(({ message }) => message).join(' '),
    next_step: 'Do not merge it yet. Fix it on its branch, or close it.',
    reply,
  });
}

async function createTask(workspace: Workspace, earlier: EarlierRun): Promise<Task | Conclusion> {
  const { kind, node, title } = earlier;
  const { pipeline, base } = workspace;
  if (kind === 'scan') {
    const { graph } = await pipeline.compile(base);
    const model = graph.find(node ?? '');
    const trim = model && (await RewriteTask.create(workspace, graph, model));
    if (typeof trim === 'object') return trim;
    return conclude('escalate', {
      title: 'The pull request cannot be proven now',
      root_cause: trim ?? `The base has no model ${node}.`,
    });
  }
  const build = await (workspace.isMetered ? buildReached(workspace, node) : pipeline.build(base));
  if (kind === 'revert')
    return new RevertTask(workspace, build, { title, root_cause: '', evidence: [], tried: [] });
  const fixed = build.graph.find(node ?? '');
  const fault =
    build.results.get(fixed?.id ?? '')?.status === 'pass' ? undefined : findMainFault(build, node);
  if (fault) return fault.limit ? notRun(workspace, build, fault) : new RepairTask(workspace, build, fault);
  await describeUnreadableFiles(workspace, build, fault);
  const passed = notReproduced(workspace, build);
  const others = listRealFaults(build).length > 0 ? ' Something else still fails.' : '';
  return passed.outcome === 'retry'
    ? concludeSuperseded(workspace, `${node ?? 'The pipeline'} passes there.${others}`)
    : passed;
}

async function concludeSuperseded({ repository, base, job }: Workspace, why: string): Promise<Conclusion> {
  const range = [`${HEAD_REF}..${base}`, '--', pathspec(job.spec.pipeline.path)];
  const log = await repository.git('log', '-5', '--format=%h ("%s", by %an)', ...range);
  const commits = log.split('\n').filter(Boolean);
  const since =
    commits.length > 0
      ? `New since it was opened: ${commits.join(', ')}.`
      : 'The code is the same, so the data has changed.';
  return conclude('nothing_to_do', {
    title: 'The pull request is no longer needed',
    root_cause: `The base, at ${base.slice(0, 7)}, does not need this pull request. ${why} ${since}`,
  });
}

async function applyFeedback(task: Task, start: Revision): Promise<Conclusion> {
  const { repository, base, warehouse, job } = task.workspace;
  await task.workspace.say('Starting the agent on the feedback');
  const { workWithAgent } = await import('../agent/agent.js');
  const { earlierRunSections, formatBriefing } = await import('../repair/briefing.js');
  const opening =
    `Your pull request for the pipeline ${job.spec.pipeline.id}, on ${warehouse.dialect.name}, has been reviewed. Its change is already in your edits, ` +
    "with any commits that people have added: keep those. The sandbox holds the base's build. Do what the feedback asks, if the rules and the " +
    'proof allow it, and finish with pull_request, describing the whole change. If it only asks a question, or should not be done, edit nothing ' +
    'and finish the same way. Either way, answer it in `reply`.';
  const briefing = async () =>
    formatBriefing(opening, [
      ...earlierRunSections(job.spec),
      ['The change', await repository.diff(base, start)],
    ]);
  return workWithAgent(task, briefing, start);
}
