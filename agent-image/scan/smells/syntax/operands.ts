// Names, subqueries, and the parts of an expression whose structure no rule looks at.
import { MASK } from '../../../sql/jinja-mask.js';
import { toIdentifier, words } from '../../../sql/tokens.js';
import { holds, type Layout, type Range } from './layout.js';
import { anchorOf, childrenOf, isQuery, kindOf, type Node, type Reader } from './nodes.js';
import type { Expr } from './tree.js';

const NOT_FUNCTIONS = words(`
  and or not in is as by case when then else between from for distinct over filter group where any all some
  exclude except replace rename interval`);

export function createExpr(
  layout: Layout,
  range: Range,
  kind: Expr['kind'],
  name: string,
  args: Expr[] = [],
): Expr {
  return { kind, name, args, ...layout.span(range) };
}

/** The parts of a name such as `a.b.c` that starts there, and where it ends. */
export function dottedName(layout: Layout, from: number): { parts: string[]; to: number } {
  const parts = [toIdentifier(layout.tokens[from]) ?? ''];
  let to = from + 1;
  while (layout.key(to) === '.') {
    const part = toIdentifier(layout.tokens[to + 1]);
    if (part === undefined && layout.key(to + 1) !== '.') break;
    parts.push(part ?? '');
    to += part === undefined ? 1 : 2;
  }
  return { parts, to };
}

export function readColumn(layout: Layout, from: number): Expr {
  const { parts, to } = dottedName(layout, from);
  if (parts.some((part) => part.includes(MASK))) return createExpr(layout, [from, to], 'macro', '');
  const column = createExpr(layout, [from, to], 'column', parts.at(-1) ?? '');
  return Object.assign(column, { qualifier: parts.at(-2), detail: parts.at(-3) });
}

/** `range` has the subquery's brackets, if it has any. */
export function readSubquery(reader: Reader, node: Node, range: Range): Expr {
  const { layout } = reader;
  const query = reader.readQuery(node, layout.isBracketed(range) ? layout.inside(range[0]) : range);
  return { ...createExpr(layout, range, 'query', ''), query };
}

/** Where a call ends whose bracket opens there, with any FILTER, WITHIN GROUP or IGNORE NULLS. */
export function endOfCall(layout: Layout, bracket: number): number {
  let at = layout.after(bracket);
  for (;;) {
    if (layout.key(at) === 'filter' && layout.key(at + 1) === '(') at = layout.after(at + 1);
    else if (layout.key(at) === 'within' && layout.key(at + 2) === '(') at = layout.after(at + 2);
    else if (['ignore', 'respect'].includes(layout.key(at)) && layout.key(at + 1) === 'nulls') at += 2;
    else return at;
  }
}

/** The columns, stars, subqueries and calls under these nodes, as one flat list. The calls have no arguments. */
export function readParts(reader: Reader, nodes: Node[], [from, to]: Range): Expr[] {
  const { layout } = reader;
  const parts: Expr[] = [];
  const queries: Node[] = [];
  const all = [...nodes];
  for (const node of all) {
    if (isQuery(node)) queries.push(node);
    else if ('column' in node) {
      const at = layout.position(node.column.span) ?? anchorOf(node, layout);
      parts.push(at === undefined ? createExpr(layout, [from, to], 'macro', '') : readColumn(layout, at));
    } else if ('star' in node) parts.push(createExpr(layout, [from, to], 'star', '*'));
    else if (['parameter', 'placeholder'].includes(kindOf(node)))
      parts.push(createExpr(layout, [from, to], 'macro', ''));
    else for (const child of childrenOf(node)) all.push(child);
  }
  const brackets: Range[] = [];
  for (let at = from; at < to; at++) {
    const token = layout.tokens[at];
    if (layout.opensQuery(at)) {
      brackets.push([at, layout.after(at)]);
      at = layout.after(at) - 1;
    } else if (token?.kind === 'string' && token.text.includes(MASK))
      parts.push(createExpr(layout, [at, at + 1], 'macro', token.text));
    else if (token?.kind === 'word' && layout.key(at + 1) === '(' && !NOT_FUNCTIONS.has(layout.key(at)))
      parts.push(callWithoutArguments(layout, at));
  }
  const places = queries.map((node) => brackets.find((range) => holds(range, anchorOf(node, layout))));
  const free = brackets.filter((range) => !places.includes(range));
  for (const [at, node] of queries.entries())
    parts.push(readSubquery(reader, node, places[at] ?? free.shift() ?? layout.fail(from)));
  return parts;
}

function callWithoutArguments(layout: Layout, at: number): Expr {
  const to = endOfCall(layout, at + 1);
  const call = createExpr(layout, [at, to], 'call', layout.key(at));
  const unknownKeys = { partition: [createExpr(layout, [to, to], 'macro', '')], order: [] };
  return layout.key(to) === 'over' ? { ...call, over: unknownKeys } : call;
}

/** It equals another expression only if their text is the same. */
export function readOpaque(reader: Reader, node: Node, range: Range): Expr {
  const parts = readParts(reader, [node], range);
  return {
    ...createExpr(reader.layout, range, 'operator', 'other', parts),
    detail: reader.layout.text(range),
  };
}
