// Runs an incremental model again, as the nights after the next would.
import type { Lineage } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import { type Build, listFaults } from '../../pipelines/pipeline.js';
import { type Dialect, isNumber, isTime } from '../../sandbox/dialect.js';
import { countTableRows, preserveSandbox, tableDataset } from '../../sandbox/table-set.js';
import { catchSqlError, type Column, type Table, unlessSqlError } from '../../sandbox/warehouse.js';
import { codeTokens, toIdentifier } from '../../sql/tokens.js';
import { directRefs } from '../../sql/trace.js';
import type { Workspace } from '../../workspace.js';
import type { ProofContext } from '../context.js';
import { diff } from '../diff/diff.js';
import { isIdName } from '../diff/keys.js';
import type { Rehearsal } from './decide.js';

/** The words of the SQL that a build ran which the query for the whole table lacks, or has fewer times. */
export function findFilterWords({ graph }: Build, lineage: Lineage, id: string): string[] {
  const [ran = [], whole = []] = [graph, lineage.graph].map((each) =>
    codeTokens(each.get(id)?.sql ?? '', lineage.grammar).map((token) => toIdentifier(token) ?? token.text),
  );
  return ran.filter((word) => {
    const at = whole.indexOf(word);
    if (at >= 0) whole.splice(at, 1);
    return at < 0;
  });
}

/** The model's own columns that its query reads to select its rows, as a script in a SQL folder does. */
export function findOwnFilterColumns(lineage: Lineage, node: Node): string[] {
  const rows = lineage.trace(
    node.sql ?? '',
    lineage.resolver([...lineage.graph.getInputs(node), node]),
  )?.rows;
  return (rows ? directRefs(rows) : []).flatMap(({ table, column }) => (table === node.id ? column : []));
}

/** `volatile` are the columns that differ at every run. */
export function rehearse(
  { pipeline }: Workspace,
  { warehouse, candidate }: ProofContext,
  node: Node,
  table: Table,
  volatile: string[],
): Promise<Rehearsal> {
  const { quote, parseError, qualify } = warehouse.dialect;
  const { lineage, revision } = candidate;
  const run = async () => {
    const build = await pipeline.build(revision, { only: [node] });
    const [fault] = listFaults(build);
    return { build, error: fault && parseError(fault.error).summary };
  };
  const countRows = async () => (await countTableRows(warehouse, 'sandbox', table)) ?? 0;

  return preserveSandbox(warehouse, async () => {
    const { build, error } = await run();
    if (error) return { error, unsettled: 0 };
    const [first, second] = [
      tableDataset(warehouse, 'candidate', table),
      tableDataset(warehouse, 'sandbox', table),
    ];
    const found = await unlessSqlError(diff(warehouse, first, second, node.keys, volatile));
    const unsettled = found ? found.added + found.removed + found.changed : 0;
    if (unsettled > 0) return { unsettled };

    const words = [...findFilterWords(build, lineage, node.id), ...findOwnFilterColumns(lineage, node)];
    const newest = findWatermarks(warehouse.dialect, table, words).map(
      ({ name }) => `${quote(name)} = (select max(${quote(name)}) from ${qualify(table)})`,
    );
    const whole = await countRows();
    if (newest.length > 0)
      await catchSqlError(warehouse.run(`delete from ${qualify(table)} where ${newest.join(' or ')}`));
    const left = await countRows();
    if (left === whole) return { unsettled };
    const third = await run();
    return {
      unsettled,
      error: third.error,
      reload: { deleted: whole - left, restored: (await countRows()) - left },
    };
  });
}

/** The columns by which rows are new: those that the filter names, else the times, else the first number or id. */
function findWatermarks({ parseType }: Dialect, { columns }: Table, filterWords: string[]): Column[] {
  const named = columns.filter(({ name }) => filterWords.includes(name.toLowerCase()));
  const times = columns.filter(({ type }) => isTime(parseType(type)));
  const counters = columns.filter(({ name, type }) => isNumber(parseType(type)) || isIdName(name));
  return [named, times, counters.slice(0, 1)].find((list) => list.length > 0) ?? [];
}
