// Names a fault in an incremental table or a snapshot, and says what a full refresh would do about it.
import type { Node } from '../../../pipelines/graph.js';
import { modelsBetween } from '../../../pipelines/inline.js';
import { describeCommit } from '../../../proof/breaking-commit.js';
import { preserveSandbox } from '../../../sandbox/table-set.js';
import { unlessSqlError } from '../../../sandbox/warehouse.js';
import type { FailureContext } from '../../playbooks/playbook.js';
import type { Cause, CauseCheck } from '../cause.js';
import { findHistoryFault } from './find-history-fault.js';
import type { HistoryFault } from './history-fault.js';
import { describeRefusal, type RefreshRehearsal, rehearseRefresh } from './rehearse-refresh.js';

export interface HistoryDiagnosis {
  cause: Cause;
  /** The full refresh that mends the failure for good, and loses nothing. */
  remedy?: RefreshRehearsal;
}

const diagnosed = new WeakMap<FailureContext, Promise<HistoryDiagnosis | undefined>>();

export const historyCause: CauseCheck = async (context) => (await diagnoseHistory(context))?.cause;

export function diagnoseHistory(context: FailureContext): Promise<HistoryDiagnosis | undefined> {
  const result = diagnosed.get(context) ?? diagnose(context);
  diagnosed.set(context, result);
  return result;
}

async function diagnose(context: FailureContext): Promise<HistoryDiagnosis | undefined> {
  const fault = await findHistoryFault(context);
  const described = fault && (await unlessSqlError(fault.describe()));
  if (!fault || !described) return undefined;
  const { node } = fault;
  const cause = await withCommit(context, node, described);
  const failed = context.fault.node;
  const replayed =
    failed && failed.id !== node.id
      ? [`With only that corrected in ${node.name}, ${failed.name} passes.`]
      : [];
  const advise = (advice?: string, evidence: string[] = []): Cause => ({
    ...cause,
    evidence: [...replayed, ...(cause.evidence ?? []), ...evidence],
    next_step: [cause.next_step, advice].filter(Boolean).join(' '),
  });
  if (context.workspace.pipeline.kind !== 'dbt') return { cause: advise() };
  const refusal = describeRefusal(node);
  if (refusal) return { cause: advise(refusal) };

  const rehearsal = await rehearse(context, node);
  const objection = findObjection(fault, rehearsal);
  if (objection) return { cause: advise(objection, rehearsal.evidence) };
  return {
    cause: advise(`A full refresh mends the table: ${rehearsal.command}`, rehearsal.evidence),
    remedy: rehearsal,
  };
}

/** New code can leave stored rows behind too. Then the sources' owners are not the ones to ask. */
async function withCommit(context: FailureContext, node: Node, cause: Cause): Promise<Cause> {
  const commit = await context.findBreakingCommit();
  const isUpstream = context.build.graph
    .upstream([node])
    .some(({ file }) => file && commit?.files.includes(file));
  if (!commit || !isUpstream) return cause;
  const root_cause = `${cause.root_cause} The failure does not happen without commit ${describeCommit(commit)}.`;
  return { ...cause, root_cause, owner: node.owner };
}

/** The incremental models between the table and the failure may have stored its faulty rows too. */
async function rehearse(context: FailureContext, node: Node): Promise<RefreshRehearsal> {
  const { workspace, build, fault } = context;
  const attempt = (nodes: Node[]) =>
    preserveSandbox(workspace.warehouse, () => rehearseRefresh(context, nodes));
  const alone = await attempt([node]);
  const path = modelsBetween(build.graph, node, fault.node ?? node).filter(
    ({ load }) => load?.allowsFullRefresh,
  );
  return alone.isFixed || path.length < 2 ? alone : attempt(path);
}

function findObjection({ objection }: HistoryFault, rehearsal: RefreshRehearsal): string | undefined {
  const { isFixed, returns, history, command } = rehearsal;
  const lost = history.filter(({ losesHistory }) => losesHistory).map(({ message }) => message);
  const oneNight = 'A full refresh would last only one night: the next ordinary run brings the fault back.';
  if (lost.length > 0)
    return [returns && oneNight, 'Do not run a full refresh: it would destroy history.', ...lost]
      .filter(Boolean)
      .join(' ');
  if (!isFixed) return 'A full refresh does not fix it.';
  if (returns) return oneNight;
  const reasons = [objection ?? [], ...history.map(({ alteredColumns }) => alteredColumns)].flat();
  return reasons.length > 0
    ? `A full refresh (${command}) would clear tonight's failure, but may not be the answer. ${reasons.join(' ')}`
    : undefined;
}
