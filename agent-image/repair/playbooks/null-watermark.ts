import type { Node } from '../../pipelines/graph.js';
import type { Edits } from '../../repo/repository.js';
import { findHistoryFault } from '../causes/history/find-history-fault.js';
import { addDefaults, findDefaults, findWatermarks } from '../causes/history/watermark.js';
import type { FailureContext, Playbook } from './playbook.js';

/** An incremental model loads nothing, because the `max()` of its own table is NULL. */
export const nullWatermark: Playbook = {
  name: 'null-watermark',
  async attempt(context) {
    const fault = await findHistoryFault(context);
    const edits = fault?.hasPatch && (await editWatermarks(context, fault.node));
    if (!fault || !edits) return [];
    const { root_cause } = await fault.describe();
    return [
      { edits, title: `Give the watermark of ${fault.node.name} a default`, cause: root_cause, evidence: [] },
    ];
  },
};

/** In the model's file, or else in a macro that it calls. */
async function editWatermarks(context: FailureContext, node: Node): Promise<Edits | undefined> {
  const { workspace, build, grammar } = context;
  const compiled = findWatermarks(node.sql ?? '', grammar, node);
  const table = node.relation ? workspace.warehouse.sqlName('sandbox', node.relation) : '';
  const defaults = await findDefaults(workspace.warehouse, table, compiled);
  const macros = (build.definitions ?? []).filter(({ callers }) => callers.includes(node.id));
  for (const file of [node, ...macros].flatMap((each) => each.file ?? [])) {
    const text = await context.readFile(file);
    const written = findWatermarks(text, grammar, node);
    // Only then is it known which default is whose.
    if (written.length === compiled.length) return new Map([[file, addDefaults(text, written, defaults)]]);
  }
  return undefined;
}
