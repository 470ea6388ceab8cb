// Walks the parser's tree without knowing its kinds of node, so that nothing under a new kind is lost.
import type { ast } from '@polyglot-sql/sdk';

export type Tree = ast.Expression;
export type NodeOf<Kind extends string> = Extract<Tree, Record<Kind, unknown>>[Kind];

export interface Name {
  name: string;
  span?: { start: number } | null;
}

export const lower = ({ name }: Name) => name.toLowerCase();

const QUERIES = ['select', 'union', 'intersect', 'except', 'subquery'];
/** These say how a query was spelled, not what it returns. */
const COSMETIC = /comments$|^(span|alias_explicit_as|alias_keyword|inferred_type)$/;

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;

/** Whether a value is a node of this kind. A node is an object with one key. */
export function isNode<Kind extends string>(
  value: unknown,
  kind: Kind,
): value is Extract<Tree, Record<Kind, unknown>> {
  return isObject(value) && isObject(value[kind]) && Object.keys(value).length === 1;
}

export function isQueryNode(value: unknown): value is Tree {
  return QUERIES.some((kind) => isNode(value, kind));
}

export function isName(value: object): value is Name {
  return 'quoted' in value && 'name' in value && typeof value.name === 'string' && !('args' in value);
}

/** Visits every object, parents first. It does not go below one for which `visit` returns false. */
export function walk(value: unknown, visit: (value: object) => boolean | void): void {
  if (!isObject(value) || (!Array.isArray(value) && visit(value) === false)) return;
  for (const key in value) if (key !== 'span') walk(value[key], visit);
}

/** A copy without the nodes that only attach a comment to another. */
export function withoutAnnotations(tree: Tree): Tree {
  function copy(value: unknown): unknown {
    if (!isObject(value)) return value;
    if (Array.isArray(value)) return value.map(copy);
    if (isNode(value, 'annotated')) return copy(value.annotated.this);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, copy(each)]));
  }
  let isAnnotated = false;
  walk(tree, (value) => {
    isAnnotated ||= 'annotated' in value;
  });
  return isAnnotated ? (copy(tree) as Tree) : tree;
}

/** The offset of some name under a node. */
export function findAnchor(node: unknown): number | undefined {
  let start: number | undefined;
  walk(node, (value) => {
    if (isName(value)) start ??= value.span?.start;
    return start === undefined;
  });
  return start;
}

export function isEmpty(value: unknown): boolean {
  return !value || (Array.isArray(value) && value.length === 0);
}

/** Whether a node has nothing but these fields. */
export function hasOnly(fields: object, known: ReadonlySet<string>): boolean {
  return Object.entries(fields).every(
    ([key, value]) => known.has(key) || COSMETIC.test(key) || isEmpty(value),
  );
}
