// The scan's tree from the parser's: the same structure, with a position for every part.
import type { ast } from '@polyglot-sql/sdk';
import { MASK } from '../../../sql/jinja-mask.js';
import { readExpr } from './expressions.js';
import { cut, type Layout, type Range, SET_OPERATORS } from './layout.js';
import { bare, childrenOf, flatten, type Node, type Reader } from './nodes.js';
import { readParts } from './operands.js';
import { readSelect } from './selects.js';
import type { Body, Compound, Cte, QueryNode } from './tree.js';

export function createReader(layout: Layout): Reader {
  const reader: Reader = {
    layout,
    ctes: [],
    readQuery: (node, range) => readQuery(reader, bare(node), range),
  };
  return reader;
}

const setOperation = (node: Node) =>
  'union' in node
    ? node.union
    : 'except' in node
      ? node.except
      : 'intersect' in node
        ? node.intersect
        : undefined;

/** The parser may hang WITH on a union's first branch. */
function findWith(node: Node): ast.Select['with'] | undefined {
  if ('select' in node) return node.select.with;
  if ('subquery' in node) return findWith(bare(node.subquery.this));
  const operation = setOperation(node);
  return operation && (operation.with ?? findWith(bare(operation.left)));
}

/** And ORDER BY on its last. */
function findOrderBy(node: Node): ast.Select['order_by'] | undefined {
  if ('select' in node) return node.select.order_by;
  if ('subquery' in node) return node.subquery.order_by ?? findOrderBy(bare(node.subquery.this));
  const operation = setOperation(node);
  return operation && (operation.order_by ?? findOrderBy(bare(operation.right)));
}

function readQuery(reader: Reader, node: Node, range: Range): QueryNode {
  const { layout } = reader;
  const [from, to] = range;
  const scope = new Map<string, QueryNode | undefined>();
  reader.ctes.push(scope);
  const ctes: Cte[] = [];
  let at = from;
  if (layout.key(from) === 'with') {
    const { ctes: nodes, recursive } = findWith(node) ?? layout.fail(from);
    at += recursive ? 2 : 1;
    for (const { alias, columns, this: inner } of nodes) {
      const [start, name] = [at, layout.name(alias)];
      // Databricks lets AS be left out.
      const opensBody = () => layout.opensQuery(at) || ['as', 'materialized'].includes(layout.key(at - 1));
      while (at < to && !(layout.key(at) === '(' && opensBody())) at = layout.after(at);
      if (recursive) scope.set(name, undefined);
      const query = reader.readQuery(inner, layout.inside(at));
      // A column list renames the query's columns.
      scope.set(name, columns.length > 0 ? undefined : query);
      at = layout.after(at);
      ctes.push({ name, query, ...layout.span([start, at]) });
      if (layout.key(at) === ',') at++;
    }
  }
  const tail = layout.find([at, to], (key, each) =>
    key === 'order' ? layout.key(each + 1) === 'by' : startsLimit(layout, each),
  );
  const [end = to, next = to] = tail;
  const isLimited = tail.some((each) => layout.key(each) !== 'order');
  const query: QueryNode = {
    kind: 'query',
    ctes,
    body: readBody(reader, node, [at, end]),
    isLimited,
    start: layout.openStart(from),
    end: layout.openSpan(range).end,
  };
  if (end < to && layout.key(end) === 'order') {
    const { expressions } = findOrderBy(node) ?? layout.fail(end);
    const keys = layout.pair(expressions, layout.members([end + 2, next]), (key, [first, last]) => {
      const [direction = last] = layout.find([first + 1, last], ['asc', 'desc', 'nulls']);
      return readExpr(reader, key.this, [first, direction]);
    });
    query.order = { keys, ...layout.openSpan([end, next]) };
  }
  reader.ctes.pop();
  return query;
}

/** These words can also name a column. */
function startsLimit(layout: Layout, at: number): boolean {
  if (!['limit', 'offset', 'fetch'].includes(layout.key(at))) return false;
  const next = layout.tokens[at + 1];
  const isAmount = next?.kind === 'number' || next?.kind === 'string' || !!next?.text.includes(MASK);
  return isAmount || ['first', 'next', 'all', 'null', '(', '$', ':', '?', '@'].includes(layout.key(at + 1));
}

function readBody(reader: Reader, annotated: Node, range: Range): Body {
  const { layout } = reader;
  const node = bare(annotated);
  const [from] = range;
  if (layout.isBracketed(range)) {
    const inner = 'subquery' in node ? node.subquery.this : node;
    return { ...reader.readQuery(inner, layout.inside(from)), ...layout.span(range) };
  }
  if (layout.key(from) === 'with') return reader.readQuery(node, range);
  if ('subquery' in node) return readBody(reader, node.subquery.this, range);
  if (setOperation(node)) return readCompound(reader, node, range);
  if (layout.key(from).includes(MASK)) return { kind: 'opaque', exprs: [], ...layout.span(range) };
  if ('select' in node && layout.key(from) !== 'values') return readSelect(reader, node.select, range);
  return {
    kind: 'opaque',
    exprs: readParts(reader, childrenOf(node), [from + 1, range[1]]),
    ...layout.span(range),
  };
}

function readCompound(reader: Reader, node: Node, range: Range): Compound {
  const { layout } = reader;
  // `* except (a)` leaves out a column.
  const verbs = layout.find(range, (key, at) => SET_OPERATORS.has(key) && layout.key(at - 1) !== '*');
  const places = cut(range, verbs);
  const operators = verbs.map((at, index) => {
    const end = at + (['all', 'distinct'].includes(layout.key(at + 1)) ? 2 : 1);
    const isByName = layout.key(end) === 'by';
    places[index + 1]?.splice(0, 1, end + (isByName ? 2 : 0));
    const name = `${layout.key(at)}${layout.key(at + 1) === 'all' ? ' all' : ''}${isByName ? ' by name' : ''}`;
    return { name, ...layout.span([at, end]) };
  });
  const branches = layout.pair(flatten(node, setOperation), places, (branch, place) =>
    readBody(reader, branch, place),
  );
  return { kind: 'compound', branches, operators, ...layout.openSpan(range) };
}
