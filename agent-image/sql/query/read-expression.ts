// Marks the columns, lambda parameters and subqueries of an expression.
import { is, toIdentifier } from '../tokens.js';
import type { Expression, Range, Unread } from './model.js';
import { contains, type Context, type Reader } from './reader.js';
import { findAnchor, isName, isNode, isQueryNode, lower, type Name, type Tree, walk } from './tree.js';

/** Text that the parser kept unread, columns by position or by pattern, and tables as arguments. */
const OPAQUE_NODES = new Set(['raw', 'command', 'parameter', 'placeholder', 'columns', 'table', 'pivot']);
const OPAQUE_FUNCTIONS = new Set(['columns', 'identifier']);

export function readExpression(reader: Reader, node: unknown, range: Range, context: Context): Expression {
  const { tokens, marks } = reader;
  let isOpaque = false;
  let hasText = false;

  function locate(name: Name): number {
    const at = reader.indexAt(name.span?.start);
    if (!contains(range, at)) isOpaque = true;
    return at;
  }

  function readLambda(declared: Name[], body: unknown, parameters: string[]): void {
    const isUsed = (name: string) => findColumns(body).some(([first]) => first === name);
    for (const name of declared) {
      const at = locate(name);
      // The parser reads `f(doc -> 'key')` as a lambda too.
      const hasKey = ['string', 'number'].includes(tokens[at + 2]?.kind ?? '');
      const mayBeColumn = is(tokens[at + 1], '->') && (hasKey || !isUsed(lower(name)));
      marks.set(at, { kind: 'parameter', mayBeColumn });
      if (mayBeColumn) context.outer?.columns.push(at);
    }
    read(body, [...parameters, ...declared.map(lower)]);
  }

  function readSubquery(query: Tree): void {
    const anchor = findAnchor(query);
    // With no name in it, it is a constant.
    if (anchor === undefined) return;
    const openers = reader.findOpeners(reader.indexAt(anchor), range);
    const open = openers.findLast((at) => opensQuery(reader, at));
    if (open === undefined || marks.has(open)) {
      isOpaque = true;
      skip(reader, query, range);
    } else
      marks.set(open, { kind: 'subquery', query: reader.readQuery(query, reader.inside(open), context) });
  }

  function read(root: unknown, parameters: string[]): void {
    walk(root, (value) => {
      if (isNode(value, 'column')) {
        const first = value.column.table ?? value.column.name;
        const at = locate(first);
        if (parameters.includes(lower(first))) marks.set(at, { kind: 'parameter', mayBeColumn: false });
        // The tree holds the names of a PIVOT's new columns as if they were read.
        else if (!reader.isKeyword(at - 1, 'as')) {
          marks.set(at, { kind: 'column' });
          context.outer?.columns.push(at);
        }
      } else if (isNode(value, 'lambda')) readLambda(value.lambda.parameters, value.lambda.body, parameters);
      else if (isNode(value, 'comprehension')) {
        const { expression, position, iterator, ...body } = value.comprehension;
        const declared = [expression, position].flatMap((each) =>
          isNode(each, 'column') ? each.column.name : [],
        );
        read(iterator, parameters);
        readLambda(declared, body, parameters);
      } else if (isQueryNode(value)) readSubquery(value);
      else {
        if (isNode(value, 'aggregate_function')) reader.aggregates.add(lower(value.aggregate_function));
        if (isNode(value, 'function') && OPAQUE_FUNCTIONS.has(lower(value.function))) isOpaque = true;
        const [kind = '', other] = Object.keys(value);
        if (other === undefined && OPAQUE_NODES.has(kind)) isOpaque = true;
        hasText ||= isNode(value, 'raw') || isNode(value, 'connect_by_root');
        return !isName(value);
      }
      return false;
    });
  }

  read(node, []);
  if (hasText) context.outer?.columns.push(...findUnreadNames(reader, range));
  return { from: range.from, to: range.to, isOpaque };
}

/** The words that may be columns, in text that the parser kept as it was. */
function findUnreadNames({ tokens, names }: Reader, { from, to }: Range): number[] {
  return Array.from({ length: to - from }, (_, at) => from + at).filter(
    (at) =>
      toIdentifier(tokens[at]) !== undefined &&
      !names.has(at) &&
      !is(tokens[at - 1], '.', ':', '::', 'as') &&
      !is(tokens[at + 1], '('),
  );
}

/** Whether a bracket holds a query and nothing else. */
function opensQuery(reader: Reader, open: number): boolean {
  if (reader.isKeyword(open + 1, 'select', 'with', 'from')) return true;
  if (!is(reader.tokens[open + 1], '(') || !opensQuery(reader, open + 1)) return false;
  return reader.isKeyword(reader.next(open + 1), 'union', 'intersect', 'except', 'minus', 'order', 'limit');
}

function findColumns(node: unknown): string[][] {
  const found: string[][] = [];
  walk(node, (value) => {
    if (isNode(value, 'column')) found.push(partsOf([value.column.table, value.column.name]));
  });
  return found;
}

function partsOf(names: (Name | null)[]): string[] {
  return names.flatMap((name) => (name ? lower(name) : []));
}

/** Leaves a node unread. Any name in it may be a table that the query reads. */
export function skip(reader: Reader, node: unknown, { from, to }: Range): Unread {
  reader.tables.push(...findColumns(node));
  walk(node, (value) => {
    if (isNode(value, 'table')) reader.tables.push(tableParts(reader, value.table));
  });
  return { kind: 'unread', from, to };
}

/** BigQuery quotes a whole name at once. */
export function tableParts(
  { grammar }: Reader,
  table: { catalog: Name | null; schema: Name | null; name: Name },
): string[] {
  const parts = partsOf([table.catalog, table.schema, table.name]);
  return grammar === 'bigquery' ? parts.flatMap((part) => part.split('.')) : parts;
}

/** The name that a warehouse gives an expression with no alias, where that is simple to tell. */
export function findImplicitName(reader: Reader, node: Tree, range: Range): string | undefined {
  const isPostgres = reader.grammar === 'postgresql';
  if (isNode(node, 'column'))
    return toIdentifier(reader.tokens[reader.indexAt(node.column.name.span?.start)]);
  if (isNode(node, 'dot')) return lower(node.dot.field);
  if (isNode(node, 'paren')) return findImplicitName(reader, node.paren.this, reader.inside(range.from));
  if (!isPostgres) return undefined;
  if (isNode(node, 'cast')) return findImplicitName(reader, node.cast.this, range);
  const isCall = is(reader.tokens[range.from + 1], '(') && reader.next(range.from + 1) === range.to;
  return isCall ? toIdentifier(reader.tokens[range.from]) : undefined;
}
