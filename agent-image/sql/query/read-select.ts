// Pairs one SELECT's tree with its tokens: its clauses and its select list.
import { is, toIdentifier, words } from '../tokens.js';
import type { Item, Range, Select, Star } from './model.js';
import { findImplicitName, readExpression, skip } from './read-expression.js';
import { readSources } from './read-sources.js';
import type { Context, Reader } from './reader.js';
import { hasOnly, isEmpty, isNode, lower, type NodeOf, type Tree } from './tree.js';

type Fields = NodeOf<'select'>;

/** The field that holds each clause. */
const CLAUSES: Record<string, keyof Fields> = {
  where: 'where_clause',
  group: 'group_by',
  having: 'having',
  qualify: 'qualify',
  window: 'windows',
  order: 'order_by',
  limit: 'limit',
  offset: 'offset',
  fetch: 'fetch',
  using: 'sample',
  distribute: 'distribute_by',
  cluster: 'cluster_by',
  sort: 'sort_by',
};
const FIELDS = new Set([
  ...Object.values(CLAUSES),
  ...words(
    'expressions from joins lateral_views distinct distinct_on top with qualify_after_window hint kind',
  ),
]);
const STAR_FIELDS = words('table except replace rename');

export function readSelect(
  reader: Reader,
  node: Fields,
  range: Range,
  inherited: Context,
): Select | undefined {
  const starts = reader.findAll(range, (at) => startsClause(reader, node, at));
  const written = starts.map((from, at) => ({
    keyword: reader.tokens[from]?.text.toLowerCase() ?? '',
    from,
    to: starts[at + 1] ?? range.to,
  }));
  const [list, from] = ['select', 'from'].map((name) => written.find(({ keyword }) => keyword === name));
  const modifiers = {
    from: (list?.from ?? range.from - 1) + 1,
    to: list ? findFirstItem(reader, list) : range.from,
  };
  const entries = list ? reader.splitAtCommas({ from: modifiers.to, to: list.to }) : [];
  const isAligned =
    starts[0] === range.from &&
    new Set(written.map(({ keyword }) => keyword)).size === written.length &&
    (!list || entries.length === node.expressions.length);
  if (!isAligned) return undefined;

  const select: Select = {
    kind: 'select',
    ...range,
    tokens: reader.tokens,
    columns: [],
    modifiers: { ...modifiers, isOpaque: false },
    items: [],
    sources: [],
    clauses: [],
    windows: new Map(),
    isOpaque: false,
    outer: inherited.outer,
  };
  reader.selects.push(select);
  const context = { ...inherited, outer: select };
  select.modifiers = readExpression(reader, [node.distinct_on, node.top], modifiers, context);
  select.items = node.expressions.map((item, at) =>
    readItem(reader, item, entries[at] ?? { from: range.from, to: range.from }, context),
  );
  if (from) select.sources = readSources(reader, node, { from: from.from + 1, to: from.to }, context);
  for (const clause of written) {
    const field = CLAUSES[clause.keyword];
    if (field)
      select.clauses.push({
        ...readExpression(reader, node[field], clause, context),
        keyword: clause.keyword,
      });
    if (field === 'windows') select.windows = findWindows(reader, clause);
  }

  const isLocated = ([keyword, field]: [string, keyof Fields]) =>
    isEmpty(node[field]) || field === 'sample' || written.some((clause) => clause.keyword === keyword);
  select.isOpaque =
    !hasOnly(node, FIELDS) ||
    node.kind === 'VALUE' ||
    !Object.entries(CLAUSES).every(isLocated) ||
    Boolean(node.from) !== Boolean(from);
  if (select.isOpaque) skip(reader, node, range);
  return select;
}

function startsClause(reader: Reader, node: Fields, at: number): boolean {
  const { tokens } = reader;
  const word = tokens[at]?.kind === 'word' ? tokens[at].text.toLowerCase() : '';
  if (!word || !reader.isKeyword(at, word)) return false;
  if (word === 'from') return !(is(tokens[at - 1], 'distinct') && is(tokens[at - 2], 'is', 'not'));
  if (word === 'using') return is(tokens[at + 1], 'sample');
  if (word === 'offset' && is(tokens[at - 1], 'with')) return false;
  if (['group', 'order', 'distribute', 'cluster', 'sort'].includes(word)) return is(tokens[at + 1], 'by');
  const field = Object.hasOwn(CLAUSES, word) ? CLAUSES[word] : undefined;
  return word === 'select' || (field !== undefined && !isEmpty(node[field]));
}

function findFirstItem(reader: Reader, list: Range): number {
  for (let at = list.from + 1; ;) {
    if (reader.isKeyword(at, 'distinct', 'all')) at++;
    else if (reader.isKeyword(at, 'on', 'top', 'as')) at = reader.next(at + 1);
    else return at;
  }
}

function findWindows(reader: Reader, clause: Range): Map<string, Range> {
  const definitions = reader.splitAtCommas({ from: clause.from + 1, to: clause.to });
  return new Map(
    definitions.map(({ from, to }) => [toIdentifier(reader.tokens[from]) ?? '', { from: from + 2, to }]),
  );
}

function readItem(reader: Reader, node: Tree, range: Range, context: Context): Item {
  if (isNode(node, 'star')) {
    const star = readStar(reader, node.star, range, context);
    return { ...range, names: [], value: { ...range, isOpaque: !star }, star: star ?? emptyStar() };
  }
  if (isNode(node, 'alias')) {
    const { alias, column_aliases: list } = node.alias;
    const value = readExpression(reader, node.alias.this, withoutAlias(reader, range), context);
    // The alias may be a template.
    const token = reader.tokens[range.to - 1];
    const name = token?.kind === 'jinja' && value.to < range.to ? token.text : lower(alias);
    return { ...range, value, names: list.length > 0 ? list.map(lower) : [name] };
  }
  const value = readExpression(reader, node, range, context);
  const name = findImplicitName(reader, node, range);
  // Such as `f(x).*`.
  if (is(reader.tokens[range.to - 1], '*'))
    return { ...range, names: [], value: { ...value, isOpaque: true }, star: emptyStar() };
  return { ...range, value, names: name === undefined ? [] : [name] };
}

function withoutAlias(reader: Reader, { from, to }: Range): Range {
  const { tokens } = reader;
  // DuckDB's `name: value`.
  if (reader.grammar === 'duckdb' && is(tokens[from + 1], ':')) return { from: from + 2, to };
  const alias = reader.findAll({ from, to }, () => true).at(-1) ?? to;
  return { from, to: is(tokens[alias - 1], 'as') ? alias - 1 : alias };
}

const emptyStar = (): Star => ({
  qualifier: [],
  excluded: [],
  replaced: new Map(),
  renamed: new Map(),
  listed: [],
});

function readStar(reader: Reader, node: NodeOf<'star'>, range: Range, context: Context): Star | undefined {
  const { tokens } = reader;
  const [asterisk = range.to] = reader.findAll(range, (at) => is(tokens[at], '*'));
  const modifiers = { from: asterisk + 1, to: range.to };
  const [verb] = reader.findAll(modifiers, (at) => reader.isKeyword(at, 'replace'));
  const list =
    verb === undefined
      ? undefined
      : is(tokens[verb + 1], '(')
        ? reader.inside(verb + 1)
        : { from: verb + 1, to: range.to };
  const entries = list ? reader.splitAtCommas(list) : [];
  const replaced = (node.replace ?? []).map((entry, at) => {
    const value = withoutAlias(reader, entries[at] ?? range);
    return [lower(entry.alias), readExpression(reader, entry.this, value, context)] as const;
  });
  // The tree does not keep the table of a listed name.
  const isQualified = tokens
    .slice(modifiers.from, modifiers.to)
    .some(
      (token, at) =>
        is(token, '.') && !(list && modifiers.from + at >= list.from && modifiers.from + at < list.to),
    );
  if (!hasOnly(node, STAR_FIELDS) || entries.length !== replaced.length || isQualified) return undefined;
  return {
    qualifier: tokens
      .slice(range.from, asterisk)
      .flatMap((token) => (is(token, '.') ? [] : (toIdentifier(token) ?? token.text))),
    excluded: node.except?.map(lower) ?? [],
    replaced: new Map(replaced),
    listed: reader.tokensAt([...(node.except ?? []), ...(node.rename ?? []).map(([old]) => old)]),
    renamed: new Map(node.rename?.map(([old, name]) => [lower(old), lower(name)])),
  };
}
