// Pairs a query's tree with its tokens: CTEs, set operators, brackets and VALUES.
import { is, words } from '../tokens.js';
import type { Compound, Cte, Query, Range, Values } from './model.js';
import { readExpression, skip } from './read-expression.js';
import { readSelect } from './read-select.js';
import type { Context, Reader } from './reader.js';
import { hasOnly, isNode, isQueryNode, lower, type NodeOf, type Tree, walk } from './tree.js';

const SET_FIELDS = words('left right all distinct with order_by limit offset by_name');
const BRACKET_FIELDS = words('this alias column_aliases order_by limit offset lateral modifiers_inside');
const CTE_FIELDS = words('alias this columns materialized alias_first');
const WITH_FIELDS = words('ctes recursive');

function asSetOperation(node: Tree) {
  if (isNode(node, 'union')) return node.union;
  if (isNode(node, 'except')) return node.except;
  return isNode(node, 'intersect') ? node.intersect : undefined;
}

export function readQuery(reader: Reader, tree: Tree, range: Range, inherited: Context): Query {
  // A subquery's node may stand for the brackets around the range.
  const isWrapper = isNode(tree, 'subquery') && !reader.isKeyword(range.from, '(');
  if (isWrapper) return readQuery(reader, tree.subquery.this, range, inherited);

  const withClause = isNode(tree, 'select') ? tree.select.with : asSetOperation(tree)?.with;
  const { ctes, context, from } = readCtes(reader, withClause, range, inherited);
  if (reader.isKeyword(from, 'with')) return skip(reader, tree, range);
  const body = { from, to: range.to };

  const isKnown = !withClause || [withClause].every(hasKnownCtes);
  const compound: Compound = { kind: 'compound', ctes, branches: [], tail: body, isOpaque: !isKnown };
  const operators = reader.findAll(body, (at) => isSetOperator(reader, at));
  const leaves = findLeaves(tree, compound);
  if (leaves.length !== operators.length + 1) return skip(reader, tree, range);

  const isPlain = leaves.length === 1 && !is(reader.tokens[from], '(');
  const last = { from: operators.at(-1) ?? from, to: range.to };
  const startsTail = (at: number) => !isPlain && reader.isKeyword(at, 'order', 'limit', 'offset', 'fetch');
  const [end = range.to] = reader.findAll(last, startsTail);
  compound.tail = { from: end, to: range.to };
  compound.isOpaque ||= reader.wordsOf(compound.tail).includes('select');
  compound.branches = leaves.map((leaf, at) => {
    const operator = { from: operators[at - 1] ?? from, to: operators[at - 1] ?? from };
    while (
      at > 0 &&
      (operator.to === operator.from || is(reader.tokens[operator.to], 'all', 'distinct', 'by', 'name'))
    )
      operator.to++;
    const query = readBranch(reader, leaf, { from: operator.to, to: operators[at] ?? end }, context);
    return { operator: reader.wordsOf(operator), query };
  });
  if (leaves.length > 1) reader.unions.push(compound.branches.map(({ query }) => query));
  return (isPlain && !withClause && compound.branches[0]?.query) || compound;
}

function hasKnownCtes(clause: NonNullable<NodeOf<'select'>['with']>): boolean {
  return hasOnly(clause, WITH_FIELDS) && clause.ctes.every((cte) => hasOnly(cte, CTE_FIELDS));
}

function isSetOperator(reader: Reader, at: number): boolean {
  const isStarModifier = is(reader.tokens[at], 'except') && is(reader.tokens[at - 1], '*');
  return reader.isKeyword(at, 'union', 'intersect', 'except', 'minus') && !isStarModifier;
}

/** The branches in the order written. Precedence does not change what they read. */
function findLeaves(node: Tree, compound: Compound): Tree[] {
  const operation = asSetOperation(node);
  if (isNode(node, 'subquery') && !hasOnly(node.subquery, BRACKET_FIELDS)) compound.isOpaque = true;
  if (!operation) return [node];
  if (!hasOnly(operation, SET_FIELDS)) compound.isOpaque = true;
  return [...findLeaves(operation.left, compound), ...findLeaves(operation.right, compound)];
}

function readBranch(reader: Reader, node: Tree, range: Range, context: Context): Query {
  if (is(reader.tokens[range.from], '(')) {
    const inner = isNode(node, 'subquery')
      ? node.subquery.this
      : isNode(node, 'paren')
        ? node.paren.this
        : node;
    const isWhole = reader.next(range.from) === range.to;
    return isWhole ? readQuery(reader, inner, reader.inside(range.from), context) : skip(reader, node, range);
  }
  const query = isNode(node, 'values')
    ? readValues(reader, node.values, range, context)
    : isNode(node, 'select') && readSelect(reader, node.select, range, context);
  return query || skip(reader, node, range);
}

function readCtes(
  reader: Reader,
  clause: NodeOf<'select'>['with'] | undefined,
  range: Range,
  inherited: Context,
) {
  const visible = new Map(inherited.ctes);
  const ctes: Cte[] = [];
  let { from } = range;
  for (const node of clause?.ctes ?? []) {
    // Databricks needs no AS.
    const opensBody = (at: number) =>
      is(reader.tokens[at], '(') &&
      (is(reader.tokens[at - 1], 'as', 'materialized') || reader.isKeyword(at + 1, 'select', 'with'));
    let open = from;
    while (open < range.to && !opensBody(open)) open = reader.next(open);
    const body = reader.inside(open);
    const name = lower(node.alias);
    // Snowflake needs no RECURSIVE.
    const mayRecur = clause?.recursive || (reader.grammar === 'snowflake' && isNode(node.this, 'union'));
    const isRecursive = Boolean(mayRecur) && readsInLastBranch(node.this, name);
    const cte: Cte = {
      name,
      columns: node.columns.map(lower),
      query: { kind: 'unread', ...body },
      isRecursive,
    };
    if (isRecursive) visible.set(name, cte);
    cte.query = readQuery(reader, node.this, body, { ...inherited, ctes: visible });
    visible.set(name, cte);
    ctes.push(cte);
    from = body.to + 1;
  }
  return { ctes, from, context: { ...inherited, ctes: visible } };
}

function readsInLastBranch(node: Tree, name: string): boolean {
  if (isNode(node, 'subquery') && isQueryNode(node.subquery.this))
    return readsInLastBranch(node.subquery.this, name);
  let isRead = false;
  walk(asSetOperation(node)?.right, (value) => {
    isRead ||= isNode(value, 'table') && !value.table.schema && lower(value.table.name) === name;
  });
  return isRead;
}

function readValues(
  reader: Reader,
  node: NodeOf<'values'>,
  range: Range,
  context: Context,
): Values | undefined {
  const written = reader.splitAtCommas({ from: range.from + 1, to: range.to });
  const rows = written.map(({ from, to }, row) => {
    const cells = is(reader.tokens[from], '(') ? reader.splitAtCommas(reader.inside(from)) : [{ from, to }];
    return cells.map((cell, at) =>
      readExpression(reader, node.expressions[row]?.expressions[at], cell, context),
    );
  });
  const isAligned = node.expressions.every(
    ({ expressions }, row) => expressions.length === rows[row]?.length,
  );
  return isAligned && rows.length === node.expressions.length ? { kind: 'values', rows } : undefined;
}
