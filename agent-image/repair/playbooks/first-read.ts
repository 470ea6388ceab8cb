import type { Node } from '../../pipelines/graph.js';
import type { Edits } from '../../repo/repository.js';
import { matchKeywordCase, readsTable, replaceUses } from '../../sql/column-uses.js';
import { sameName } from '../../sql/names.js';
import { type FailureContext, inlinedModels, type Input } from './playbook.js';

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

/** Wraps each use of the column in the reader. `cased` matches the file's keyword case. */
export async function wrapColumnUses(
  context: FailureContext,
  { reader, input, column }: ColumnRead,
  wrap: (use: string, cased: (keywords: string) => string) => string,
): Promise<Edits | undefined> {
  for (const part of inlinedModels(context, reader)) {
    const text = await context.readSql(part);
    const applies = readsTable(column, context.inputHas(reader, column, input.node));
    const edited = replaceUses(text, context.grammar, column, {
      applies,
      render: (prefix, name) => wrap(prefix + name, (keywords) => matchKeywordCase(text, keywords)),
    });
    if (part.file && edited !== text) return new Map([[part.file, edited]]);
  }
  return undefined;
}
