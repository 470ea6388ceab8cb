import {
  type ConsumerRead,
  type ConsumerReads,
  findConsumerReads,
  type ProjectTables,
} from '../../lineage/reads.js';
import type { Node } from '../../pipelines/graph.js';
import type { Grammar } from '../../sql/parser.js';
import { codeTokens, is, toIdentifier } from '../../sql/tokens.js';
import type { Workspace } from '../../workspace.js';

/** Whether a node reads tables and builds none: an exposure, a part of the semantic layer, or a function. */
export function isEndConsumer({ kind, parents }: Node): boolean {
  return kind === 'exposure' || (kind === 'function' && parents.length > 0);
}

/** What a consumer reads of `inputs`. One that is defined by expressions reads the columns that they name. */
export async function findReads(
  workspace: Workspace,
  catalog: ProjectTables,
  consumer: Node,
  inputs: Node[],
): Promise<ConsumerReads> {
  const found = await findConsumerReads(workspace, catalog, consumer, inputs);
  return {
    ...found,
    reads: found.reads.map((read) =>
      narrowRead(catalog, consumer, read, workspace.warehouse.dialect.grammar),
    ),
  };
}

function narrowRead(
  catalog: ProjectTables,
  { expressions }: Node,
  read: ConsumerRead,
  grammar: Grammar,
): ConsumerRead {
  const own = expressions?.[read.table.id];
  const columns = catalog.find(({ node }) => node.id === read.table.id)?.columns ?? [];
  if (!own || columns.length === 0 || read.evidence !== 'worst_case') return read;
  const tokens = own.flatMap((expression) => codeTokens(expression, grammar));
  const readsAll = tokens.some(
    (token, at) =>
      is(token, 'columns') || (is(token, '*') && is(tokens[at - 1], 'select', '.', ',', 'distinct')),
  );
  const named = new Set(tokens.map(toIdentifier));
  return readsAll
    ? read
    : { ...read, evidence: 'derived', columns: columns.filter((column) => named.has(column)) };
}
