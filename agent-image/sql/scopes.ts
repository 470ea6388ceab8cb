import { aliasAt, dottedNameAt, findClosingBracket } from './names.js';
import { codeTokens, is, toIdentifier, type Token } from './tokens.js';

/** One SELECT. This is an outline, not a syntax tree: it accepts any text, Jinja included. */
export interface Scope {
  /** Its own tokens, without those of its subqueries. */
  words: Word[];
  items: Item[];
  sources: FromItem[];
  /** What joins it to the SELECT before it, such as `union all`. */
  joiner: string;
  /** The query around a subquery. */
  outer?: Scope;
}

export interface Word {
  token: Token;
  before?: Token;
  after?: Token;
  /** `o` in `o.total`. */
  qualifier?: string;
  /** `select`, `from`, `where` and so on. A join's condition is `on` or `using`. */
  clause: string;
  /** It is inside brackets. */
  isNested: boolean;
  /** For the bracket that opens a subquery in an expression: its SELECTs. */
  subquery?: Scope[];
}

export interface Item {
  words: Word[];
  tokens: Token[];
  /** The name of its output column, when that is known. */
  name?: string;
  isStar: boolean;
}

export interface FromItem {
  /** The last part of the table's name, or the last quoted name in a `ref` or `source` call. */
  name: string;
  /** The whole name, part by part. */
  parts: string[];
  alias: string;
  token: Token;
  /** For a CTE or a subquery: its SELECTs, of which a union has several. */
  branches?: Scope[];
}

const CLAUSES = 'select from where group having qualify window order limit on using set'.split(' ');
const MAX_DEPTH = 100;
type Ctes = ReadonlyMap<string, Scope[]>;

/** Every SELECT, and in `result` those that make the result. */
export function outline(sql: string): { scopes: Scope[]; result: Scope[] } {
  const tokens = codeTokens(sql).filter(({ text }) => !/^\{%|^\{\{-?\s*config\b/.test(text));
  const scopes: Scope[] = [];

  function query(from: number, to: number, inherited: Ctes, depth: number, outer?: Scope): Scope[] {
    if (depth > MAX_DEPTH) return [];
    const ctes = new Map(inherited);
    let branches: Scope[] = [];
    let scope: Scope | undefined;
    let clause = '';
    /** The clause that each open bracket interrupted. */
    const brackets: string[] = [];
    let cte: string | undefined;
    let joiner = '';

    for (let at = from; at < to; at++) {
      const [before, token, after] = [tokens[at - 1], tokens[at], tokens[at + 1]];
      if (!token) break;
      const isTop = brackets.length === 0;
      const startsSource = isTop && clause === 'from' && is(before, 'from', 'join', ',', 'lateral');
      if (is(token, '(') && opensQuery(tokens, at, !scope || startsSource)) {
        const close = Math.min(findClosingBracket(tokens, at), to);
        const inner = query(at + 1, close, ctes, depth + 1, startsSource ? outer : (scope ?? outer));
        if (!scope && cte) ctes.set(cte, inner);
        else if (!scope) branches.push(...inner);
        else if (startsSource) {
          const alias = aliasAt(tokens, close + 1) ?? '';
          scope.sources.push({ name: '', parts: [], alias, token, branches: inner });
        } else add(scope, { token, clause, isNested: true, subquery: inner }, tokens[close] ?? token);
        cte = undefined;
        at = close;
        continue;
      }
      if (isTop && !is(before, '.')) {
        if (is(token, ';') && at < to - 1) branches = [];
        if (is(token, ';', 'union', 'intersect') || (is(token, 'except') && !is(before, '*')))
          scope = undefined;
        if (is(token, 'select') && scope?.items.length) scope = undefined;
        if (!scope && is(before, 'with', 'recursive', ',') && !is(token, 'recursive'))
          cte = toIdentifier(token);
        if (!scope && is(token, 'select', 'from')) {
          scope = { words: [], items: [], sources: [], joiner: joiner.trim(), outer };
          joiner = '';
          scopes.push(scope);
          branches.push(scope);
        }
        const isComparison = is(before, 'distinct') && is(token, 'from', 'on');
        if (is(token, ...CLAUSES) && !isComparison && !is(before, 'within'))
          clause = token.text.toLowerCase();
        if (is(token, 'join') || (is(token, ',') && ['on', 'using'].includes(clause))) clause = 'from';
      }
      if (is(token, '(', '[', '{')) brackets.push(clause);
      if (is(token, ')', ']', '}')) brackets.pop();
      if (!scope && is(token, 'union', 'intersect', 'except', 'all', 'name'))
        joiner += ` ${token.text.toLowerCase()}`;
      if (!scope) continue;

      const qualifier = is(before, '.') ? toIdentifier(tokens[at - 2]) : undefined;
      const word = { token, before, after, qualifier, clause, isNested: !isTop };
      if (startsSource && !is(token, 'lateral')) scope.sources.push(sourceAt(tokens, at, token, ctes));
      const startsItem = clause === 'select' && isTop && is(token, 'select', ',');
      if (startsItem) scope.items.push({ words: [], tokens: [], isStar: false });
      if (startsItem || (is(before, 'select') && is(token, 'distinct', 'all'))) scope.words.push(word);
      else add(scope, word, token);
    }
    return branches;
  }

  const result = query(0, tokens.length, new Map(), 0);
  for (const scope of scopes) {
    // DuckDB lets a query be only a FROM clause, and a list end in a comma.
    scope.items =
      scope.items.length > 0 ? scope.items.filter((item) => item.tokens.length > 0).map(named) : [STAR];
  }
  return { scopes, result };
}

const STAR: Item = { words: [], tokens: [], isStar: true };

/** A subquery stands in an item's tokens as its closing bracket. */
function add(scope: Scope, word: Word, token: Token): void {
  scope.words.push(word);
  const item = word.clause === 'select' ? scope.items.at(-1) : undefined;
  item?.words.push(word);
  item?.tokens.push(token);
}

function opensQuery(tokens: Token[], open: number, mayNest: boolean): boolean {
  let at = open + 1;
  while (mayNest && is(tokens[at], '(')) at++;
  return is(tokens[at], 'select', 'with', 'from');
}

function sourceAt(tokens: Token[], at: number, token: Token, ctes: Ctes): FromItem {
  const dotted = dottedNameAt(tokens, at);
  const inJinja = [...token.text.matchAll(/['"]([^'"]+)['"]/g)].at(-1)?.[1]?.toLowerCase();
  const name = dotted?.parts.at(-1) ?? inJinja ?? '';
  const next = dotted?.next ?? at + 1;
  const isCall = is(tokens[next], '(');
  const alias = aliasAt(tokens, isCall ? findClosingBracket(tokens, next) + 1 : next) ?? name;
  const branches = dotted?.parts.length === 1 ? ctes.get(name) : undefined;
  return { name, parts: isCall ? [] : (dotted?.parts ?? []), alias, token, branches };
}

function named({ words, tokens }: Item): Item {
  const isStar = is(tokens[0], '*') || (is(tokens[1], '.') && is(tokens[2], '*'));
  const [last, previous] = [tokens.at(-1), tokens.at(-2)];
  // A name after an operator is an operand. After a value, it is an alias.
  const isOperand = previous?.kind === 'symbol' && !is(previous, ')', ']', '}') && !isBareColumn(tokens);
  const isKeyword =
    (is(last, 'end', 'null', 'true', 'false') && !is(previous, 'as')) || is(previous, 'and', 'or', 'not');
  return { words, tokens, isStar, name: isStar || isOperand || isKeyword ? undefined : toIdentifier(last) };
}

/** `total` or `o.total`, with no alias. */
export function isBareColumn(tokens: Token[]): boolean {
  return dottedNameAt(tokens, 0)?.next === tokens.length;
}

/** Whether a word can name a column: it is no alias, function, qualifier or table. */
export function isColumnUse({ token, before, after, clause }: Word, scope: Scope): boolean {
  if (!toIdentifier(token) || clause === 'from' || is(before, 'as', '::') || is(after, '(', '.'))
    return false;
  return !scope.items.some(({ tokens, name }) => name && tokens.at(-1) === token && !isBareColumn(tokens));
}

/** The sources that a word may be read from, innermost first. */
export function visibleSources(qualifier: string | undefined, scope: Scope | undefined): FromItem[] {
  if (!scope) return [];
  const own = scope.sources.filter(({ alias }) => qualifier === undefined || alias === qualifier);
  return own.length > 0 ? own : visibleSources(qualifier, scope.outer);
}

/** Whether a source has this column. `tableHas` answers for the real tables. */
export function provides(source: FromItem, column: string, tableHas: (table: string) => boolean): boolean {
  const scope = source.branches?.[0];
  if (!scope) return tableHas(source.name);
  return scope.items.some(({ tokens, name, isStar }) => {
    if (!isStar) return name === column;
    const mention = tokens.findLastIndex(
      (token, at) => toIdentifier(token) === column && !is(tokens[at + 1], '.'),
    );
    // After a star, a name is either given with AS or taken away.
    if (mention >= 0) return is(tokens[mention - 1], 'as');
    const qualifier = is(tokens[1], '.') ? toIdentifier(tokens[0]) : undefined;
    return visibleSources(qualifier, scope).some((inner) => provides(inner, column, tableHas));
  });
}
