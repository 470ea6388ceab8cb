// Runs a full refresh in the sandbox, and then the run that would follow it.
import { count } from '../../../../lib/util/text.js';
import { Lineage } from '../../../lineage/lineage.js';
import type { Node } from '../../../pipelines/graph.js';
import { modelsBetween } from '../../../pipelines/inline.js';
import { compiledGraph } from '../../../pipelines/partial.js';
import { type Build, faultName, listFaults } from '../../../pipelines/pipeline.js';
import { formatDbtCommand } from '../../../proof/rollback-steps.js';
import { countTableRows, loadTables } from '../../../sandbox/table-set.js';
import type { Warehouse } from '../../../sandbox/warehouse.js';
import { describeFault } from '../../../workspace.js';
import type { FailureContext } from '../../playbooks/playbook.js';
import { shareCause } from '../../triage/extent.js';
import { type HistoryEffect, measureHistoryEffect } from './history-effect.js';

export interface RefreshRehearsal {
  /** The incremental models that it rebuilds. */
  nodes: Node[];
  command: string;
  /** The failure is gone straight after the command. */
  isFixed: boolean;
  /** The next ordinary run fails, or adds rows although no input has changed. */
  returns: boolean;
  /** For each table that was rebuilt. */
  history: HistoryEffect[];
  /** All of the above, in sentences. */
  evidence: string[];
}

type Failure = Pick<FailureContext, 'workspace' | 'revision' | 'build' | 'fault'>;

/** The sandbox must hold the failed build, and is left changed. */
export async function rehearseRefresh(failure: Failure, nodes: Node[]): Promise<RefreshRehearsal> {
  const { workspace, revision, build, fault } = failure;
  const { warehouse, pipeline, job } = workspace;
  const names = nodes.map(({ name }) => name);
  // A model between two of them must be rebuilt before the second reads it.
  const between = nodes.flatMap((first) => nodes.flatMap((last) => modelsBetween(build.graph, first, last)));
  const selected = [...new Set([...nodes, ...between.filter(({ load }) => !load)])];
  const command = formatDbtCommand(
    ['run', '--full-refresh', '--select', ...selected.map(({ name }) => name)],
    job.spec,
  );
  const notFixed = (reason: string, history: HistoryEffect[] = []) => {
    const evidence = [reason, ...history.map(({ message }) => message)];
    return { nodes, command, isFixed: false, returns: false, history, evidence };
  };
  const refusal = nodes.map(describeRefusal).find(Boolean);
  if (refusal) return notFixed(refusal);

  await workspace.say(`Rehearsing a full refresh of ${names.join(', ')}`);
  const subject = `A full refresh of ${names.join(', ')}`;
  const graph = await compiledGraph(pipeline, revision, build);
  const [broken] = listFaults(await pipeline.build(revision, { only: selected, fullRefresh: true }));
  if (broken) return notFixed(`${subject} does not run: ${describeFault(workspace, broken)}`);
  const rebuilt = await loadTables(warehouse, 'sandbox');
  const history: HistoryEffect[] = [];
  const lineage = new Lineage(graph, rebuilt.tables, warehouse.dialect.grammar);
  for (const node of nodes)
    history.push(await measureHistoryEffect(warehouse, node, { ...rebuilt, lineage }));

  const target = fault.node ? [fault.node] : [];
  const path = nodes.flatMap((node) => target.flatMap((last) => modelsBetween(build.graph, node, last)));
  const readers = [...new Set([...path, ...target])].filter(
    (node) => !selected.some(({ id }) => id === node.id),
  );
  const listRelated = (after: Build) =>
    listFaults(after).filter((other) => shareCause(warehouse.dialect, build.graph, other, fault));
  const remaining = readers.length > 0 ? listRelated(await pipeline.build(revision, { only: readers })) : [];
  if (remaining.length > 0) return notFixed(`${subject} does not fix it.`, history);

  const rowsBefore = await countAllRows(warehouse, nodes);
  const only = build.isPartial ? build.graph.nodes.filter(({ id }) => build.results.has(id)) : undefined;
  const related = listRelated(await pipeline.build(revision, { only }));
  const again = related.find(({ node }) => node?.id === fault.node?.id);
  const added = (await countAllRows(warehouse, nodes)) - rowsBefore;
  const relapses = [
    ...(added > 0 ? [`adds ${count(added, 'row')} with no new input`] : []),
    ...(again ? [`fails at ${faultName(again)}`] : []),
  ];
  const [other] = related;
  if (other && relapses.length === 0)
    return notFixed(`${subject} clears this failure, but ${faultName(other)} fails after it.`, history);
  const outcome =
    relapses.length > 0
      ? `In the sandbox, a full refresh clears the failure, but the next ordinary run ${relapses.join(' and ')}.`
      : 'In the sandbox, the unchanged code passes after a full refresh, and on the next ordinary run.';
  const evidence = [
    outcome,
    ...history.flatMap(({ message, alteredColumns }) => [message, ...alteredColumns]),
  ];
  return { nodes, command, isFixed: true, returns: relapses.length > 0, history, evidence };
}

/** Why `--full-refresh` does not rebuild a node. */
export function describeRefusal({ name, load, materialization }: Node): string | undefined {
  if (materialization === 'snapshot')
    return `${name} is a snapshot: dbt does not refresh it, and rebuilding it would lose every earlier version.`;
  if (!load) return `${name} is not an incremental model.`;
  return load.allowsFullRefresh
    ? undefined
    : `${name} sets \`full_refresh: false\`, so dbt does not rebuild it.`;
}

async function countAllRows(warehouse: Warehouse, nodes: Node[]): Promise<number> {
  let rows = 0;
  for (const { relation } of nodes) rows += (await countTableRows(warehouse, 'sandbox', relation)) ?? 0;
  return rows;
}
