// dbt-postgres replaces a table or a view with DROP ... CASCADE, which takes along the views that depend on it.
import type { Node } from '../../../pipelines/graph.js';
import type { Relation } from '../../../sql/names.js';
import { readStatements } from '../../../sql/statements/index.js';
import { is } from '../../../sql/tokens.js';
import type { Cascade } from '../../../workspace.js';
import type { Inventory, ProductionObject } from '../copy/inventory.js';

const REPLACED = ['table', 'view'];

/** The views and functions that depend on a relation, directly or not. */
export function listCascade(inventory: Inventory, relation: Relation): ProductionObject[] {
  const found = new Set([inventory.findRelation(relation) ?? []].flat());
  for (const { neededBy } of found)
    for (const { object, kind } of neededBy)
      if (kind === 'uses' && ['view', 'materialized', 'function'].includes(object.kind)) found.add(object);
  return [...found].slice(1);
}

/** What an ordinary run of these nodes drops, the project's own views included. */
export function findCascades(inventory: Inventory, nodes: Node[]): Cascade[] {
  return nodes.flatMap((node) => {
    const { relation } = node;
    if (!relation || node.kind !== 'model' || !dropsWithCascade(node, relation)) return [];
    return listCascade(inventory, relation).map(({ schema, name, kind }) => ({
      node,
      dropped: { database: relation.database, schema, name },
      kind: kind === 'materialized' ? 'materialized view' : kind,
    }));
  });
}

function dropsWithCascade({ script, materialization = '' }: Node, { name }: Relation): boolean {
  if (script === undefined) return REPLACED.includes(materialization);
  return readStatements(script, 'postgresql').some(
    ({ tokens, writes }) =>
      is(tokens[0], 'drop') &&
      is(tokens.at(-1), 'cascade') &&
      writes.some(({ parts }) => parts.at(-1) === name.toLowerCase()),
  );
}
