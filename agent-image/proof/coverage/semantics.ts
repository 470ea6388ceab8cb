// Changes to dbt's semantic layer. No build evaluates a metric, so a changed definition needs a person.
import { isDeepStrictEqual } from 'node:util';
import { clip } from '../../../lib/util/text.js';
import type { Graph, Node, SemanticElement } from '../../pipelines/graph.js';
import type { Fact } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { type Change, normalizeCode } from './change.js';

const MAX_NAMED = 10;
const MAX_QUOTED = 80;

function listElements({ nodes }: Graph): Map<string, SemanticElement & { node: Node }> {
  return new Map(
    nodes.flatMap((node) => (node.semantic?.defines ?? []).map((each) => [each.name, { ...each, node }])),
  );
}

/** The base's elements that are redefined or removed, each with what happens to it. */
function findRedefinitions(before: Graph, after: Graph) {
  const now = listElements(after);
  return [...listElements(before).values()].flatMap(({ name, properties, node }) => {
    const successor = now.get(name);
    const differences = successor ? describeDifferences(properties, successor.properties) : [];
    if (successor && differences.length === 0) return [];
    const users = before.nodes.filter(({ semantic }) => semantic?.uses.some((used) => used.name === name));
    return [
      { name, node, users, what: successor ? `is redefined: ${differences.join('; ')}` : 'is removed' },
    ];
  });
}

/** The ids of the semantic models, metrics and saved queries that use a redefined or removed element. */
export function findRedefinedNodes(before: Graph, after: Graph): Set<string> {
  return new Set(findRedefinitions(before, after).flatMap(({ users }) => users.map(({ id }) => id)));
}

/** One fact for each such element, which names the metrics and saved queries that it alters. */
export function semanticFacts({ before, after }: Pick<Change, 'before' | 'after'>): Fact[] {
  return findRedefinitions(before.graph, after.graph).flatMap(({ name, node, users, what }): Fact[] => {
    const isPartOfRemoved = !after.graph.get(node.id) && node.semantic?.defines[0]?.name !== name;
    const names = users.filter((user) => user !== node).map((user) => user.name);
    const effect = names.length > 0 ? ` That alters ${formatNames(names, MAX_NAMED)}.` : '';
    return isPartOfRemoved
      ? []
      : [{ condition: 'redefined_term', node, message: `The ${name} ${what}.${effect}` }];
  });
}

function describeDifferences(
  before: Record<string, unknown>,
  after: Record<string, unknown>,
  prefix = '',
): string[] {
  const show = (value: unknown) =>
    clip(typeof value === 'string' ? value : (JSON.stringify(value) ?? 'nothing'), MAX_QUOTED);
  return [...new Set([...Object.keys(before), ...Object.keys(after)])].flatMap((key) => {
    const [was, now] = [before[key], after[key]];
    // dbt derives `input_measures` from the rest.
    if (key === 'input_measures' || isDeepStrictEqual(was, now)) return [];
    if (isRecord(was) && isRecord(now)) return describeDifferences(was, now, `${prefix}${key}.`);
    if (
      key === 'expr' &&
      typeof was === 'string' &&
      typeof now === 'string' &&
      normalizeCode(was) === normalizeCode(now)
    )
      return [];
    return [`${prefix}${key} goes from \`${show(was)}\` to \`${show(now)}\``];
  });
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
