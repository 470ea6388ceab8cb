// Runs a full refresh in the sandbox, and then the run that would follow it.
import { count, number } from '../../../../lib/util/text.js';
import type { Node } from '../../../pipelines/graph.js';
import { modelsBetween } from '../../../pipelines/inline.js';
import { type Build, listFaults } from '../../../pipelines/pipeline.js';
import { diff } from '../../../proof/diff/diff.js';
import { pairColumns } from '../../../proof/diff/pairing.js';
import { formatDbtCommand } from '../../../proof/rollback-steps.js';
import { type Dialect, isNumber } from '../../../sandbox/dialect.js';
import { countTableRows, type Dataset, loadTables } from '../../../sandbox/table-set.js';
import { type Column, findTable, unlessSqlError, type Warehouse } from '../../../sandbox/warehouse.js';
import { describeFault } from '../../../workspace.js';
import type { FailureContext } from '../../playbooks/playbook.js';
import { shareCause } from '../../triage/extent.js';

/** What a rebuild does to the rows that production holds. */
export interface HistoryEffect {
  /** It loses rows or values, or that could not be measured. */
  losesHistory: boolean;
  /** A sentence for each column that it drops, or gives another kind of type. */
  alteredColumns: string[];
  message: string;
}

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
  const [broken] = listFaults(await pipeline.build(revision, { only: selected, fullRefresh: true }));
  if (broken) return notFixed(`${subject} does not run: ${describeFault(workspace, broken)}`);
  const rebuilt = await loadTables(warehouse, 'sandbox');
  const history: HistoryEffect[] = [];
  for (const node of nodes) {
    const table = rebuilt.find(node.relation);
    history.push(await measureHistoryEffect(warehouse, node, table && rebuilt.dataset(table)));
  }

  const target = fault.node ? [fault.node] : [];
  const path = nodes.flatMap((node) => target.flatMap((last) => modelsBetween(build.graph, node, last)));
  const readers = [...new Set([...path, ...target])].filter(
    (node) => !selected.some(({ id }) => id === node.id),
  );
  const findRelated = (after: Build) =>
    listFaults(after).find((other) => shareCause(warehouse.dialect, build.graph, other, fault));
  const remaining = readers.length > 0 && findRelated(await pipeline.build(revision, { only: readers }));
  if (remaining) return notFixed(`${subject} does not fix it.`, history);

  const rowsBefore = await countRows(warehouse, nodes);
  const only = build.isPartial ? build.graph.nodes.filter(({ id }) => build.results.has(id)) : undefined;
  const again = findRelated(await pipeline.build(revision, { only }));
  const added = (await countRows(warehouse, nodes)) - rowsBefore;
  const relapses = [
    ...(added > 0 ? [`adds ${count(added, 'row')} with no new input`] : []),
    ...(again ? [`fails at ${again.node?.name ?? again.file}`] : []),
  ];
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

async function countRows(warehouse: Warehouse, nodes: Node[]): Promise<number> {
  let rows = 0;
  for (const { relation } of nodes) rows += (await countTableRows(warehouse, 'sandbox', relation)) ?? 0;
  return rows;
}

export async function measureHistoryEffect(
  warehouse: Warehouse,
  node: Node,
  rebuilt: Dataset | undefined,
): Promise<HistoryEffect> {
  const { name, relation, keys } = node;
  const table = findTable(await warehouse.tables('production'), relation);
  const distinct = table && {
    from: `(select distinct * from ${warehouse.sqlName('production', table)})`,
    columns: table.columns,
  };
  const found = distinct && rebuilt && (await unlessSqlError(diff(warehouse, distinct, rebuilt, keys)));
  if (!found)
    return {
      losesHistory: true,
      alteredColumns: [],
      message: `${name} could not be compared with production.`,
    };
  const lost = Math.max(0, found.removed - found.duplicates.before);
  const rows = count(found.rowsBefore, 'row');
  const emptied = found.columns.filter(({ nulled }) => nulled > 0);
  const list = (columns: { column: string }[]) => columns.map(({ column }) => column).join(', ');
  const message = [
    lost > 0
      ? `After a full refresh, ${name} would lose ${number(lost)} of production's ${rows}, which its inputs no longer give.`
      : `After a full refresh, ${name} keeps all of production's ${rows}.`,
    found.changed > 0 &&
      `${count(found.changed, 'row')} would change to the source's current values, in ${list(found.columns)}.`,
    emptied.length > 0 && `Stored values of ${list(emptied)} would become NULL.`,
  ];
  return {
    losesHistory: lost > 0 || emptied.length > 0,
    alteredColumns: listAlteredColumns(warehouse.dialect, name, distinct.columns, rebuilt.columns),
    message: message.filter(Boolean).join(' '),
  };
}

/** A wider number breaks no reader. */
export function isSameKind({ parseType }: Dialect, before: Column, after: Column): boolean {
  const [from, to] = [parseType(before.type), parseType(after.type)];
  return from.kind === to.kind || (isNumber(from) && isNumber(to));
}

function listAlteredColumns(dialect: Dialect, name: string, before: Column[], after: Column[]): string[] {
  const pairs = pairColumns(before, after);
  return before.flatMap((column) => {
    const now = pairs.find((pair) => pair.before === column)?.after;
    if (!now) return `A full refresh drops ${name}.${column.name}.`;
    return isSameKind(dialect, column, now)
      ? []
      : `A full refresh changes ${name}.${column.name} from ${column.type} to ${now.type}.`;
  });
}
