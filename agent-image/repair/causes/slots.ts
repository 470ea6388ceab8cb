// A slot stands for a lost column in SQL, so that one text serves every candidate for it.
import type { Node } from '../../pipelines/graph.js';
import { matchKeywordCase, renameColumn } from '../../sql/column-uses.js';
import { throughSubquery, usesOfTable } from '../../sql/table-uses.js';
import { type FailureContext, tableNames } from '../playbooks/playbook.js';

/** By slot: its SQL, given the qualifier of the place, with its dot. */
export type Fillings = Map<string, (prefix: string) => string>;

export const slotName = (at: number) => `midwatch_slot_${at}`;

/** A slot with no filling is NULL. */
export function fillSlots(sql: string, fillings: Fillings): string {
  return sql.replace(
    /((?:\w+|"[^"]+")\.)?(midwatch_slot_\d+)/g,
    (_, prefix: string | undefined, slot: string) => fillings.get(slot)?.(prefix ?? '') ?? 'null',
  );
}

/** `text` is the model's compiled SQL or one of its files. Output names stay as they were. */
export async function withSlot(
  context: FailureContext,
  model: Node,
  text: string,
  lost: string,
  slot: string,
): Promise<string> {
  const has = context.inputHas(model, lost);
  // USING needs the old name on both sides, so the alias goes in a subquery on the table.
  const joined = context
    .inputTables(model)
    .flatMap(({ node }) =>
      tableNames(node).some(has) ? [] : usesOfTable(text, context.grammar, tableNames(node)),
    )
    .filter(({ select }) => select.sources.some(({ using }) => using.includes(lost.toLowerCase())));
  if (joined.length !== 1) return renameColumn(text, context.grammar, lost, slot, has);
  const name = await context.formatName(context.workspace.warehouse.dialect.folded(lost));
  return throughSubquery(text, joined, `*, ${slot} ${matchKeywordCase(text, 'as')} ${name}`);
}
