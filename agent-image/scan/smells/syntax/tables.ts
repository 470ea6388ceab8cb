import { MASK } from '../../../sql/jinja-mask.js';
import { words } from '../../../sql/tokens.js';
import { type Cursor, RESERVED } from './cursor.js';
import { expression, open, openList } from './expressions.js';
import type { FromTable } from './tree.js';

const JOIN_WORDS = words('inner left right full outer cross natural asof semi anti positional');
const RESHAPERS = words('pivot unpivot sample tablesample at before changes match_recognize');
const ENDS_TABLE = words('limit offset fetch window start connect match_condition set returning');

export function fromClause(c: Cursor): FromTable[] {
  const tables = [parseTable(c)];
  for (;;) {
    c.skipMacros();
    const start = c.start;
    const type = joinType(c);
    if (!type) return tables;
    const table = parseTable(c);
    if (c.take('match_condition')) table.args.push(expression(c));
    const on = c.take('on') ? open(c) : undefined;
    const using = c.sees('using', '(') && c.take('using') ? c.skipBrackets() : undefined;
    table.join = { type, on, using: using?.filter((name) => name !== ','), start, end: c.end };
    tables.push(table);
  }
}

function joinType(c: Cursor): string | undefined {
  if (c.take(',')) return ',';
  const said: string[] = [];
  while (JOIN_WORDS.has(c.key(said.length))) said.push(c.key(said.length));
  if (!c.take(...said, 'join')) return undefined;
  return said.filter((word) => word !== 'outer').join(' ') || 'inner';
}

export function parseTable(c: Cursor): FromTable {
  const start = c.start;
  const isLateral = c.take('lateral');
  const read = c.nested(() => parseRelation(c));
  const at = { start, end: c.end };
  const table: FromTable = { parts: [], args: [], inner: [], isReshaped: isLateral, ...read, ...at, at };
  for (let hasAlias = false; ;) {
    if (seesReshaper(c)) {
      while (c.token() && !c.sees('(')) c.at++;
      c.skipBrackets();
      table.isReshaped = true;
      hasAlias = false;
    } else if (!hasAlias && (c.take('as') || seesAlias(c))) {
      table.alias = c.name();
      hasAlias = true;
      if (c.sees('(')) table.isReshaped = c.skipBrackets().length > 0;
    } else return { ...table, alias: table.alias ?? table.parts.at(-1), end: c.end };
  }
}

function seesReshaper(c: Cursor): boolean {
  const hasOptions = ['include', 'exclude', 'bernoulli', 'system', 'row', 'block'].includes(c.key(1));
  return RESHAPERS.has(c.key()) && (c.key(1) === '(' || hasOptions);
}

function seesAlias(c: Cursor): boolean {
  const [kind, key] = [c.token()?.kind, c.key()];
  // A macro after a table is more often a clause than a name.
  if (c.seesMacro()) return ['on', 'using'].includes(c.key(1));
  return (
    kind === 'quoted' || (kind === 'word' && ![RESERVED, JOIN_WORDS, ENDS_TABLE].some((set) => set.has(key)))
  );
}

function parseRelation(c: Cursor): Partial<FromTable> & Pick<FromTable, 'kind'> {
  if (c.opensQuery()) return { kind: 'query', query: c.subquery() };
  if (c.take('(')) {
    const inner = fromClause(c);
    c.expect(')');
    return { kind: 'nested', inner };
  }
  if (c.take('values')) return { kind: 'call', args: openList(c) };
  if (c.token()?.kind === 'string') return { kind: 'call', args: [expression(c)] };
  if (c.take('@')) {
    while (c.token()?.start === c.end && !c.sees(')')) c.at++;
    if (c.sees('(')) c.skipBrackets();
    return { kind: 'call' };
  }
  if (RESERVED.has(c.key())) c.fail('a table');
  const from = c.at;
  const parts = [c.name()];
  while (c.take('.')) parts.push(c.sees('.') ? '' : c.name());
  if (c.sees('(')) {
    c.at = from;
    return { kind: 'call', args: [expression(c)] };
  }
  if (parts.some((part) => part.includes(MASK))) return { kind: 'macro' };
  const [name = ''] = parts;
  const scope = parts.length === 1 ? c.ctes.findLast((ctes) => ctes.has(name)) : undefined;
  return scope ? { kind: 'cte', parts, query: scope.get(name) } : { kind: 'name', parts };
}
