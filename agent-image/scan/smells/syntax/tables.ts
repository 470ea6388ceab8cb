import type { ast } from '@polyglot-sql/sdk';
import { MASK } from '../../../sql/jinja-mask.js';
import { toIdentifier, tokenEnd, words } from '../../../sql/tokens.js';
import { readExpr } from './expressions.js';
import type { Layout, Range } from './layout.js';
import { bare, childrenOf, isQuery, kindOf, type Node, type Reader } from './nodes.js';
import { dottedName, readParts } from './operands.js';
import type { FromTable } from './tree.js';

const JOIN_WORDS = words('inner left right full outer cross natural asof semi anti positional');
/** The parser's nodes that wrap a table, with the table as their first child. */
const WRAPPERS = words(
  'alias lateral pivot unpivot pivot_alias table_sample match_recognize historical_data',
);

/** A table, and its join unless it follows FROM or a comma. */
interface Joined extends Partial<Omit<ast.Join, 'this'>> {
  this: Node;
}

/** `range` is what follows FROM. */
export function readFrom(reader: Reader, tables: Node[], joins: ast.Join[], range: Range): FromTable[] {
  const { layout } = reader;
  // Snowflake allows VALUES without brackets, so a comma may be between its rows.
  const hasRows = layout.key(range[0]) === 'values';
  const separates = (key: string, at: number) =>
    key === 'join' || (key === ',' && !(hasRows && layout.key(at + 1) === '('));
  const starts = layout.find(range, separates).map((at) => {
    let start = at;
    if (layout.key(at) === 'join') while (JOIN_WORDS.has(layout.key(start - 1))) start--;
    return start;
  });
  const places = [range[0], ...starts].map((start, at): Range => [start, starts[at] ?? range[1]]);
  const all: Joined[] = tables.map((table): Joined => ({ this: table })).concat(joins);
  return layout.pair(all, places, (joined, place) =>
    place[0] === range[0] ? readTable(reader, joined.this, place) : readJoined(reader, joined, place),
  );
}

function readJoined(reader: Reader, joined: Joined, range: Range): FromTable {
  const { layout } = reader;
  const [from, to] = range;
  const [word = from] = layout.find(range, [',', 'join']);
  const [condition = to] = layout.find([word + 1, to], ['match_condition', 'on', 'using']);
  const [on] = layout.find([condition, to], ['on']);
  const table = readTable(reader, joined.this, [word + 1, condition]);
  if (joined.match_condition)
    table.args.push(...readParts(reader, [joined.match_condition], [condition + 1, on ?? to]));
  // In `a join b join c on x on y` a condition is not next to its table.
  if ((on === undefined) !== !joined.on || joined.deferred_condition) layout.fail(from);
  const type = layout.text([from, word]).replace(/ ?outer/, '') || 'inner';
  table.join = {
    type: layout.key(word) === ',' ? ',' : type,
    on: joined.on && on !== undefined ? readExpr(reader, joined.on, [on + 1, to]) : undefined,
    using: joined.using?.length ? joined.using.map((name) => layout.name(name)) : undefined,
    ...layout.openSpan(range),
  };
  return table;
}

export function readTable(reader: Reader, wrapped: Node, range: Range): FromTable {
  const { layout } = reader;
  const [from, to] = range;
  const first = from + Number(layout.key(from) === 'lateral');
  const end = Math.min(endOfRelation(layout, first), to);
  const relation = readRelation(reader, unwrap(wrapped), [first, end]);
  const named = end + Number(layout.key(end) === 'as');
  // More than an alias is a pivot, a sample, time travel or new column names.
  const isReshaped = first > from || to > named + 1;
  const alias =
    findAlias(layout, bare(wrapped)) ?? (to === named + 1 ? toIdentifier(layout.tokens[named]) : undefined);
  const table = { parts: [], args: [], inner: [], ...relation, ...layout.span(range) };
  return { ...table, at: layout.span([from, end]), isReshaped, alias: alias ?? table.parts.at(-1) };
}

function unwrap(node: Node): Node {
  const [inner] = WRAPPERS.has(kindOf(bare(node))) ? childrenOf(bare(node)) : [];
  return inner ? unwrap(inner) : bare(node);
}

/** The outermost alias, which is the one that the query sees. */
function findAlias(layout: Layout, node: Node): string | undefined {
  const [body] = Object.values(node) as ({ alias?: ast.Identifier | string | null } | null)[];
  const alias = body?.alias;
  if (alias) return typeof alias === 'string' ? alias.toLowerCase() : layout.name(alias);
  const [inner] = WRAPPERS.has(kindOf(node)) ? childrenOf(node) : [];
  return inner && findAlias(layout, inner);
}

/** The end of the name, the call or the brackets that start there. */
function endOfRelation(layout: Layout, from: number): number {
  if (layout.key(from) === '(') return layout.after(from);
  let { to } = dottedName(layout, from);
  // A stage's path, or a BigQuery project with a dash in its name.
  const touches = (at: number) => layout.tokens[at]?.start === tokenEnd(layout.tokens[at - 1]);
  if (layout.key(from) === '@' || layout.key(from) === '$' || layout.key(to) === '-')
    while (touches(to) && !['(', ')', ','].includes(layout.key(to))) to++;
  return layout.key(to) === '(' ? layout.after(to) : to;
}

function readRelation(
  reader: Reader,
  node: Node,
  range: Range,
): Partial<FromTable> & Pick<FromTable, 'kind'> {
  const { layout } = reader;
  const [from, to] = range;
  if (layout.key(from) === '(') {
    const inner = 'subquery' in node ? bare(node.subquery.this) : 'paren' in node ? node.paren.this : node;
    const inside = layout.inside(from);
    if ('joined_table' in inner)
      return {
        kind: 'nested',
        inner: readFrom(reader, [inner.joined_table.left], inner.joined_table.joins, inside),
      };
    return isQuery(inner) || 'values' in inner
      ? { kind: 'query', query: reader.readQuery(inner, inside) }
      : { kind: 'nested', inner: [readTable(reader, inner, inside)] };
  }
  if (layout.key(from) === 'values') return { kind: 'call' };
  if (!('table' in node)) return { kind: 'call', args: [readExpr(reader, node, range)] };
  if (toIdentifier(layout.tokens[from]) === undefined || layout.key(to - 1) === ')') return { kind: 'call' };
  const dotted = dottedName(layout, from);
  const written = dotted.to === to ? dotted.parts : layout.text(range).replaceAll(/[ `]/g, '').split('.');
  // BigQuery allows a whole path in one pair of backticks.
  const parts = layout.tokens[from]?.text.startsWith('`')
    ? written.flatMap((part) => part.split('.'))
    : written;
  if (parts.some((part) => part.includes(MASK))) return { kind: 'macro' };
  const [name = ''] = parts;
  const scope = parts.length === 1 ? reader.ctes.findLast((ctes) => ctes.has(name)) : undefined;
  return scope ? { kind: 'cte', parts, query: scope.get(name) } : { kind: 'name', parts };
}
