// Walks the parser's trees without knowing each of its thousand kinds of node.
import type { ast } from '@polyglot-sql/sdk';
import type { Layout, Range } from './layout.js';
import type { QueryNode, Span } from './tree.js';

export type Node = ast.Expression;

/** What turning one statement's nodes into the scan's tree needs. */
export interface Reader {
  layout: Layout;
  /** The CTEs in scope, innermost last. A recursive one has no query while it is being read. */
  ctes: Map<string, QueryNode | undefined>[];
  /** Passed in, since expressions, tables and queries are mutually recursive. */
  readQuery: (node: Node, range: Range) => QueryNode;
}

const QUERIES = new Set(['select', 'union', 'except', 'intersect', 'subquery']);
/** Objects with one field that are not expressions. */
const WRAPPERS = new Set(['this', 'identifier', 'data_type', 'expressions']);
/** Fields that hold no operand. */
const SKIPPED = new Set(['span', 'variant_extract', 'frame']);

export const kindOf = (node: Node) => Object.keys(node)[0] ?? '';
export const isQuery = (node: Node) => QUERIES.has(kindOf(node));

/** Without the wrapper that holds its comments. */
export const bare = (node: Node): Node => ('annotated' in node ? bare(node.annotated.this) : node);

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && !!value;

function isNode(value: object): value is Node {
  const entries = Array.isArray(value) ? [] : Object.entries(value);
  const [kind = '', body] = entries[0] ?? [];
  return entries.length === 1 && typeof body === 'object' && !Array.isArray(body) && !WRAPPERS.has(kind);
}

/** The nearest nodes below a value. */
export function nodesIn(value: unknown, found: Node[] = []): Node[] {
  if (!isObject(value)) return found;
  for (const field in value) {
    const member = value[field];
    if (!isObject(member) || SKIPPED.has(field)) continue;
    if (isNode(member)) found.push(bare(member));
    else nodesIn(member, found);
  }
  return found;
}

export const childrenOf = (node: Node) => nodesIn(Object.values(node)[0]);

/** The token of some name inside a value, if it has one. */
export function anchorOf(value: unknown, layout: Layout): number | undefined {
  if (!isObject(value)) return undefined;
  let anchor = layout.position(value.span as Span | undefined);
  for (const field in value) {
    if (anchor !== undefined) break;
    anchor = anchorOf(value[field], layout);
  }
  return anchor;
}

/** The operands of a chain such as `a and b and c`, in order and without recursion. */
export function flatten(root: Node, sides: (node: Node) => { left: Node; right: Node } | undefined): Node[] {
  const operands: Node[] = [];
  const pending = [root];
  for (let node = pending.pop(); node; node = pending.pop()) {
    const both = sides(bare(node));
    if (both) pending.push(both.right, both.left);
    else operands.push(node);
  }
  return operands;
}
