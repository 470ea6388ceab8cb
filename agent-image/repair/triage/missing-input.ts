import { count, didYouMean } from '../../../lib/util/text.js';
import type { Conclusion } from '../../agent/task.js';
import type { Node } from '../../pipelines/graph.js';
import { faultName } from '../../pipelines/pipeline.js';
import { describeCommit } from '../../proof/breaking-commit.js';
import { formatNames } from '../../proof/rollback-steps.js';
import { findTable, type Table } from '../../sandbox/warehouse.js';
import { type Relation, shortName } from '../../sql/names.js';
import { findRenameCandidates } from '../playbooks/renamed-table.js';
import type { RepairTask } from '../repair-task.js';
import { findDisablingVariable, findFirstRead } from './missing-source.js';

const MAX_NAMED = 10;
const NO_STUB = 'Do not stub it: an empty table would pass the build with wrong results.';

/** No patch can supply a table, a file or a permission. Faults caused by sandbox limits are handled earlier. */
export async function missingInput(repairTask: RepairTask): Promise<Conclusion | undefined> {
  const { workspace, build, fault } = repairTask;
  const name = faultName(fault);
  const error = workspace.warehouse.dialect.parseError(fault.error);
  if (error.is('access_denied', 'missing_file')) {
    return repairTask.escalate({
      title: `${name} cannot read its input`,
      root_cause: `${name} reads an input that is missing, or that it has no permission to read: ${error.summary}`,
      next_step: 'Restore the file or the access, or correct the path. Then run the pipeline again.',
    });
  }
  if (!fault.node || !error.is('missing_table')) return undefined;

  const tables = await workspace.warehouse.tables('production');
  const isMissing = (node: Node) => node.kind === 'source' && !findTable(tables, node.relation);
  const source = build.graph.getInputs(fault.node).find(isMissing);
  return source?.relation && missingSource(repairTask, fault.node, source, source.relation, tables);
}

/** `undefined` leaves it to the playbooks, which can fix a renamed table or a mistyped name. */
async function missingSource(
  repairTask: RepairTask,
  reader: Node,
  source: Node,
  relation: Relation,
  tables: Table[],
): Promise<Conclusion | undefined> {
  const { workspace, build } = repairTask;
  const { graph } = build;
  const table = shortName(relation);
  const owner = source.owner ?? 'its owner';
  const unseen = workspace.hiddenTableNote ? `, ${workspace.hiddenTableNote}` : '';
  const missing = `${reader.name} reads ${table}, which does not exist in the warehouse${unseen}.`;
  const whose = source.owner ? ` The table belongs to ${source.owner}.` : '';
  const candidates = findRenameCandidates(graph, tables, relation).map(shortName);
  const waiting = graph.downstream([source]).filter((node) => node.kind === 'model');
  await repairTask.learn({
    title: `The source table ${table} is missing`,
    origin: `${table} is missing`,
    evidence: [
      candidates.length > 0
        ? `Unused tables with the same schema or name: ${formatNames(candidates, MAX_NAMED)}.`
        : `Every other table in ${relation.schema} is already in use, so ${relation.name} was not renamed to one of them.`,
      `Blocked downstream: ${waiting.map((node) => node.name).join(', ')}.`,
    ],
  });

  const first = await findFirstRead(workspace, graph, reader, source, tables);
  if (first?.replaced) {
    await repairTask.learn({
      title: `${reader.name} reads ${table} in place of ${first.replaced}`,
      root_cause: `${missing} Before commit ${describeCommit(first.commit)} it read ${first.replaced}, which exists.`,
      next_step: `If that change was a mistake, correct the name. If it was meant, ${table} must be loaded first.`,
    });
    return undefined;
  }

  const readers = waiting.filter((node) => node.relation && graph.getInputs(node).includes(source));
  const isNeverBuilt = readers.length > 0 && !readers.some((node) => findTable(tables, node.relation));
  const optional = await findDisablingVariable(workspace, graph, source);
  const disabled = optional?.disabled.map(({ name }) => name) ?? [];
  const cost =
    disabled.length > 0
      ? `, which disables ${count(disabled.length, 'model')} (${formatNames(disabled, MAX_NAMED)})`
      : '';
  const added = first ? ` Commit ${describeCommit(first.commit)} added that read.` : '';
  const similar = didYouMean(table, candidates);
  if (optional && isNeverBuilt) {
    const diagnosis = await repairTask.learn({
      title: `The optional source table ${table} is missing`,
      root_cause: `${missing} No model that reads it has been built here, so it may never have synced. It is optional: with \`${optional.setting}\` the project does not read it.${whose}`,
      owner: source.owner,
      next_step: `If you need it, ask ${owner} to sync ${table}. If not, set \`${optional.setting}\` under \`vars\` in dbt_project.yml${cost}. ${NO_STUB}`,
    });
    return similar ? undefined : { outcome: 'escalate', diagnosis };
  }
  // Nothing shows that the table ever existed, so its owner is not named.
  if (first && (isNeverBuilt || first.commit.id === workspace.base)) {
    await repairTask.learn({
      root_cause: `${missing}${added}${didYouMean(table, tables.map(shortName))}`,
      next_step: `Check the table's name and schema with ${first.commit.author}. If they are right, ask ${owner} to load ${table}. ${NO_STUB}`,
    });
    return undefined;
  }
  const alternative = optional ? ` To go on without it, set \`${optional.setting}\`${cost}.` : '';
  const diagnosis = await repairTask.learn({
    root_cause: missing + whose,
    owner: source.owner,
    next_step: `Ask ${owner} to ${isNeverBuilt ? 'load' : 'restore'} ${table}, then run the pipeline again.${alternative} ${NO_STUB}`,
  });
  return candidates.length > 0 ? undefined : { outcome: 'escalate', diagnosis };
}
