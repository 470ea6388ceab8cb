import type { Node } from '../../pipelines/graph.js';
import type { Edits } from '../../repo/repository.js';
import { inStyleOf, readsTable, replaceUses } from '../../sql/column-uses.js';
import { sameName } from '../../sql/names.js';
import { type FailureContext, type Input, partsOf } from './failure-context.js';

/** A model that reads one column of one of its inputs. */
export interface Read {
  reader: Node;
  input: Input;
  column: string;
}

/** This read and the upstream reads that pass the column through unchanged, nearest to the source first. */
export async function readsAbove(context: FailureContext, read: Read): Promise<Read[]> {
  const lineage = await context.lineage();
  const model = lineage.graph.get(read.input.node.id);
  const pieces = model && lineage.traceOf(model)?.columns.get(read.column.toLowerCase())?.pieces;
  const [ref] = pieces?.length === 1 ? pieces : [];
  const input =
    typeof ref === 'object' && context.inputsOf(read.input.node).find(({ node }) => node.id === ref.table);
  const column = input && input.table.columns.find(({ name }) => sameName(name, ref.column))?.name;
  return input && column
    ? [...(await readsAbove(context, { reader: read.input.node, input, column })), read]
    : [read];
}

/** Wraps each use of the column in the reader. `cased` matches the file's keyword case. */
export async function wrapped(
  context: FailureContext,
  { reader, input, column }: Read,
  wrap: (use: string, cased: (keywords: string) => string) => string,
): Promise<Edits | undefined> {
  for (const part of partsOf(context, reader)) {
    const text = await context.textOf(part);
    const applies = readsTable(column, context.inputHas(reader, column, input.node));
    const edited = replaceUses(text, column, {
      applies,
      render: (prefix, name) => wrap(prefix + name, (keywords) => inStyleOf(text, keywords)),
    });
    if (part.file && edited !== text) return new Map([[part.file, edited]]);
  }
  return undefined;
}
