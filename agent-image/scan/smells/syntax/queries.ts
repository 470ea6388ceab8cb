import { MASK } from '../../../sql/jinja-mask.js';
import { toIdentifier, type Token } from '../../../sql/tokens.js';
import { Cursor, RESERVED } from './cursor.js';
import { expression, open, openList, parseWindow, sortKeys } from './expressions.js';
import { fromClause } from './tables.js';
import type { Body, Compound, Cte, Expr, QueryNode, Select, SelectItem } from './tree.js';

export function cursorOver(tokens: Token[]): Cursor {
  return new Cursor(tokens, (c) => c.nested(() => parseQuery(c)));
}

function parseQuery(c: Cursor): QueryNode {
  const start = c.start;
  const scope = new Map<string, QueryNode | undefined>();
  c.ctes.push(scope);
  while (c.seesMacro() && (c.seesMacro(1) || c.seesQuery(1))) c.skipMacros();
  // A macro may have written WITH and the first CTEs.
  const hasCtes = c.take('with') || (c.seesMacro() && (c.key(1) === ',' || c.key(2) === 'as'));
  const ctes = hasCtes ? parseCtes(c, scope) : [];
  const query: QueryNode = { kind: 'query', ctes, body: parseBody(c), isLimited: false, start, end: 0 };
  const orderStart = c.start;
  if (c.take('order', 'by')) query.order = { keys: sortKeys(c), start: orderStart, end: c.end };
  while (c.takeAny('limit', 'offset', 'fetch')) {
    query.isLimited = true;
    c.takeAny('first', 'next');
    expression(c);
    c.takeAny('rows', 'row');
    c.take('only');
  }
  c.skipMacros();
  c.ctes.pop();
  query.end = c.end;
  return query;
}

function parseCtes(c: Cursor, scope: Map<string, QueryNode | undefined>): Cte[] {
  const isRecursive = c.take('recursive');
  const ctes: Cte[] = [];
  do {
    if (c.key(1) !== 'as') c.skipMacros();
    if (c.sees('select') || c.sees(',') || !c.token()) continue;
    const start = c.start;
    const name = c.name();
    const isRenamed = c.sees('(') && c.skipBrackets().length > 0;
    c.expect('as');
    if (!c.take('materialized')) c.take('not', 'materialized');
    if (isRecursive) scope.set(name, undefined);
    const query = c.subquery();
    // A column list renames the query's columns.
    scope.set(name, isRenamed ? undefined : query);
    ctes.push({ name, query, start, end: c.end });
    if (c.key(1) === 'select' || c.key(1) === ',') c.skipMacros();
  } while (c.take(','));
  return ctes;
}

function parseBody(c: Cursor): Body {
  const first = parseBranch(c);
  const branches = [first];
  const operators: Compound['operators'] = [];
  for (;;) {
    const start = c.start;
    const verb = c.takeAny('union', 'except', 'minus', 'intersect');
    if (!verb) break;
    const name = c.takeAny('all', 'distinct') === 'all' ? `${verb} all` : verb;
    const end = c.end;
    operators.push({ name: c.take('by', 'name') ? `${name} by name` : name, start, end });
    branches.push(parseBranch(c));
  }
  if (operators.length === 0) return first;
  return { kind: 'compound', branches, operators, start: first.start, end: c.end };
}

function parseBranch(c: Cursor): Body {
  const start = c.start;
  if (c.sees('(')) return { ...c.subquery(), start, end: c.end };
  if (c.sees('with')) return c.readQuery(c);
  if (c.take('values')) return { kind: 'opaque', exprs: openList(c), start, end: c.end };
  if (c.skipMacros() && !c.sees('select')) return { kind: 'opaque', exprs: [], start, end: c.end };
  const select: Select = { kind: 'select', items: [], tables: [], others: [], start, end: 0 };
  // Some dialects let FROM come first, and SELECT be left out.
  const isFromFirst = c.take('from');
  if (isFromFirst) select.tables = fromClause(c);
  if (c.take('select')) readItems(c, select);
  else if (!isFromFirst) c.fail('SELECT');
  else select.items = [impliedStar(start)];
  if (!isFromFirst && c.take('from')) select.tables = fromClause(c);
  readClauses(c, select);
  select.end = c.end;
  return select;
}

export function impliedStar(start: number): SelectItem {
  return { expr: { kind: 'star', name: '*', args: [], start, end: start }, start, end: start };
}

function readItems(c: Cursor, select: Select): void {
  const start = c.start;
  if (c.take('distinct', 'on')) select.others.push(...distinctOn(c));
  else if (c.takeAny('distinct', 'all') === 'distinct') select.distinct = { start, end: c.end };
  if (c.sees('top') && c.token(1)?.kind === 'number' && c.take('top')) {
    select.others.push({ kind: 'number', name: 'top', args: [], start: c.start, end: c.start });
    c.at++;
  }
  do {
    if (select.items.length > 0 && (!c.token() || c.sees('from') || c.sees(')'))) break;
    select.items.push(parseItem(c));
    // A macro may write its own commas.
  } while (
    c.take(',') ||
    (c.skipMacros() && (c.take(',') || seesName(c))) ||
    (c.seesMacro(-1) && seesName(c))
  );
}

function distinctOn(c: Cursor): Expr[] {
  c.expect('(');
  const keys = openList(c);
  c.expect(')');
  return keys;
}

function seesName(c: Cursor): boolean {
  const isWord = c.token()?.kind === 'word' && !RESERVED.has(c.key()) && !c.sees('limit');
  return isWord || c.token()?.kind === 'quoted';
}

function parseItem(c: Cursor): SelectItem {
  const start = c.start;
  const expr = expression(c);
  const startsItem = expr.kind === 'macro' && ['.', '(', 'as', '::'].includes(c.key(1));
  let name = expr.kind === 'column' ? expr.name : undefined;
  if (c.take('as') || (seesName(c) && !c.seesMacro() && !startsItem)) {
    name = toIdentifier(c.token()) ?? (c.token()?.kind === 'string' ? undefined : c.fail('a name'));
    c.at++;
  }
  return { expr, name: name?.includes(MASK) ? undefined : name, start, end: c.end };
}

function readClauses(c: Cursor, select: Select): void {
  for (;;) {
    const start = c.start;
    if (!select.where && c.take('where')) select.where = open(c);
    else if (!select.group && c.take('group', 'by')) select.group = { ...parseGroupBy(c), start, end: c.end };
    else if (!select.having && c.take('having')) select.having = open(c);
    else if (!select.qualify && c.take('qualify')) select.qualify = open(c);
    else if (c.take('start', 'with') || c.take('connect', 'by')) select.others.push(...openList(c));
    else if (c.take('window')) select.others.push(...c.list(() => namedWindow(c)).flat());
    else if (c.seesMacro(-1) && c.takeAny('and', 'or', ',')) select.others.push(open(c));
    else if (!c.skipMacros()) return;
  }
}

function parseGroupBy(c: Cursor): Pick<NonNullable<Select['group']>, 'keys' | 'style'> {
  if (c.take('all')) return { keys: [], style: 'all' };
  let hasSets = false;
  const keys = c.list(() => {
    if (c.take('grouping', 'sets') || c.sees('rollup', '(') || c.sees('cube', '(')) hasSets = true;
    return open(c);
  });
  return { keys, style: hasSets ? 'sets' : 'keys' };
}

function namedWindow(c: Cursor): Expr[] {
  c.name();
  c.expect('as');
  const { partition, order } = parseWindow(c);
  return [...partition, ...order];
}
