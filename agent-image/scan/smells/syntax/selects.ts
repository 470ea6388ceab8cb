import type { ast } from '@polyglot-sql/sdk';
import { MASK } from '../../../sql/jinja-mask.js';
import { toIdentifier } from '../../../sql/tokens.js';
import { readExpr, readList } from './expressions.js';
import type { Layout, Range } from './layout.js';
import { bare, type Node, nodesIn, type Reader } from './nodes.js';
import { createExpr, readParts } from './operands.js';
import { readFrom } from './tables.js';
import type { Expr, Select, SelectItem } from './tree.js';

/** Each clause's first word, and the word that must follow it. */
const CLAUSES = new Map([
  ...['select', 'from', 'where', 'having', 'qualify'].map((word) => [word, ''] as const),
  ...['group', 'connect', 'cluster', 'distribute', 'sort'].map((word) => [word, 'by'] as const),
  ['start', 'with'],
  ['lateral', 'view'],
]);

export function impliedStar(start: number): SelectItem {
  return { expr: { kind: 'star', name: '*', args: [], start, end: start }, start, end: start };
}

/** `range` leaves out WITH, ORDER BY and LIMIT, which belong to the query around the SELECT. */
export function readSelect(reader: Reader, node: ast.Select, range: Range): Select {
  const { layout } = reader;
  const clauses = findClauses(layout, range);
  const take = (word: string): Range => {
    const at = clauses.findIndex(([from]) => layout.key(from) === word);
    const [from, to] = (at < 0 ? undefined : clauses.splice(at, 1)[0]) ?? layout.fail(range[0]);
    return [from + 1, to];
  };
  const select: Select = { kind: 'select', items: [], tables: [], others: [], ...layout.openSpan(range) };
  if (node.from) select.tables = readFrom(reader, node.from.expressions, node.joins, take('from'));
  // Some dialects let FROM come first, and SELECT be left out.
  if (clauses.some(([from]) => layout.key(from) === 'select'))
    readItems(reader, node, take('select'), select);
  else select.items = [impliedStar(select.start)];
  if (node.where_clause) select.where = readExpr(reader, node.where_clause.this, take('where'));
  if (node.having) select.having = readExpr(reader, node.having.this, take('having'));
  if (node.qualify) select.qualify = readExpr(reader, node.qualify.this, take('qualify'));
  if (node.group_by) select.group = readGroupBy(reader, node.group_by, take('group'));
  const [first, last] = [clauses[0], clauses.at(-1)];
  if (first && last) {
    const { windows, connect, lateral_views, cluster_by, distribute_by, sort_by } = node;
    const nodes = nodesIn([windows, connect, lateral_views, cluster_by, distribute_by, sort_by]);
    const rest: Range = [first[0], last[1]];
    select.others.push(createExpr(layout, rest, 'operator', 'other', readParts(reader, nodes, rest)));
  }
  return select;
}

function findClauses(layout: Layout, range: Range): Range[] {
  const starts = layout.find(range, (key, at) => {
    if (key === 'window') return layout.key(at + 2) === 'as' && layout.key(at + 3) === '(';
    if (key === 'from') return layout.key(at - 1) !== 'distinct' || layout.key(at - 2) === 'select';
    const next = CLAUSES.get(key);
    return next === '' || next === layout.key(at + 1);
  });
  return starts.map((start, at) => [start, starts[at + 1] ?? range[1]]);
}

function readItems(reader: Reader, node: ast.Select, [start, to]: Range, select: Select): void {
  const { layout } = reader;
  let from = start;
  if (node.distinct_on) {
    select.others.push(...readList(reader, node.distinct_on, layout.inside(from + 2)));
    from = layout.after(from + 2);
  } else if (layout.key(from) === 'distinct') select.distinct = layout.span([from, ++from]);
  else if (layout.key(from) === 'all') from++;
  // TOP, or BigQuery's SELECT AS STRUCT.
  if (node.top || layout.key(from) === 'as') {
    select.others.push(createExpr(layout, [from, from], 'keyword', layout.key(from)));
    from = layout.after(from + 1);
  }
  select.items = layout.pair(node.expressions, layout.members([from, to]), (item, range) =>
    readItem(reader, bare(item), range),
  );
}

function readItem(reader: Reader, node: Node, range: Range): SelectItem {
  const { layout } = reader;
  const [from, to] = range;
  let expr: Expr;
  let name: string | undefined;
  if ('alias' in node) {
    // DuckDB also has `name: value`.
    const isPrefix = layout.position(node.alias.alias.span) === from;
    const value: Range = isPrefix ? [from + 2, to] : [from, to - (layout.key(to - 2) === 'as' ? 2 : 1)];
    expr = readExpr(reader, node.alias.this, value);
    name = toIdentifier(layout.tokens[isPrefix ? from : to - 1]);
  } else {
    expr = readExpr(reader, node, range);
    name = expr.kind === 'column' ? expr.name : undefined;
  }
  return { expr, name: name?.includes(MASK) ? undefined : name, ...layout.span(range) };
}

function readGroupBy(reader: Reader, { expressions }: ast.GroupBy, [by, to]: Range): Select['group'] {
  const { layout } = reader;
  const span = layout.openSpan([by - 1, to]);
  if (layout.key(by + 1) === 'all') return { keys: [], style: 'all', ...span };
  return layout.find([by, to], ['rollup', 'cube', 'sets']).length > 0
    ? { keys: readParts(reader, expressions, [by + 1, to]), style: 'sets', ...span }
    : { keys: readList(reader, expressions, [by + 1, to]), style: 'keys', ...span };
}
