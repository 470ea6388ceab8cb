import { MASK } from '../../../sql/jinja-mask.js';
import { words } from '../../../sql/tokens.js';
import { type Cursor, RESERVED } from './cursor.js';
import type { Expr } from './tree.js';

const [OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN] = [1, 2, 3, 4, 5, 6, 7];
const MATCHES = words('in between like ilike rlike regexp glob similar');
const BINDING = new Map<string, number>([
  ['or', OR],
  ['and', AND],
  ...[...MATCHES, ...words('= <> != < <= > >= is ~ isnull notnull')].map((key) => [key, COMPARISON] as const),
  ...[...words('+ - || & | -> ->>')].map((key) => [key, SUM] as const),
  ...[...words('* / // % ^')].map((key) => [key, PRODUCT] as const),
]);
const KEYWORDS = words(`
  null true false current_date current_time current_timestamp localtime localtimestamp current_user`);
const TYPED_LITERALS = words('date time timestamp timestamptz timestamp_ntz timestamp_tz timestamp_ltz x');
const UNIT = /^(year|quarter|month|week|day|hour|minute|(milli|micro)?second)s?$/;
const TAKES_UNIT = /^(date_?(add|diff|part|trunc|sub)|time(stamp)?(add|diff)|extract)$/;

function node(c: Cursor, start: number, kind: Expr['kind'], name: string, args: Expr[] = []): Expr {
  return { kind, name, args, start, end: c.end };
}

/** Reads operators that bind more tightly than `above`. */
export function expression(c: Cursor, above = 0): Expr {
  return c.nested(() => {
    const start = c.start;
    let left = prefixed(c);
    for (;;) {
      const isNegated = c.sees('not') && MATCHES.has(c.key(1));
      const key = c.key(Number(isNegated));
      const binding = BINDING.get(key) ?? 0;
      if (binding <= above) return left;
      c.at += 1 + Number(isNegated);
      const [name, operands] = parseRightSide(c, key, binding);
      // A long chain stays flat, so that nothing recurses along it.
      if (left.kind === 'operator' && left.name === name && ['and', 'or', '||', '+'].includes(name)) {
        left.args.push(...operands);
        Object.assign(left, { start, end: c.end });
      } else left = node(c, start, 'operator', isNegated ? `not ${name}` : name, [left, ...operands]);
    }
  });
}

function parseRightSide(c: Cursor, key: string, binding: number): [string, Expr[]] {
  if (key === 'isnull' || key === 'notnull') return [key === 'isnull' ? 'is null' : 'is not null', []];
  if (key === 'is') {
    const name = c.take('not') ? 'is not' : 'is';
    if (c.take('distinct', 'from')) return [`${name} distinct from`, [expression(c, binding)]];
    return [`${name} ${c.takeAny('null', 'true', 'false', 'unknown') ?? c.fail('NULL')}`, []];
  }
  if (key === 'between') {
    const low = expression(c, binding);
    c.expect('and');
    return [key, [low, expression(c, binding)]];
  }
  if (key === 'similar') c.expect('to');
  if (['=', '*', '<', '>'].includes(key) && c.start === c.end) c.take(key);
  const quantifier = c.key(1) === '(' ? c.takeAny('any', 'all', 'some') : undefined;
  const operands = [expression(c, binding)];
  if (MATCHES.has(key) && c.take('escape')) operands.push(primary(c));
  return [[key === '!=' ? '<>' : key, quantifier].filter(Boolean).join(' '), operands];
}

function prefixed(c: Cursor): Expr {
  const start = c.start;
  if (c.take('not')) return node(c, start, 'operator', 'not', [expression(c, NOT)]);
  const sign =
    c.takeAny('-', '+', '~') ??
    (c.token(1)?.kind === 'word' && !RESERVED.has(c.key(1)) && c.takeAny('prior', 'connect_by_root'));
  if (sign) return node(c, start, 'operator', `unary ${sign}`, [expression(c, SIGN)]);
  for (let value = primary(c); ;) {
    const wrap = (name: string, detail?: string, ...more: Expr[]) => ({
      ...node(c, start, 'operator', name, [value, ...more]),
      detail,
    });
    if (c.take('::')) value = wrap('cast', typeName(c));
    else if (c.take('[')) value = wrap('index', undefined, ...listUntil(c, ']'));
    else if (c.take('at', 'time', 'zone')) value = wrap('at time zone', undefined, primary(c));
    else if (c.take('collate')) value = wrap('collate', primary(c).name);
    else if (c.take('(', '+', ')')) value = wrap('outer');
    else if (
      c.sees('.') ||
      (c.sees(':') && value.kind !== 'string' && /^(word|quoted)$/.test(c.token(1)?.kind ?? ''))
    ) {
      c.at++;
      const step = c.token()?.text;
      c.name();
      value = c.sees('(') && c.key(1) !== '+' ? wrap('method', step, primary(c)) : wrap('path', step);
    } else return value;
  }
}

function typeName(c: Cursor): string {
  const parts = [c.name()];
  if (c.takeAny('precision', 'varying')) parts.push(c.key(-1));
  if (c.sees('(')) parts.push(...c.skipBrackets());
  if (c.take('with', 'time', 'zone') || c.take('with', 'local', 'time', 'zone')) parts.push('tz');
  c.take('without', 'time', 'zone');
  while (c.take('[', ']')) parts.push('[]');
  return parts.join(' ');
}

/** The members of a list, an object or a slice. */
function listUntil(c: Cursor, close: string): Expr[] {
  const members: Expr[] = [];
  while (!c.take(close)) if (!c.takeAny(',', ':', 'for', 'if')) members.push(expression(c));
  return members;
}

function primary(c: Cursor): Expr {
  const start = c.start;
  const token = c.token() ?? c.fail('a value');
  const key = c.key();
  if (token.kind === 'string' || token.kind === 'number') {
    c.at++;
    return node(c, start, token.text.includes(MASK) ? 'macro' : token.kind, token.text);
  }
  if (c.opensQuery()) {
    const query = c.subquery();
    return { ...node(c, start, 'query', ''), query };
  }
  if (c.take('(')) {
    const members = c.sees(')') ? [] : openList(c);
    c.expect(')');
    const [only] = members;
    return only && members.length === 1
      ? { ...only, start, end: c.end }
      : node(c, start, 'operator', 'list', members);
  }
  if (c.takeAny('[', '{')) return node(c, start, 'operator', key, listUntil(c, key === '[' ? ']' : '}'));
  if (c.take('*')) return star(c, start);
  if (c.take('case')) return parseCase(c, start);
  if (c.take('?')) return node(c, start, 'macro', key);
  if (['$', ':', '.'].includes(key) && c.token(1)?.start === start + 1 && c.token(1)?.kind !== 'symbol') {
    c.at += 2;
    return node(c, start, key === '.' ? 'number' : 'macro', key + c.token(-1)?.text);
  }
  const next = c.token(1)?.kind;
  if (key === 'interval' && (next === 'string' || next === 'number' || c.key(1) === '(' || c.seesMacro(1))) {
    c.at++;
    const amount = primary(c);
    const detail = UNIT.test(c.key()) ? c.name() : undefined;
    return { ...node(c, start, 'operator', 'interval', [amount]), detail };
  }
  if (TYPED_LITERALS.has(key) && next === 'string' && c.take(key))
    return { ...node(c, start, 'operator', 'cast', [primary(c)]), detail: key };
  if (KEYWORDS.has(key) && c.key(1) !== '(' && c.take(key)) return node(c, start, 'keyword', key);
  const isFunction = c.key(1) === '(' && ['like', 'ilike', 'rlike'].includes(key);
  if ((RESERVED.has(key) && !isFunction) || token.kind === 'symbol') c.fail('a value');
  return named(c, start);
}

/** An expression that a macro may continue, as in `a = 1 {{ more_filters() }} and b = 2`. */
export function open(c: Cursor): Expr {
  const start = c.start;
  const parts = [expression(c)];
  while (c.skipMacros()) if (c.takeAny('and', 'or')) parts.push(expression(c));
  return parts[0] && parts.length === 1 ? parts[0] : node(c, start, 'operator', 'templated', parts);
}

export const openList = (c: Cursor): Expr[] => c.list(() => open(c));

function named(c: Cursor, start: number): Expr {
  const parts = [c.name()];
  while (c.sees('.') && c.token(1)?.kind !== 'number') {
    c.at++;
    if (c.take('*')) return { ...star(c, start), qualifier: parts.at(-1) };
    if (c.take('$') && c.token()) parts.push(`$${c.tokens[c.at++]?.text}`);
    else if (!c.sees('.')) parts.push(c.name());
  }
  const name = parts.join('.');
  if (c.sees('(') && !c.sees('(', '+', ')')) return call(c, start, name);
  if (name.includes(MASK)) return node(c, start, 'macro', '');
  return { ...node(c, start, 'column', parts.at(-1) ?? ''), qualifier: parts.at(-2), detail: parts.at(-3) };
}

function star(c: Cursor, start: number): Expr {
  const args: Expr[] = [];
  let detail: string | undefined;
  while (
    c.takeAny('exclude', 'rename', 'replace', 'ilike') ||
    (!c.opensQuery(1) && c.key(1) === '(' && c.take('except'))
  ) {
    detail = 'changed';
    if (c.sees('(')) args.push(...parseArguments(c, '').args);
    else args.push(primary(c));
    if (c.take('as')) c.name();
  }
  return { ...node(c, start, 'star', '*', args), detail };
}

function parseCase(c: Cursor, start: number): Expr {
  const args = c.sees('when') ? [] : [open(c)];
  while (c.take('when')) {
    args.push(open(c));
    c.expect('then');
    args.push(open(c));
  }
  if (c.take('else')) args.push(open(c));
  c.expect('end');
  return node(c, start, 'operator', 'case', args);
}

export function sortKeys(c: Cursor): Expr[] {
  return c.list(() => {
    const key = open(c);
    c.takeAny('asc', 'desc');
    if (c.take('nulls')) c.name();
    return key;
  });
}

function parseArguments(c: Cursor, name: string): Pick<Expr, 'args' | 'isDistinct' | 'detail'> {
  if (c.opensQuery()) return { args: [primary(c)] };
  c.expect('(');
  const isDistinct = c.takeAny('distinct', 'all') === 'distinct' || undefined;
  if (name === 'trim') c.takeAny('both', 'leading', 'trailing');
  const args: Expr[] = [];
  let detail: string | undefined;
  while (!c.take(')')) {
    if (['=>', ':='].includes(c.key(1))) c.at += 2;
    if (c.sees('select') || c.sees('with')) {
      const query = c.readQuery(c);
      args.push({ ...node(c, query.start, 'query', ''), query });
    } else args.push(open(c));
    if (c.take('as')) detail = typeName(c);
    if (c.takeAny('ignore', 'respect')) c.expect('nulls');
    if (c.take('order', 'by')) {
      args.push(...sortKeys(c));
      detail = 'ordered';
    }
    if (!c.sees(')') && !c.takeAny(',', 'from', 'for')) c.fail('`)`');
  }
  if (TAKES_UNIT.test(name) && args[0]?.kind === 'column') args[0].kind = 'keyword';
  return { args, isDistinct, detail };
}

function call(c: Cursor, start: number, name: string): Expr {
  const { args, isDistinct, detail } = parseArguments(c, name);
  const kind = name === 'cast' ? 'operator' : 'call';
  const expr: Expr = { ...node(c, start, kind, name, args), isDistinct, detail };
  for (;;) {
    if (c.take('within', 'group')) {
      args.push(...parseWindow(c).order);
      expr.detail = 'ordered';
    } else if (c.take('filter', '(')) {
      c.take('where');
      args.push(open(c));
      c.expect(')');
    } else if (c.take('over')) {
      expr.over = parseWindow(c);
      args.push(...expr.over.partition, ...expr.over.order);
    } else if (!c.take('ignore', 'nulls') && !c.take('respect', 'nulls')) return { ...expr, end: c.end };
  }
}

export function parseWindow(c: Cursor): NonNullable<Expr['over']> {
  // A named window's keys are elsewhere, so they count as unknown.
  const borrowed = () => [node(c, c.start, 'macro', c.name())];
  if (!c.take('(')) return { partition: borrowed(), order: [] };
  const isOwn = ['partition', 'order', 'rows', 'range', 'groups', ')'].includes(c.key());
  const partition = isOwn ? [] : borrowed();
  if (c.take('partition', 'by')) partition.push(...openList(c));
  const order = c.take('order', 'by') ? sortKeys(c) : [];
  if (c.takeAny('rows', 'range', 'groups'))
    while (c.token() && !c.sees(')'))
      if (c.sees('(')) c.skipBrackets();
      else c.at++;
  c.expect(')');
  return { partition, order };
}
