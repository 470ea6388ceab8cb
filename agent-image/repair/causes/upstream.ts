// Follows columns between a failure and its sources, and down to their last good values.
import { type Lineage, ROWS } from '../../lineage/lineage.js';
import { isUnitTest, type Node } from '../../pipelines/graph.js';
import type { Column } from '../../sandbox/warehouse.js';
import { sameName, shortName } from '../../sql/names.js';
import { allDependencies, type Derivation, directRefs, type Ref, tracePartly } from '../../sql/trace.js';
import type { FailureContext, Input, LastGoodTable } from '../playbooks/playbook.js';
import { findFailedQuery } from './replay.js';

/** A column of a source or a seed. */
export interface LoadedColumn {
  input: Input;
  column: Column;
}

/** Its rows come from outside the project's queries. */
export function isLoaded({ kind, materialization }: Node): boolean {
  return kind === 'source' || materialization === 'seed';
}

/** The table, in code quotes, and one of its columns if given. */
export function formatColumn({ table }: Input, column?: string): string {
  return `\`${shortName(table)}${column === undefined ? '' : `.${column}`}\``;
}

/** Also for a node that has no table, or an outdated one. */
function traceNode(lineage: Lineage, node: Node) {
  const resolve = lineage.resolver(lineage.graph.getInputs(node));
  return node.sql ? tracePartly(node.sql, resolve, lineage.grammar) : undefined;
}

/** By node id: the columns, in lower case, that can change the failed node's result. An untraced query needs all. */
export async function findNeededColumns(
  context: FailureContext,
  given?: Lineage,
): Promise<Map<string, Set<string>>> {
  const lineage = given ?? (await context.lineage());
  const needed = new Map<string, Set<string>>();
  const failed = await findFailedQuery(context);
  const need = ({ table, column }: Ref) => needed.set(table, (needed.get(table) ?? new Set()).add(column));
  for (const node of lineage.graph.upstream(context.fault.node ? [context.fault.node] : []).toReversed()) {
    const isFailed = node.id === context.fault.node?.id;
    const columns = needed.get(node.id);
    if (!isFailed && !columns) continue;
    const traced = traceNode(lineage, isFailed && !node.sql && failed ? failed : node);
    const parts = [...(traced?.columns ?? [])].flatMap(([name, part]) =>
      (isFailed && !isRowTest(node)) || columns?.has(name) ? part : [],
    );
    const refs = traced?.isWhole
      ? [...parts, traced.rows].flatMap(allDependencies)
      : lineage.graph
          .getInputs(node)
          .flatMap((input) =>
            [ROWS, ...lineage.getColumns(input)].map((column) => ({ table: input.id, column })),
          );
    refs.forEach(need);
  }
  return needed;
}

/** Only which rows it returns matters, and not what it shows of them. */
const isRowTest = (node: Node) => node.kind === 'test' && !isUnitTest(node);

/** The columns of sources and seeds that can change the failed node's result. */
export async function findLoadedColumns(context: FailureContext): Promise<LoadedColumn[]> {
  const needed = await findNeededColumns(context);
  return findLoadedTables(context).flatMap((input) =>
    input.table.columns.flatMap((column) =>
      needed.get(input.node.id)?.has(column.name.toLowerCase()) ? { input, column } : [],
    ),
  );
}

export function findLoadedTables({ build, fault, withTables }: FailureContext): Input[] {
  return withTables(build.graph.upstream(fault.node ? [fault.node] : []).filter(isLoaded));
}

export type LastGoodColumn = LastGoodTable & { column: Column };

/** The columns of last good tables that hold this column's values unchanged, nearest first. */
export function findLastGoodCopies(context: FailureContext, lineage: Lineage, start: Ref): LastGoodColumn[] {
  const { graph } = lineage;
  const copies = [start];
  const isCopy = (part: Derivation) =>
    part.pieces.every((piece) => typeof piece === 'object' || /^(union|[()])$/.test(piece)) &&
    directRefs(part).some((ref) =>
      copies.some(({ table, column }) => table === ref.table && column === ref.column),
    );
  const found: LastGoodColumn[] = [];
  for (const node of graph.downstream(graph.nodes.filter(({ id }) => id === start.table))) {
    const readsCopy = graph.getInputs(node).some(({ id }) => copies.some(({ table }) => table === id));
    if (node.kind !== 'model' || !node.relation || !readsCopy) continue;
    const lastGood = context.findLastGood(node);
    for (const [name, part] of traceNode(lineage, node)?.columns ?? []) {
      if (!isCopy(part)) continue;
      copies.push({ table: node.id, column: name });
      const column = lastGood?.table.columns.find((each) => sameName(each.name, name));
      if (lastGood && column) found.push({ ...lastGood, column });
    }
  }
  return found;
}

/** This table, after the tables upstream whose every column it has, as with `select *`. The first is nearest the source. */
export function findPassedOnTables(context: FailureContext, input: Input): Input[] {
  const has = ({ name }: Column) => input.table.columns.some((column) => sameName(column.name, name));
  const parents = context.inputTables(input.node).filter(({ table }) => table.columns.every(has));
  const [parent] = parents;
  return parent && parents.length === 1 ? [...findPassedOnTables(context, parent), input] : [input];
}

/** The models that read a table directly, and use this column of it. One that cannot be traced may use any. */
export async function listColumnReaders(
  context: FailureContext,
  { input, column }: LoadedColumn,
): Promise<Node[]> {
  const lineage = await context.lineage();
  const isIt = (ref: Ref) => ref.table === input.node.id && sameName(ref.column, column.name);
  return listReaders(context, input).filter((reader) => {
    const traced = traceNode(lineage, lineage.graph.get(reader.id) ?? reader);
    return !traced?.isWhole || [...traced.columns.values(), traced.rows].flatMap(allDependencies).some(isIt);
  });
}

/** The stored models that read a table, directly or through an ephemeral model. */
function listReaders({ build: { graph } }: FailureContext, { node: table }: Input): Node[] {
  return graph
    .downstream([table])
    .filter(
      (node) =>
        node.kind === 'model' && node.relation && graph.getInputs(node).some(({ id }) => id === table.id),
    );
}

/** As `describeOrigin`, for any number of tables. */
export async function describeOrigins(context: FailureContext, inputs: Input[]): Promise<string> {
  const [first, ...others] = new Map(inputs.map((input) => [input.node.id, input])).values();
  if (!first || others.length === 0) return first ? context.describeOrigin(first) : '';
  return [first, ...others]
    .map((input) => (input.node.owner ? ` ${formatColumn(input)} belongs to ${input.node.owner}.` : ''))
    .join('');
}
