import type { Intent } from '../../../lib/contracts/proof.js';
import type { Drifts } from '../drift/drift.js';
import type { Node } from '../../pipelines/graph.js';
import type { Effect, Evidence } from '../evidence.js';

/** What a change means to do to one table, as far as its old readers are concerned. */
export interface Mapping {
  node: Node;
  /** As the base has it. */
  old: Node;
  intent: Intent;
}

/** For each table whose old shape or values are gone. A string says why no view can stand in for it. */
export function mappingsOf({ effects, before }: Evidence, { renames }: Drifts): Map<Node, Mapping | string> {
  const mappings = new Map<Node, Mapping | string>();
  for (const effect of effects) {
    const { node } = effect;
    const old = before.get(node.id);
    const intent = old && intentOf(effect, renames.get(node.id) ?? new Map<string, string>());
    if (old && intent)
      mappings.set(node, (intent.kind === 'redefinition' && obstacleTo(old)) || { node, old, intent });
  }
  return mappings;
}

function intentOf(
  { node, change, columns, altersRows }: Effect,
  renames: Map<string, string>,
): Intent | undefined {
  const lost = change.removed_columns.map((name) => name.toLowerCase()).filter((name) => !renames.has(name));
  if (altersRows || columns.length + lost.length > 0)
    return { kind: 'redefinition', model: node.name, columns: [...columns, ...lost] };
  return renames.size > 0
    ? { kind: 'rename', model: node.name, renames: [...renames].map(([from, to]) => ({ from, to })) }
    : undefined;
}

/** The old logic lives on as a view, so it has to be a query and no more. */
function obstacleTo({ name, materialization = '', sql, hasHooks, file }: Node): string | undefined {
  if (!/^(table|view)$/.test(materialization))
    return `${name} is ${materialization}, so no view can give its old rows.`;
  return !sql || hasHooks || !file ? `${name} is more than one query of this project.` : undefined;
}
