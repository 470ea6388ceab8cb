import type { Node } from '../../pipelines/graph.js';
import { sameName } from '../../sql/names.js';
import type { FailureContext, Input } from './playbook.js';

/** A model that reads one column of one of its inputs. */
export interface ColumnRead {
  reader: Node;
  input: Input;
  column: string;
}

type Reads = [ColumnRead, ...ColumnRead[]];

/** This read and the upstream reads that pass the column through unchanged, nearest to the source first. */
export async function findUpstreamReads(context: FailureContext, read: ColumnRead): Promise<Reads> {
  const lineage = await context.lineage();
  const model = lineage.graph.get(read.input.node.id);
  const pieces = model && lineage.getTrace(model)?.columns.get(read.column.toLowerCase())?.pieces;
  const [ref] = pieces?.length === 1 ? pieces : [];
  const input =
    typeof ref === 'object' && context.inputTables(read.input.node).find(({ node }) => node.id === ref.table);
  const column = input && input.table.columns.find(({ name }) => sameName(name, ref.column))?.name;
  return input && column
    ? [...(await findUpstreamReads(context, { reader: read.input.node, input, column })), read]
    : [read];
}
