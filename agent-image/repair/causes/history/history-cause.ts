// Names a fault in an incremental table or a snapshot, and says what a full refresh would do about it.
import type { Node } from '../../../pipelines/graph.js';
import { modelsBetween } from '../../../pipelines/inline.js';
import { listRealFaults } from '../../../pipelines/pipeline.js';
import { type Commit, describeCommit } from '../../../proof/breaking-commit.js';
import { preserveSandbox } from '../../../sandbox/table-set.js';
import { unlessSqlError } from '../../../sandbox/warehouse.js';
import { type FailureContext, oncePerContext } from '../../playbooks/playbook.js';
import { shareCause } from '../../triage/extent.js';
import type { Cause, CauseCheck } from '../cause.js';
import { findHistoryFault } from './find-history-fault.js';
import type { HistoryFault } from './history-fault.js';
import { describeRefusal, type RefreshRehearsal, rehearseRefresh } from './rehearse-refresh.js';

export interface HistoryDiagnosis {
  cause: Cause;
  /** The full refresh that mends the failure for good, and loses nothing. */
  remedy?: RefreshRehearsal;
  /** What to do after it. */
  prevention?: string;
}

/** A fault, and the failed node that it explains. */
interface Explained {
  fault: HistoryFault;
  failed?: Node;
}

const MAX_RELATED = 10;

export const historyCause: CauseCheck = async (context) => (await diagnoseHistory(context))?.cause;

export const diagnoseHistory = oncePerContext(diagnose);

async function diagnose(context: FailureContext): Promise<HistoryDiagnosis | undefined> {
  const fault = await findHistoryFault(context);
  const described = fault && (await unlessSqlError(fault.describe()));
  if (!fault || !described) return undefined;
  const { node } = fault;
  const commit = await findUpstreamCommit(context, node);
  const cause = commit
    ? {
        ...described,
        root_cause: `${described.root_cause} The failure does not happen without commit ${describeCommit(commit)}.`,
        owner: node.owner,
      }
    : described;
  const failed = context.fault.node;
  const replayed =
    failed && failed.id !== node.id
      ? [`${failed.name} passes when only the faulty rows of ${node.name} are corrected.`]
      : [];
  const advise = (advice?: string, evidence: string[] = []): Cause => ({
    ...cause,
    evidence: [...replayed, ...(cause.evidence ?? []), ...evidence],
    next_step: [cause.next_step, advice].filter(Boolean).join(' '),
  });
  if (context.workspace.pipeline.kind !== 'dbt') return { cause: advise() };
  const refusal = describeRefusal(node);
  if (refusal) return { cause: advise(refusal) };

  const related = await findRelatedFaults(context, node);
  const rehearsal = await rehearse(context, [{ fault, failed }, ...related]);
  const evidence = [...related.map(({ rootCause }) => rootCause), ...rehearsal.evidence];
  const objection = findObjection([fault, ...related.map((each) => each.fault)], rehearsal);
  if (objection) return { cause: advise(objection, evidence) };
  return {
    cause: advise(`A full refresh mends the table: ${rehearsal.command}`, evidence),
    remedy: rehearsal,
    prevention: commit ? undefined : fault.prevention,
  };
}

/** New code can leave stored rows behind too. Then the sources' owners are not the ones to ask. */
async function findUpstreamCommit(context: FailureContext, node: Node): Promise<Commit | undefined> {
  const commit = await context.findBreakingCommit();
  const files = context.build.graph.upstream([node]).map(({ file }) => file);
  return commit?.files.some((file) => files.includes(file)) ? commit : undefined;
}

/** The same late rows can be missing from several tables, each with its own failure. One command should mend them all. */
async function findRelatedFaults(context: FailureContext, first: Node) {
  const { workspace, build } = context;
  const { dialect } = workspace.warehouse;
  const others = listRealFaults(build).filter(
    (other) =>
      other.node?.id !== context.fault.node?.id && shareCause(dialect, build.graph, other, context.fault),
  );
  const related: (Explained & { rootCause: string })[] = [];
  for (const other of others.slice(0, MAX_RELATED)) {
    const fault = await findHistoryFault({
      ...context,
      fault: other,
      error: dialect.parseError(other.error),
    });
    const isNew =
      fault && ![first, ...related.map((each) => each.fault.node)].some(({ id }) => id === fault.node.id);
    const cause = isNew && fault.node.load?.allowsFullRefresh && (await unlessSqlError(fault.describe()));
    if (fault && cause) related.push({ fault, failed: other.node, rootCause: cause.root_cause });
  }
  return related;
}

/** The incremental models between a table and its failure may have stored its faulty rows too. */
async function rehearse(context: FailureContext, explained: Explained[]): Promise<RefreshRehearsal> {
  const { workspace, build } = context;
  const attempt = (nodes: Node[]) =>
    preserveSandbox(workspace.warehouse, () => rehearseRefresh(context, nodes));
  const alone = await attempt(explained.map(({ fault }) => fault.node));
  const paths = explained.flatMap(({ fault: { node }, failed }) =>
    modelsBetween(build.graph, node, failed ?? node),
  );
  const all = [...new Set(paths)].filter(({ load }) => load?.allowsFullRefresh);
  return alone.isFixed || all.length <= explained.length ? alone : attempt(all);
}

function findObjection(faults: HistoryFault[], rehearsal: RefreshRehearsal): string | undefined {
  const { isFixed, returns, history, command, evidence } = rehearsal;
  const lost = history.filter(({ losesHistory }) => losesHistory).map(({ message }) => message);
  const oneNight = 'A full refresh would last only one night: the next ordinary run brings the fault back.';
  if (lost.length > 0)
    return [returns && oneNight, 'Do not run a full refresh: it would destroy history.', ...lost]
      .filter(Boolean)
      .join(' ');
  if (!isFixed) return evidence[0];
  if (returns) return oneNight;
  const reasons = [
    ...new Set(faults.flatMap(({ objection }) => objection ?? [])),
    ...history.flatMap(({ alteredColumns }) => alteredColumns),
  ];
  return reasons.length > 0
    ? `A full refresh (${command}) would clear tonight's failure, but may not be the answer. ${reasons.join(' ')}`
    : undefined;
}
