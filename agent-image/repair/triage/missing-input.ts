import type { Conclusion } from '../../agent/task.js';
import type { Node } from '../../pipelines/graph.js';
import { faultName } from '../../pipelines/pipeline.js';
import { findTable } from '../../sandbox/warehouse.js';
import { shortName } from '../../sql/names.js';
import { findRenameCandidates } from '../playbooks/renamed-table.js';
import type { RepairTask } from '../repair-task.js';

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
  const relation = source?.relation;
  if (!relation) return undefined;
  const table = shortName(relation);
  const candidates = findRenameCandidates(build.graph, tables, relation).map(shortName);
  const unseen = workspace.hiddenTableNote ? `, ${workspace.hiddenTableNote}` : '';
  const waiting = build.graph.downstream([source]).filter((node) => node.kind === 'model');
  const diagnosis = await repairTask.learn({
    title: `The source table ${table} is missing`,
    root_cause: `${name} reads ${table}, which does not exist in the warehouse${unseen}.`,
    evidence: [
      candidates.length > 0
        ? `Unused tables with the same schema or name: ${candidates.join(', ')}.`
        : `Every other table in ${relation.schema} is already in use, so ${relation.name} was not renamed to one of them.`,
      `Blocked downstream: ${waiting.map((node) => node.name).join(', ')}.`,
    ],
    owner: source.owner,
    next_step: `Ask ${source.owner ?? 'its owner'} to restore ${table}, then run the pipeline again. Do not stub it: an empty table would pass the build with wrong results.`,
  });
  // A playbook can still fix a renamed table, or a name that the last commit mistyped.
  const { repository, base } = workspace;
  const lastChange = await repository.git('log', '-1', '--format=%H %P', `-S${relation.name}`, base);
  const [commit, parent] = lastChange.trim().split(' ');
  const mayBeBadCommit = commit === base && parent !== undefined;
  return candidates.length > 0 || mayBeBadCommit ? undefined : { outcome: 'escalate', diagnosis };
}
