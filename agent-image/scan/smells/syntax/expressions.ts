import { words } from '../../../sql/tokens.js';
import { readCall, readToken, readWindowCall } from './calls.js';
import { cut, isEmpty, type Layout, type Range } from './layout.js';
import {
  anchorOf,
  bare,
  childrenOf,
  flatten,
  isQuery,
  kindOf,
  type Node,
  nodesIn,
  type Reader,
} from './nodes.js';
import { createExpr, dottedName, readColumn, readOpaque, readParts, readSubquery } from './operands.js';
import type { Expr } from './tree.js';

/** The spellings of each of the parser's binary operators. The first is its name in the scan's tree. */
const OPERATORS: Record<string, string[] | undefined> = {
  eq: ['=', '=='],
  neq: ['<>', '!='],
  lt: ['<'],
  lte: ['<='],
  gt: ['>'],
  gte: ['>='],
  add: ['+'],
  sub: ['-'],
  mul: ['*'],
  div: ['/', '//'],
  mod: ['%'],
  concat: ['||'],
  like: ['like'],
  i_like: ['ilike'],
};
const TESTS = words('is is_null is_true is_false null_safe_eq null_safe_neq');
const KEYWORDS = words(`
  null true false current_date current_time current_timestamp localtime localtimestamp current_user`);

/** The expression that the parser made of the tokens in `range`. */
export function readExpr(reader: Reader, annotated: Node, range: Range): Expr {
  const node = bare(annotated);
  if (isEmpty(range)) reader.layout.fail(range[0]);
  return (
    readValue(reader, node, range) ??
    readOperator(reader, node, range) ??
    readCall(reader, node, range, readExpr) ??
    readOpaque(reader, node, range)
  );
}

export function readList(reader: Reader, nodes: Node[], range: Range): Expr[] {
  const members = isEmpty(range) ? [] : reader.layout.members(range);
  return reader.layout.pair(nodes, members, (node, member) => readExpr(reader, node, member));
}

function readValue(reader: Reader, node: Node, range: Range): Expr | undefined {
  const { layout } = reader;
  const [from, to] = range;
  if (to - from === 1 && (KEYWORDS.has(layout.key(from)) || 'literal' in node))
    return readToken(layout, range);
  if ('column' in node || 'dot' in node)
    return dottedName(layout, from).to === to && layout.tokens[from]?.kind !== 'string'
      ? readColumn(layout, from)
      : undefined;
  if (isQuery(node)) return readSubquery(reader, node, range);
  if ('paren' in node && layout.isBracketed(range))
    return { ...readExpr(reader, node.paren.this, layout.inside(from)), ...layout.span(range) };
  if ('tuple' in node && layout.isBracketed(range)) return readTuple(reader, node.tuple.expressions, range);
  if ('named_argument' in node) return readExpr(reader, node.named_argument.value, [from + 2, to]);
  if ('window_function' in node) return readWindowCall(reader, node.window_function, range, readExpr);
  if ('star' in node) {
    const { table, except, rename, replace } = node.star;
    const listed = [...(except ?? []), ...(rename ?? []).map(([old]) => old)];
    const args = [
      ...listed.map((name) => readColumn(layout, anchorOf(name, layout) ?? layout.fail(from))),
      ...readParts(reader, nodesIn(replace), range),
    ];
    const qualifier = table ? dottedName(layout, from).parts.at(-1) : undefined;
    const detail = layout.key(to - 1) === '*' ? undefined : 'changed';
    return { ...createExpr(layout, range, 'star', '*', args), qualifier, detail };
  }
  // A typed literal, such as `date '2024-01-01'`.
  const isTyped = to - from === 2 && layout.tokens[from + 1]?.kind === 'string' && !('interval' in node);
  const value = isTyped && layout.tokens[from]?.kind === 'word' && readToken(layout, [from + 1, to]);
  return value
    ? { ...createExpr(layout, range, 'operator', 'cast', [value]), detail: layout.key(from) }
    : undefined;
}

function readTuple(reader: Reader, nodes: Node[], range: Range): Expr {
  const { layout } = reader;
  const members = readList(reader, nodes, layout.inside(range[0]));
  const [only] = members;
  return only && members.length === 1
    ? { ...only, ...layout.span(range) }
    : createExpr(layout, range, 'operator', 'list', members);
}

function readOperator(reader: Reader, node: Node, range: Range): Expr | undefined {
  const { layout } = reader;
  const [from, to] = range;
  const kind = kindOf(node);
  const operator = (name: string, nodes: Node[], ranges: Range[], detail?: string): Expr | undefined => {
    if (nodes.length !== ranges.length || ranges.some(isEmpty)) return undefined;
    const args = layout.pair(nodes, ranges, (operand, place) => readExpr(reader, operand, place));
    return { ...createExpr(layout, range, 'operator', name, args), detail };
  };
  if (kind === 'and' || kind === 'or') {
    const terms = flatten(node, (each) =>
      kindOf(each) !== kind ? undefined : 'and' in each ? each.and : 'or' in each ? each.or : undefined,
    );
    const places = cut(range, findConnectives(layout, range, kind));
    // In `a {{ more_filters() }} and b` the macro may add an OR.
    const isOpen = places.slice(0, -1).some((place) => layout.openSpan(place).end > layout.span(place).end);
    return operator(isOpen ? 'templated' : kind, terms, places);
  }
  // The parser wraps `a not like b` in a NOT. Its name is taken from the tokens.
  if ('not' in node)
    return layout.key(from) === 'not'
      ? operator('not', [node.not.this], [[from + 1, to]])
      : (readOperator(reader, bare(node.not.this), range) ?? readOpaque(reader, node, range));
  if ('neg' in node && layout.key(from) === '-')
    return operator('unary -', [node.neg.this], [[from + 1, to]]);
  if ('case' in node && layout.key(from) === 'case') {
    const { operand, whens, else_: otherwise } = node.case;
    const places = cut(layout.inside(from), layout.find(layout.inside(from), ['when', 'then', 'else']));
    const operands = [operand, ...whens.flat(), otherwise].filter((each) => each !== null);
    return operator('case', operands, operand ? places : places.slice(1));
  }
  if ('cast' in node) {
    const colons = layout.find(range, ['::']).at(-1);
    if (colons)
      return operator('cast', [node.cast.this], [[from, colons]], typeName(layout, [colons + 1, to]));
    const as = layout.key(from) === 'cast' && layout.find(layout.inside(from + 1), ['as'])[0];
    return as
      ? operator('cast', [node.cast.this], [[from + 2, as]], typeName(layout, [as + 1, to - 1]))
      : undefined;
  }
  const spellings =
    OPERATORS[kind] ?? (TESTS.has(kind) ? ['is'] : ['in', 'between'].filter((word) => word === kind));
  const at = spellings.length > 0 ? findInfix(layout, range, spellings) : undefined;
  if (at === undefined) return undefined;
  const isNegated = layout.key(at - 1) === 'not';
  const name = `${isNegated ? 'not ' : ''}${kind === 'div' ? layout.key(at) : spellings[0]}`;
  const left: Range = [from, at - Number(isNegated)];
  const right: Range = [at + 1, to];
  if ('in' in node) {
    const { this: value, query, expressions, unnest } = node.in;
    if (query) return operator(name, [value, query], [left, right]);
    if (unnest || !layout.isBracketed(right)) return undefined;
    return createExpr(layout, range, 'operator', name, [
      readExpr(reader, value, left),
      readTuple(reader, expressions, right),
    ]);
  }
  if ('between' in node) {
    const { this: value, low, high, symmetric } = node.between;
    return symmetric
      ? undefined
      : operator(name, [value, low, high], [left, ...cut(right, layout.find(right, ['and']))]);
  }
  const operands = childrenOf(node);
  if (TESTS.has(kind)) {
    const [word] = layout.find(right, ['from']);
    return word === undefined
      ? operator(layout.text([at, to]), operands.slice(0, 1), [left])
      : operator(layout.text([at, word + 1]), operands, [left, [word + 1, to]]);
  }
  return ['any', 'all', 'some'].includes(layout.key(at + 1))
    ? undefined
    : operator(name, operands, [left, right]);
}

/** Each AND or OR, but for the AND of a BETWEEN. */
function findConnectives(layout: Layout, range: Range, word: string): number[] {
  const found = layout.find(range, ['between', 'and', word]);
  return found.filter(
    (at, index) =>
      layout.key(at) === word && !(word === 'and' && layout.key(found[index - 1] ?? -1) === 'between'),
  );
}

/** Operators group from the left, so the outermost is the last. A sign is none. */
function findInfix(layout: Layout, range: Range, spellings: string[]): number | undefined {
  const followsValue = (at: number) =>
    layout.tokens[at - 1]?.kind !== 'symbol' || [')', ']', '}'].includes(layout.key(at - 1));
  return layout.find(range, spellings).findLast((at) => at > range[0] && followsValue(at));
}

const typeName = (layout: Layout, range: Range) => layout.text(range).replaceAll(/ [()]/g, '');
