import { posix } from 'node:path';
import type { RollbackStep } from '../../lib/contracts/proof.js';
import { count } from '../../lib/util/text.js';
import type { Node } from '../pipelines/graph.js';
import { shortName } from '../sql/names.js';
import { SnowflakeWarehouse } from '../warehouses/snowflake/snowflake-warehouse.js';
import { findTable, unlessSqlError } from '../sandbox/warehouse.js';
import type { Effect, Evidence } from './evidence.js';
import { isStored, Restore, type Rewrite } from '../warehouses/duckdb/rollback.js';
import { snowflakeRecomputeSteps } from '../warehouses/snowflake/rollback/recompute.js';
import { snowflakeRestoreSteps } from '../warehouses/snowflake/rollback/steps.js';
import { duckdbRollback, sameColumns } from './rollback-sql.js';
import {
  canRehearse,
  listed,
  OVER_BUDGET,
  REHEARSAL_FAILED,
  shellWord,
  stepsOf,
  toDo,
} from './rollback-steps.js';

/** What to do besides reverting the commit. The sandbox holds the candidate's build before and after. */
export async function rollbackOf(evidence: Evidence): Promise<RollbackStep[]> {
  const { workspace, effects, isRepair, before, lineage } = evidence;
  const removed = before.nodes.filter(({ id, kind }) => kind === 'model' && !lineage.graph.get(id));
  if (!isRepair && removed.length === 0 && !effects.some(alters))
    return [{ text: 'The change alters no row or column, so there is no data to restore or recompute.' }];

  const production = await workspace.warehouse.tables('production');
  const sandbox = await workspace.warehouse.tables('sandbox');
  const rewrites = effects.flatMap(({ node }): Rewrite[] => {
    const [was, now] = [findTable(production, node.relation), findTable(sandbox, node.relation)];
    return now && (isStored(was) || isStored(now)) ? [{ was, now }] : [];
  });
  const stale = before
    .downstream([...effects.map(({ node }) => node), ...removed])
    .filter(({ kind, relation }) => kind === 'model' && relation);
  return [
    ...toDo('restore', await restoreSteps(evidence, rewrites)),
    ...toDo('recompute', [...recomputeSteps(evidence, stale), ...historySteps(evidence, stale)]),
    ...costSteps(evidence, rewrites, stale),
  ];
}

function alters({ columns, altersRows, change }: Effect): boolean {
  const { added_columns, removed_columns, retyped_columns, rows_before } = change;
  const lists = [columns, added_columns, removed_columns, retyped_columns];
  return altersRows || rows_before === null || lists.some((list) => list.length > 0);
}

async function restoreSteps(evidence: Evidence, rewrites: Rewrite[]): Promise<RollbackStep[]> {
  const { workspace } = evidence;
  if (rewrites.length === 0)
    return [{ text: 'The change rewrites no stored table, so there is no data to restore.' }];
  if (workspace.warehouse instanceof SnowflakeWarehouse)
    return snowflakeRestoreSteps(evidence, workspace.warehouse, rewrites);
  const schema = `midwatch_before_${workspace.job.spec.run_id.replace(/\W/g, '_')}`;
  const restore = new Restore(duckdbRollback, rewrites, schema);

  const isAffordable = await canRehearse(evidence, rewrites.length);
  const held = isAffordable && (await unlessSqlError(restore.rehearse(workspace.warehouse)));
  const rehearsal = held
    ? "Rehearsed in the sandbox: snapshot, overwrite and restore gave back production's rows."
    : isAffordable
      ? `${REHEARSAL_FAILED}, so also back up the whole warehouse before deploying.`
      : OVER_BUDGET;

  const namesOf = (chosen: (rewrite: Rewrite) => boolean) =>
    listed(rewrites.filter(chosen).map(({ now }) => shortName(now)));
  const saved = namesOf(({ was }) => isStored(was));
  const created = namesOf(({ was }) => !isStored(was));
  const reshaped = namesOf(({ was, now }) => isStored(was) && (now.isView || !sameColumns(was, now)));
  const restoring = [
    'If the change has run, undo what it wrote.',
    created && `This drops ${created}, which production does not store today.`,
    reshaped && `It creates ${reshaped} anew, without constraints or indexes.`,
    rehearsal,
  ];
  return [
    ...toDo(
      'prepare',
      stepsOf(`Before deploying, snapshot what the change rewrites: ${saved}.`, restore.snapshotScripts()),
    ),
    ...stepsOf(restoring.filter(Boolean).join(' '), restore.restoreScripts()),
  ];
}

function recomputeSteps(evidence: Evidence, stale: Node[]): RollbackStep[] {
  const { workspace, isRepair } = evidence;
  const warning = isRepair ? ' The old code will fail again until its cause is mended.' : '';
  if (stale.length === 0) return [{ text: `Run the whole pipeline on the reverted code.${warning}` }];
  const text = `Recompute on the reverted code, from the project's folder, in this order: ${namesIn(stale)}.${warning}`;
  const { pipeline, failure } = workspace.job.spec;
  if (workspace.pipeline.kind === 'sql') {
    if (workspace.warehouse.dialect.name === 'Snowflake')
      return snowflakeRecomputeSteps(evidence, stale, text);
    const files = new Set(stale.flatMap(({ file }) => (file ? posix.relative(pipeline.path, file) : [])));
    const runs = [...files].map((file) => `duckdb -bail "\${WAREHOUSE:?}" < ${shellWord(file)}`);
    return [{ text: `${text} Set WAREHOUSE to the DuckDB file.`, command: runs.join(' &&\n') }];
  }
  const target = failure.target ?? pipeline.target;
  const words = [
    ...stale.map(({ name }) => name),
    ...(target ? ['--target', target] : []),
    ...(Object.keys(failure.vars ?? {}).length > 0 ? ['--vars', JSON.stringify(failure.vars)] : []),
  ];
  return [{ text, command: `dbt build --select ${words.map(shellWord).join(' ')}` }];
}

/** A run replaces a table, but only adds to these. */
function historySteps({ workspace, history, lineage }: Evidence, stale: Node[]): RollbackStep[] {
  const growing = stale.filter(({ materialization = '' }) =>
    /^(incremental|snapshot)$/.test(materialization),
  );
  const losses = [...history]
    .filter(([, rows]) => rows > 0)
    .map(([id, rows]) => `${count(rows, 'row')} of ${lineage.graph.get(id)?.name ?? id}`);
  const saved = workspace.warehouse.dialect.name === 'Snowflake' ? 'rows' : 'snapshot';
  const sentences = [
    growing.length > 0 &&
      `Recomputing alone does not remove what the change wrote to ${namesIn(growing)}: restore the ${saved} first.`,
    losses.length > 0 &&
      `Do not run a full refresh: it would lose ${listed(losses)} that the inputs no longer hold.`,
  ].filter(Boolean);
  return sentences.length > 0 ? [{ text: sentences.join(' ') }] : [];
}

function costSteps(
  { effects, lineage, isRepair }: Evidence,
  rewrites: Rewrite[],
  stale: Node[],
): RollbackStep[] {
  const { graph } = lineage;
  const reached = new Set(effects.map(({ node }) => node.id));
  const altered = new Set(effects.filter((effect) => isRepair || alters(effect)).map(({ node }) => node.id));
  // What lay beyond the proof's budget has no effect, and may have changed.
  const suspect = graph
    .downstream([...altered].flatMap((id) => graph.get(id) ?? []))
    .filter(({ id }) => altered.has(id) || !reached.has(id));
  const readers = graph.nodes
    .filter(
      (node) => node.kind === 'exposure' && graph.inputsOf(node).some((input) => suspect.includes(input)),
    )
    .map(({ name, owner }) => `${name} (${owner ?? 'no owner'})`);
  const restoring = rewrites.length > 0 ? `, restoring ${count(rewrites.length, 'table')}` : '';
  const recomputing = stale.length > 0 ? count(stale.length, 'model') : 'the pipeline';
  const consumed =
    readers.length > 0
      ? `refreshing ${listed(readers)} and telling their readers`
      : 'finding who read the tables, since the project declares no exposure on them';
  return [
    { text: 'Cost if it has not run yet: the revert alone.' },
    { text: `Cost once it has run: the revert${restoring} and recomputing ${recomputing}.` },
    { text: `Cost once its data was used: all that, and ${consumed}. No restore recalls what was exported.` },
  ];
}

function namesIn(nodes: Node[]): string {
  return listed(nodes.map(({ name }) => name));
}
