import type { RollbackStep } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import { keepsHistory, keepsQuery, type Node } from '../pipelines/graph.js';
import { loadTables } from '../sandbox/table-set.js';
import { shortName } from '../sql/names.js';
import type { Rewrite, Rollback, RollbackContext } from '../workspace.js';
import { type Effect, listUnchecked, type MeasuredChange } from './evidence.js';
import type { Policy } from './policy.js';
import { formatDbtCommand, formatNames, isStored, withPurpose } from './rollback-steps.js';

const NOTHING_ALTERED = 'The change alters no row or column, so there is no data to restore or recompute.';
const NONE_FOUND =
  'No altered row or column was found, but not everything was checked. A revert does not undo what the change has written by then.';

/** What to do besides reverting the commit. */
export async function planRollback(measured: MeasuredChange, { budget }: Policy): Promise<RollbackStep[]> {
  const { workspace, effects, isRepair, sandbox } = measured;
  const [before, after] = [measured.before.graph, measured.after.graph];
  const { rollback, job } = workspace;
  if (!rollback) return [];
  const removed = before.nodes.filter(({ id, kind }) => kind === 'model' && !after.get(id));
  const outside = outsideSteps(measured);
  if (!isRepair && removed.length === 0 && !effects.some(altersTable))
    return outside.length > 0
      ? outside
      : [{ text: isPartlyChecked(measured) ? NONE_FOUND : NOTHING_ALTERED }];

  const production = await loadTables(workspace.warehouse, 'production');
  const rewrites = effects.flatMap(({ node }): Rewrite[] => {
    const [was, now] = [production.find(node.relation), sandbox.find(node.relation)];
    return now && (isStored(was) || isStored(now)) ? [{ was, now }] : [];
  });
  const stale = before
    .downstream([...effects.map(({ node }) => node), ...removed])
    .filter(({ kind, relation }) => kind === 'model' && relation);
  const isInBudget = ({ change }: Effect) =>
    Math.max(change.rows_before ?? 0, change.rows_after ?? 0) <= budget.max_rows;
  const context: RollbackContext = {
    runId: job.spec.run_id,
    path: job.spec.pipeline.path,
    before,
    after,
    canRehearse: rewrites.length <= budget.max_tables && effects.every(isInBudget),
  };
  const restoring =
    rewrites.length > 0
      ? withPurpose('restore', await rollback.restoreSteps(context, rewrites))
      : outside.length > 0
        ? []
        : [{ text: 'The change rewrites no stored table, so there is no data to restore.' }];
  return [
    ...outside,
    ...restoring,
    ...withPurpose('recompute', [
      ...historySteps(measured, rollback, stale),
      ...recomputeSteps(measured, rollback, context, stale),
    ]),
    ...costSteps(measured, rewrites, stale),
  ];
}

/** Others may write to such a table too, and a restore would lose their rows. */
function outsideSteps({ facts }: MeasuredChange): RollbackStep[] {
  const names = formatNames(facts.flatMap(({ outside }) => (outside ? shortName(outside) : [])));
  if (!names) return [];
  return [
    {
      text: `Before merging, back up ${names}, which the change alters outside its models.`,
      purpose: 'prepare',
    },
    { text: `No step here undoes what the change does to ${names}: use your backup.`, purpose: 'restore' },
  ];
}

/** An older failure can keep a changed model from being built. */
function isPartlyChecked({ facts }: MeasuredChange): boolean {
  return listUnchecked(facts).length > 0 || facts.some(({ condition }) => condition === 'still_fails');
}

function altersTable({ columns, altersRows, change }: Effect): boolean {
  const { added_columns, removed_columns, retyped_columns, rows_before, later } = change;
  const lists = [columns, added_columns, removed_columns, retyped_columns];
  return altersRows || later !== undefined || rows_before === null || lists.some((list) => list.length > 0);
}

function recomputeSteps(
  { workspace, isRepair }: MeasuredChange,
  rollback: Rollback,
  context: RollbackContext,
  stale: Node[],
): RollbackStep[] {
  const warning = isRepair ? ' The old code will fail again until its cause is fixed.' : '';
  if (stale.length === 0) return [{ text: `Run the whole pipeline on the reverted code.${warning}` }];
  const isFolder = workspace.pipeline.kind === 'sql';
  const nodes = isFolder ? withTablelessFiles(context, stale) : stale;
  const text = `Recompute on the reverted code, from the project's folder, in this order: ${listNodes(nodes)}.${warning}`;
  if (isFolder) return rollback.recomputeSteps(context, nodes, text);
  const names = stale.map(({ name }) => name);
  return [{ text, command: formatDbtCommand(['build', '--select', ...names], workspace.job.spec) }];
}

/** A changed function stays as it is until its old file runs, and a rebuilt table needs its indexes and grants again. */
function withTablelessFiles({ before, after }: RollbackContext, stale: Node[]): Node[] {
  const later = new Set(before.downstream(stale));
  const isNeeded = (node: Node) =>
    node.kind === 'model' &&
    !node.relation &&
    !node.task &&
    !node.calls &&
    (later.has(node) || after.get(node.id)?.fingerprint !== node.fingerprint);
  return before.nodes.filter((node) => stale.includes(node) || isNeeded(node));
}

/** A run replaces a plain table, but only appends to incremental models and snapshots, and keeps a materialized view's query. */
function historySteps({ history, after }: MeasuredChange, { restores }: Rollback, stale: Node[]) {
  const growing = stale.filter(
    (node) =>
      keepsHistory(node) || (keepsQuery(node) && after.graph.get(node.id)?.fingerprint !== node.fingerprint),
  );
  const losses = [...history]
    .filter(([, rows]) => rows > 0)
    .map(([id, rows]) => `${count(rows, 'row')} of ${after.graph.get(id)?.name ?? id}`);

  const sentences = [
    growing.length > 0 &&
      `Recomputing alone does not remove what the change wrote to ${listNodes(growing)}: restore the ${restores} first.`,
    losses.length > 0 &&
      `Do not run a full refresh: it would lose ${formatNames(losses)} that the inputs no longer have.`,
  ].filter(Boolean);
  return sentences.length > 0 ? [{ text: sentences.join(' ') }] : [];
}

function costSteps({ effects, after, isRepair }: MeasuredChange, rewrites: Rewrite[], stale: Node[]) {
  const { graph } = after;
  const reached = new Set(effects.map(({ node }) => node.id));
  const altered = new Set(
    effects.filter((effect) => isRepair || altersTable(effect)).map(({ node }) => node.id),
  );
  // A table beyond the proof's budget was not measured, and may have changed.
  const suspect = graph
    .downstream([...altered].flatMap((id) => graph.get(id) ?? []))
    .filter(({ id }) => altered.has(id) || !reached.has(id));
  const readers = graph.nodes
    .filter(
      (node) => node.kind === 'exposure' && graph.getInputs(node).some((input) => suspect.includes(input)),
    )
    .map(({ name, owner }) => `${name} (${owner ?? 'no owner'})`);
  const restoring = rewrites.length > 0 ? `, restoring ${count(rewrites.length, 'table')}` : '';
  const recomputing = stale.length > 0 ? count(stale.length, 'model') : 'the pipeline';
  const consumed =
    readers.length > 0
      ? `refreshing ${formatNames(readers)} and notifying their users`
      : 'finding out who read the tables (the project declares no exposure for them)';
  return [
    { text: 'Cost if it has not run yet: the revert alone.' },
    { text: `Cost once it has run: the revert${restoring} and recomputing ${recomputing}.` },
    { text: `Cost once its data was used: the same, plus ${consumed}. A restore cannot undo exports.` },
  ];
}

function listNodes(nodes: Node[]): string {
  return formatNames(nodes.map(({ name }) => name));
}
