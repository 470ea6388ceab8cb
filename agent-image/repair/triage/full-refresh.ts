import { count, number } from '../../../lib/util/text.js';
import type { Conclusion } from '../../agent/task.js';
import type { Node } from '../../pipelines/graph.js';
import { listFaults } from '../../pipelines/pipeline.js';
import { diff, queryDataset } from '../../proof/diff/diff.js';
import { pairColumns } from '../../proof/diff/pairing.js';
import { formatDbtCommand } from '../../proof/rollback-steps.js';
import { type Dialect, isNumber } from '../../sandbox/dialect.js';
import { preserveSandbox, tableDataset } from '../../sandbox/table-set.js';
import { findTable, type Table, unlessSqlError } from '../../sandbox/warehouse.js';
import { type RefreshRehearsal, rehearseRefresh } from '../causes/history/rehearse-refresh.js';
import type { FailureContext } from '../playbooks/playbook.js';
import type { RepairTask } from '../repair-task.js';
import { shareCause } from './extent.js';

/** Rehearses a full refresh of these models on the base commit. The sandbox is left as it was found. */
export async function rehearseFullRefresh(repairTask: RepairTask, nodes: Node[]): Promise<RefreshRehearsal> {
  const { workspace, prover, build, fault } = repairTask;
  await prover.baseline();
  return preserveSandbox(workspace.warehouse, async () => {
    await prover.restore(workspace.base);
    return rehearseRefresh({ workspace, revision: workspace.base, build, fault }, nodes);
  });
}

/** An incremental table does not match its code. A full refresh is safe only if it loses no history. */
export async function fullRefresh(
  repairTask: RepairTask,
  context: FailureContext,
): Promise<Conclusion | undefined> {
  const { workspace, build, fault, prover } = repairTask;
  const { warehouse, pipeline, base, job } = workspace;
  if (!fault.node || pipeline.kind !== 'dbt') return undefined;
  const stale = new Map<Node, string>();
  for (const node of build.graph.upstream([fault.node])) {
    if (node.materialization !== 'incremental') continue;
    const mismatch = await findMismatch(context, node);
    if (mismatch) stale.set(node, mismatch);
  }
  if (stale.size === 0) return undefined;

  const nodes = [...stale.keys()];
  const names = nodes.map(({ name }) => name);
  await workspace.say(`Rehearsing a full refresh of ${names.join(', ')}`);
  const checks = await prover.tryOnBase(async () => {
    await pipeline.build(base, { only: nodes, fullRefresh: true });
    const only = build.isPartial ? build.graph.nodes.filter(({ id }) => build.results.has(id)) : undefined;
    const [remaining] = listFaults(await pipeline.build(base, { only })).filter((other) =>
      shareCause(warehouse.dialect, build.graph, other, fault),
    );
    return remaining ? undefined : Promise.all(nodes.map((node) => checkHistory(repairTask, node)));
  });
  if (!checks) {
    await repairTask.learn({ tried: [`A full refresh of ${names.join(', ')} does not fix it.`] });
    return undefined;
  }

  const facts = { root_cause: [...stale.values()].join(' '), evidence: checks.map(({ message }) => message) };
  if (checks.some(({ isSafe }) => !isSafe)) {
    const next_step =
      'Do not run a full refresh: it would lose history that the source no longer holds. Alter the table and backfill it instead.';
    return repairTask.escalate({ ...facts, title: `${names.join(', ')} needs a backfill`, next_step });
  }
  const command = formatDbtCommand(['run', '--full-refresh', '--select', ...names], job.spec);
  // If no commit asked for it, a source has changed, and a refresh would only pass that on.
  const damage = checks.flatMap(({ damage: lines = [] }) => lines).join(' ');
  if (damage && !(await context.findBreakingCommit())) {
    return repairTask.escalate({
      ...facts,
      title: `The columns of ${names.join(', ')} no longer match its inputs`,
      root_cause: `${facts.root_cause} No recent commit explains that, so look for a change in its sources.`,
      evidence: [...facts.evidence, damage],
      next_step: `Restore the columns in the source or where it is first read. A full refresh would pass, but alter them for every reader. If that is intended, run: ${command}`,
    });
  }
  const safeguard = workspace.rollback?.beforeFullRefresh?.(nodes.flatMap(({ relation }) => relation ?? []));
  const diagnosis = await repairTask.learn({
    ...facts,
    title: `Run a full refresh of ${names.join(', ')}`,
    evidence: [
      'In the sandbox, the unchanged code passes after this command.',
      ...facts.evidence,
      ...(damage ? [damage] : []),
    ],
    command,
    next_step: [safeguard, 'Run the command, then the pipeline. No code needs to change.']
      .filter(Boolean)
      .join(' '),
  });
  return { outcome: 'operation', diagnosis };
}

async function findMismatch(context: FailureContext, node: Node): Promise<string | undefined> {
  const { warehouse } = context.workspace;
  const table = findTable(context.tables, node.relation);
  const sql = (await context.lineage()).graph.get(node.id)?.sql;
  const scratch = table && sql && (await unlessSqlError(queryDataset(warehouse, sql)));
  if (!table || !scratch) return undefined;
  const pairs = pairColumns(table.columns, scratch.columns);
  const [added = [], dropped = []] = [scratch.columns, table.columns].map((columns) =>
    columns
      .filter((column) => !pairs.some(({ before, after }) => column === before || column === after))
      .map(({ name }) => `\`${name}\``),
  );
  const retyped = pairs
    .filter(({ before, after }) => before.type !== after.type)
    .map(({ name }) => `\`${name}\``);
  const subject = `The incremental table ${node.name}`;
  if (added.length > 0)
    return `${subject} is missing ${added.join(', ')}, which its code now selects. An incremental run does not add columns.`;
  if (dropped.length > 0)
    return `${subject} still has ${dropped.join(', ')}, which its code no longer selects.`;
  if (retyped.length > 0 && context.fault.node?.id === node.id)
    return `${subject} has an old type for ${retyped.join(', ')}.`;
  const found = await unlessSqlError(
    diff(warehouse, tableDataset(warehouse, 'sandbox', table), scratch, node.keys),
  );
  if (!found || found.duplicates.before === 0 || found.duplicates.after > 0) return undefined;
  return `${subject} has ${count(found.duplicates.before, 'duplicate row')} that its source does not. Two overlapping runs can cause this.`;
}

async function checkHistory({ workspace: { warehouse } }: RepairTask, node: Node) {
  const before = findTable(await warehouse.tables('production'), node.relation);
  const after = findTable(await warehouse.tables('sandbox'), node.relation);
  const distinct = before && {
    from: `(select distinct * from ${warehouse.sqlName('production', before)})`,
    columns: before.columns,
  };
  const rebuilt = after && tableDataset(warehouse, 'sandbox', after);
  const found = distinct && rebuilt && (await diff(warehouse, distinct, rebuilt, node.keys));
  if (!found || !before || !after)
    return { isSafe: false, message: `${node.name} could not be compared with production.` };
  const lost = Math.max(0, found.removed - found.duplicates.before);
  const changed =
    found.changed > 0
      ? ` ${count(found.changed, 'row')} would change to the source's current values, in ${found.columns.map(({ column }) => column).join(', ')}.`
      : '';
  const kept = lost > 0 ? `would lose ${number(lost)} of` : 'keeps all of';
  return {
    isSafe: lost === 0,
    damage: listAlteredColumns(warehouse.dialect, node, before, after),
    message: `After a full refresh, ${node.name} ${kept} production's ${count(found.rowsBefore, 'row')}.${changed}`,
  };
}

/** The columns that a refresh drops, or gives another kind of type. A wider number breaks no reader. */
function listAlteredColumns({ parseType }: Dialect, { name }: Node, before: Table, after: Table): string[] {
  const pairs = pairColumns(before.columns, after.columns);
  return before.columns.flatMap((column) => {
    const now = pairs.find((pair) => pair.before === column)?.after;
    if (!now) return `A full refresh drops ${name}.${column.name}.`;
    const [from, to] = [parseType(column.type), parseType(now.type)];
    const isSame = from.kind === to.kind || (isNumber(from) && isNumber(to));
    return isSame ? [] : `A full refresh changes ${name}.${column.name} from ${column.type} to ${now.type}.`;
  });
}
