import type { Diagnosis } from '../../../lib/contracts/run-report.js';
import type { Conclusion } from '../../agent/task.js';
import type { Node } from '../../pipelines/graph.js';
import { preserveSandbox } from '../../sandbox/table-set.js';
import { describeChangedColumns } from '../causes/history/changed-columns.js';
import { findHistoryFault } from '../causes/history/find-history-fault.js';
import { diagnoseHistory } from '../causes/history/history-cause.js';
import { findHistoryTables } from '../causes/history/incremental-table.js';
import { type RefreshRehearsal, rehearseRefresh } from '../causes/history/rehearse-refresh.js';
import type { FailureContext } from '../playbooks/playbook.js';
import type { RepairTask } from '../repair-task.js';

/** Rehearses a full refresh of these models on the base commit. The sandbox is left as it was found. */
export async function rehearseFullRefresh(repairTask: RepairTask, nodes: Node[]): Promise<RefreshRehearsal> {
  const { workspace, prover, build, fault } = repairTask;
  await prover.baseline();
  return preserveSandbox(workspace.warehouse, async () => {
    await prover.restore(workspace.base);
    return rehearseRefresh({ workspace, revision: workspace.base, build, fault }, nodes);
  });
}

/** An incremental table does not match its code. A full refresh is the answer only if it lasts, and loses no history. */
export async function fullRefresh(
  repairTask: RepairTask,
  context: FailureContext,
): Promise<Conclusion | undefined> {
  if (repairTask.workspace.pipeline.kind !== 'dbt') return undefined;
  const fault = await findHistoryFault(context);
  if (!fault) return refreshColumns(repairTask, context);
  if (fault.hasPatch) return undefined;
  const { cause, remedy, prevention } = (await diagnoseHistory(context)) ?? {};
  if (cause && remedy) return adviseRefresh(repairTask, remedy, cause, prevention);
  if (cause) await context.learn(cause);
  return undefined;
}

async function refreshColumns(
  repairTask: RepairTask,
  context: FailureContext,
): Promise<Conclusion | undefined> {
  const stale = new Map<Node, string>();
  for (const input of findHistoryTables(context)) {
    const change =
      input.node.materialization === 'incremental' && (await describeChangedColumns(context, input));
    if (change) stale.set(input.node, change);
  }
  if (stale.size === 0) return undefined;

  const rehearsal = await rehearseFullRefresh(repairTask, [...stale.keys()]);
  const { nodes, command, isFixed, returns, history, evidence } = rehearsal;
  if (!isFixed || returns) {
    await repairTask.learn({ tried: evidence.slice(0, 1) });
    return undefined;
  }
  const names = nodes.map(({ name }) => name).join(', ');
  const facts = { root_cause: [...stale.values()].join(' '), evidence };
  if (history.some(({ losesHistory }) => losesHistory)) {
    return repairTask.escalate({
      ...facts,
      title: `${names} needs a backfill`,
      evidence: history.map(({ message }) => message),
      next_step:
        'Do not run a full refresh: it would lose history that the source no longer holds. Alter the table and backfill it instead.',
    });
  }
  // If no commit asked for it, a source has changed, and a refresh would only pass that on.
  if (
    history.some(({ alteredColumns }) => alteredColumns.length > 0) &&
    !(await context.findBreakingCommit())
  ) {
    await context.learn({
      ...facts,
      title: `The columns of ${names} no longer match its inputs`,
      root_cause: `${facts.root_cause} No recent commit explains that, so look for a change in its sources.`,
      next_step: `Restore the columns in the source or where it is first read. A full refresh would pass, but alter them for every reader. If that is intended, run: ${command}`,
    });
    return undefined;
  }
  return adviseRefresh(repairTask, rehearsal, facts);
}

async function adviseRefresh(
  repairTask: RepairTask,
  { nodes, command }: RefreshRehearsal,
  facts: Partial<Diagnosis>,
  prevention?: string,
): Promise<Conclusion> {
  const { workspace, build } = repairTask;
  const names = (models: Node[]) => models.map(({ name }) => name).join(', ');
  const others = build.graph
    .downstream(nodes)
    .filter((node) => node.materialization === 'incremental' && !nodes.includes(node));
  const steps = [
    workspace.rollback?.beforeFullRefresh?.(nodes.flatMap(({ relation }) => relation ?? [])),
    'Run the command, then the pipeline.',
    prevention ?? 'No code needs to change.',
    others.length > 0 &&
      `The command does not rebuild the incremental models downstream, so check ${names(others)} too.`,
  ];
  const diagnosis = await repairTask.learn({
    ...facts,
    title: `Run a full refresh of ${names(nodes)}`,
    command,
    next_step: steps.filter(Boolean).join(' '),
  });
  return { outcome: 'operation', diagnosis };
}
