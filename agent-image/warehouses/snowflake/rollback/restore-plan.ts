// Chooses how to restore each table, from its kind, its retention and what writes it.
import type { Graph, Node } from '../../../pipelines/graph.js';
import { isStored, sameColumns } from '../../../proof/rollback-steps.js';
import { sameRelation } from '../../../sql/names.js';
import type { StoredTable } from '../inventory.js';

/** `now.isDynamic` is as production would have it: the sandbox builds a plain table in its place. */
export type RestorePlan = { now: StoredTable } & (
  | { by: 'time travel'; was: StoredTable }
  | { by: 'clone'; was: StoredTable; why: string }
  /** A dynamic table's rows come from its definition. */
  | { by: 'definition'; was: StoredTable }
  | { by: 'drop'; was?: StoredTable }
);

export function planRestore(graph: Graph, production: StoredTable[], built: StoredTable): RestorePlan {
  const was = production.find((table) => sameRelation(table, built));
  const writers = graph.nodes.filter(({ relation }) => sameRelation(relation, built));
  const now = { ...built, isDynamic: writers.some(isDynamic) };
  if (!was || !isStored(was)) return { by: 'drop', was, now };
  if (was.isDynamic) return { by: 'definition', was, now };
  const isReplaced = !writers.every(writesRows) || graph.nodes.some((node) => redefines(node, was));
  const why = [
    isReplaced && 'CREATE OR REPLACE, which its build can run, makes a new table with no history',
    !isReplaced && !sameColumns(was, now) && 'the columns change before the first write',
    was.retentionDays === 0 && 'the retention is 0 days',
    was.isTransient && 'a transient table has at most one day of history, and no Fail-safe',
  ].filter(Boolean);
  return why.length > 0 ? { by: 'clone', was, now, why: why.join('; ') } : { by: 'time travel', was, now };
}

export function isDynamic({ materialization, task, frame = '' }: Node): boolean {
  return materialization === 'dynamic_table' || (task !== undefined && frame.includes(' dynamic table '));
}

/** Its file holds a CREATE OR REPLACE TABLE that the sandbox leaves out, and a deployment would run. */
export function redefines({ frame = '' }: Node, table?: { name: string }): boolean {
  return [...frame.matchAll(/create or replace (?:transient )?table ([^(]+)\(/g)].some(
    ([, name = '']) =>
      !table ||
      name.replaceAll('"', '').split(' . ').at(-1)?.trim().toLowerCase() === table.name.toLowerCase(),
  );
}

function writesRows({ materialization = '', frame = '' }: Node): boolean {
  return /^(incremental|snapshot)$/.test(materialization) || frame.startsWith('insert overwrite ');
}
