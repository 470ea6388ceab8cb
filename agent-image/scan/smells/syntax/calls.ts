// The parser reorders some functions' arguments, and folds others into settings. The tokens have them as written.
import { MASK } from '../../../sql/jinja-mask.js';
import { words } from '../../../sql/tokens.js';
import { cut, holds, isEmpty, type Layout, type Range } from './layout.js';
import { anchorOf, childrenOf, kindOf, type Node, nodesIn, type Reader } from './nodes.js';
import { createExpr, dottedName, endOfCall, readParts } from './operands.js';
import type { Expr } from './tree.js';

type WindowCall = Extract<Node, { window_function: unknown }>['window_function'];
type ReadExpr = (reader: Reader, node: Node, range: Range) => Expr;

const TAKES_UNIT = /^(date_?(add|diff|part|trunc|sub)|time(stamp)?(add|diff)|extract)$/;
const SEPARATORS = words(', for as where asc desc');
const MODIFIERS = new Set(['within_group', 'filter', 'ignore_nulls', 'respect_nulls']);
const FRAMES = words('rows range groups');

/** `undefined` unless the range is one call. */
export function readCall(reader: Reader, node: Node, range: Range, read: ReadExpr): Expr | undefined {
  const { layout } = reader;
  const [from, to] = range;
  const { parts, to: bracket } = dottedName(layout, from);
  if (!parts[0] || layout.key(bracket) !== '(' || endOfCall(layout, bracket) !== to) return undefined;
  const name = parts.join('.');
  const brackets = layout.find([bracket, to], ['(']);
  const places: Range[] = layout.opensQuery(bracket)
    ? [[bracket, layout.after(bracket)]]
    : brackets.flatMap((at) => argumentRanges(layout, layout.inside(at)));
  const args = readArguments(reader, argumentNodes(node), places, read);
  if (!args) return undefined;
  if (TAKES_UNIT.test(name) && args[0]?.kind === 'column') args[0].kind = 'keyword';
  const isOrdered = brackets.some(
    (at) => !layout.opensQuery(at) && layout.find(layout.inside(at), ['by']).length > 0,
  );
  const isDistinct = layout.key(bracket + 1) === 'distinct' || undefined;
  return {
    ...createExpr(layout, range, 'call', name, args),
    isDistinct,
    detail: isOrdered ? 'ordered' : undefined,
  };
}

function argumentNodes(node: Node): Node[] {
  const children = childrenOf(node);
  const [call, ...rest] = children;
  return call && MODIFIERS.has(kindOf(node)) ? [...argumentNodes(call), ...rest] : children;
}

function argumentRanges(layout: Layout, range: Range): Range[] {
  const separators = layout.find(range, (key, at) => {
    if (key === 'distinct') return at === range[0];
    if (key === 'from') return layout.key(at - 1) !== 'distinct';
    const isPair = (first: number) =>
      layout.key(first + 1) === 'by' ||
      (['ignore', 'respect'].includes(layout.key(first)) && layout.key(first + 1) === 'nulls');
    const isNullOrder = (first: number) =>
      layout.key(first) === 'nulls' && ['first', 'last'].includes(layout.key(first + 1));
    return SEPARATORS.has(key) || [at, at - 1].some((first) => isPair(first) || isNullOrder(first));
  });
  return cut(range, separators).filter((each) => !isEmpty(each));
}

/** One for each place, in order. `undefined` if a name in the nodes is in none of them. */
function readArguments(reader: Reader, nodes: Node[], places: Range[], read: ReadExpr): Expr[] | undefined {
  const { layout } = reader;
  const named = new Map<Range, Node[]>();
  const nameless: Node[] = [];
  for (const node of nodes) {
    const anchor = anchorOf(node, layout);
    const place = anchor === undefined ? undefined : places.find((range) => holds(range, anchor));
    if (place) named.set(place, [...(named.get(place) ?? []), node]);
    else if (anchor !== undefined) return undefined;
    else if (!('literal' in node)) nameless.push(node);
  }
  return places.map((place) => {
    const [only, ...others] = named.get(place) ?? [];
    if (only && others.length === 0) return read(reader, only, place);
    const single = only ? undefined : readToken(layout, place);
    if (single) return single;
    // Without names, only a subquery needs its node.
    const hasQuery = layout.tokens.slice(...place).some((_, at) => layout.opensQuery(place[0] + at));
    const parts = readParts(reader, named.get(place) ?? (hasQuery ? nameless.splice(0) : []), place);
    return { ...createExpr(layout, place, 'operator', 'other', parts), detail: layout.text(place) };
  });
}

/** A literal, a star, or a word such as a unit of time. */
export function readToken(layout: Layout, range: Range): Expr | undefined {
  const token = range[1] - range[0] === 1 ? layout.tokens[range[0]] : undefined;
  if (!token) return undefined;
  if (token.text.includes(MASK))
    return createExpr(layout, range, 'macro', token.kind === 'string' ? token.text : '');
  if (token.kind === 'string' || token.kind === 'number')
    return createExpr(layout, range, token.kind, token.text);
  const kind = token.text === '*' ? 'star' : token.kind === 'word' ? 'keyword' : 'macro';
  return createExpr(layout, range, kind, token.text.toLowerCase());
}

export function readWindowCall(
  reader: Reader,
  { this: called, over }: WindowCall,
  range: Range,
  read: ReadExpr,
): Expr | undefined {
  const { layout } = reader;
  const at = layout.find(range, ['over']).at(-1);
  if (at === undefined) return undefined;
  const inside: Range = layout.key(at + 1) === '(' ? layout.inside(at + 1) : [at, at];
  const [partitionAt, orderAt] = ['partition', 'order'].map(
    (word) => layout.find(inside, (key, each) => key === word && layout.key(each + 1) === 'by')[0],
  );
  const frameAt = over.frame ? layout.find(inside, (key) => FRAMES.has(key)).at(-1) : undefined;
  const keys = (nodes: Node[], start: number | undefined, end = inside[1]) =>
    readArguments(reader, nodes, start === undefined ? [] : argumentRanges(layout, [start + 2, end]), read);
  const partition = keys(nodesIn(over.partition_by), partitionAt, orderAt ?? frameAt);
  const order = keys(nodesIn(over.order_by), orderAt, frameAt);
  if (!partition || !order) return undefined;
  // A named window's keys are elsewhere, so they count as unknown.
  if (over.window_name)
    partition.unshift(createExpr(layout, [at + 1, range[1]], 'macro', layout.name(over.window_name)));
  const call = read(reader, called, [range[0], at]);
  if (call.kind !== 'call') return undefined;
  return {
    ...call,
    ...layout.span(range),
    over: { partition, order },
    args: [...call.args, ...partition, ...order],
  };
}
