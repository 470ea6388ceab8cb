// What a statement may do, going by its tokens alone. It stands in where the parser fails, and checks it elsewhere,
// so it errs towards naming too many tables.
import { aliasAt, findClosingBracket, outermost } from '../names.js';
import type { Grammar } from '../parser.js';
import { is, toIdentifier, type Token, tokenEnd, words } from '../tokens.js';
import {
  cteKey,
  type Effect,
  nameInString,
  type StatementKind,
  type TableName,
  tableNameAt,
  type Write,
} from './effect.js';
import { startsStatement } from './split.js';

const DML = ['insert', 'merge', 'update', 'delete'] as const;
const DDL = ['create', 'alter', 'drop'] as const;
const VERBS = [...DML, ...DDL, 'truncate', 'copy'] as const;
const QUERY_STARTS = [...words('select with from values pivot unpivot describe summarize show table')];
const FILLERS = [
  ...words(`or replace alter ignore overwrite local global temp temporary volatile transient unlogged secure
    recursive dynamic materialized into from only table view if not exists`),
];
const FUNCTIONS_WITH_FROM = ['extract', 'substring', 'trim', 'overlay'];
const AFTER_FROM = [...words('where by having qualify window limit select set returning view ;')];

export function guessEffect(tokens: Token[], grammar: Grammar): Effect {
  if (is(tokens[0], 'grant', 'revoke')) return { kind: 'object', reads: [], writes: [] };
  const verb = is(tokens[0], 'with') ? outermost(tokens, 0, 'select', 'from', 'call', ...DML) : 0;
  const writes = tokens.flatMap((_, at) => writeAt(tokens, at, at === verb, grammar) ?? []);
  const reads = guessReads(tokens, grammar).filter(
    (read) => !writes.some(({ start }) => start === read.start),
  );
  return { kind: guessKind(tokens[Math.max(verb, 0)], writes), reads, writes };
}

function guessKind(verb: Token | undefined, writes: Write[]): StatementKind {
  if (is(verb, 'select', 'with', 'from', '(')) return 'query';
  if (is(verb, ...DDL) && writes.length === 0) return 'object';
  return VERBS.find((each) => is(verb, each)) ?? 'other';
}

/** A verb may stand anywhere: in a CTE, in a block, or after a missing semicolon. */
function writeAt(tokens: Token[], index: number, isMain: boolean, grammar: Grammar): Write | undefined {
  const verb = tokens[index];
  const isBranch = is(verb, 'into') && is(tokens[1], 'all', 'first', 'overwrite') && index > 1;
  if (!isBranch && (!is(verb, ...VERBS) || is(tokens[index - 1], 'or', '.'))) return undefined;
  let at = index + 1;
  while (is(tokens[at], ...FILLERS) && !is(tokens[at + 1], '.') && !namesTable(tokens, at)) at++;
  const says = (...texts: string[]) => tokens.slice(index, at).some((token) => is(token, ...texts));
  const name = tableNameAt(tokens, at, grammar);
  if (!name || (is(verb, ...DDL) && !says('table', 'view'))) return undefined;
  if (
    isBranch
      ? is(tokens[index - 1], 'overwrite')
      : is(verb, 'insert') && !says('into') && is(tokens[at], 'all', 'first')
  )
    return undefined;
  const isSure =
    says('table', 'view', 'into') ||
    (is(verb, 'delete') && says('from')) ||
    (is(verb, 'update') && tokens.slice(name.next, name.next + 3).some((token) => is(token, 'set'))) ||
    (is(verb, 'truncate') && startsStatement(tokens, index));
  if ((!isMain && !isSure) || (is(verb, 'copy') && outermost(tokens, name.next, 'to') >= 0)) return undefined;

  const isDefinition =
    says('exists') &&
    is(tokens[name.next], '(') &&
    !is(tokens[findClosingBracket(tokens, name.next) + 1], 'as');
  const created = says('view') ? 'view' : isDefinition ? 'define' : 'table';
  const changed = is(verb, 'drop') ? 'drop' : says('overwrite') ? 'table' : 'change';
  const isRename = is(tokens[name.next], 'rename') && is(tokens[name.next + 1], 'to');
  return {
    ...name,
    how: is(verb, 'create') ? created : changed,
    isTemporary: says('temp', 'temporary', 'volatile'),
    renamedTo: isRename ? tableNameAt(tokens, name.next + 2, grammar) : undefined,
  };
}

/** A table may be called `temp` or `local`. */
function namesTable(tokens: Token[], at: number): boolean {
  return (
    is(tokens[at - 1], 'table', 'view', 'into', 'from', 'exists', 'update', 'truncate', 'copy') &&
    !is(tokens[at], 'if', 'only', 'table', 'into')
  );
}

function guessReads(tokens: Token[], grammar: Grammar): TableName[] {
  const reads: TableName[] = [];
  const ctes = findCtes(tokens, grammar);
  const levels = [{ inFrom: false, inFunction: false }];
  const hasUsing = tokens.some((token) => is(token, 'merge', 'delete'));
  for (const [at, token] of tokens.entries()) {
    const [previous, next] = [tokens[at - 1], tokens[at + 1]];
    const outer = levels.at(-1);
    if (is(token, '(', '[', '{')) {
      const isJoin = is(token, '(') && is(previous, 'from', 'join', 'using', ',', '(') && outer?.inFrom;
      levels.push({
        inFrom: !!isJoin && !is(next, ...QUERY_STARTS) && holdsJoin(tokens, at),
        inFunction: is(previous, ...FUNCTIONS_WITH_FROM) && !is(next, ...QUERY_STARTS),
      });
    }
    if (is(token, ')', ']', '}') && levels.length > 1) levels.pop();
    const level = levels.at(-1);
    if (!level || level.inFunction || is(previous, '.')) continue;
    const opensFrom = isFromClause(tokens, at) || is(token, 'join') || (hasUsing && is(token, 'using'));
    if (opensFrom) level.inFrom = true;
    if (is(token, ...AFTER_FROM) && !opensFrom) level.inFrom = false;
    if (!opensFrom && !(level.inFrom && is(token, ',', '(')) && !takesTable(tokens, at)) continue;

    // DuckDB's `alias: table`
    const index = is(tokens[at + 2], ':') ? at + 3 : at + (is(next, 'only') ? 2 : 1);
    const name = nameInCall(tokens, index, grammar) ?? tableNameAt(tokens, index, grammar);
    if (!name || is(tokens[index], 'lateral', 'sample', ...QUERY_STARTS)) continue;
    if (is(tokens[name.next], '(') && !is(token, 'copy')) continue;
    const key = name.parts.length === 1 && keyOf(tokens[index], grammar);
    if (!ctes.some((cte) => cte.key === key && cte.from < at && at < cte.to)) reads.push(name);
  }
  return reads;
}

/** As opposed to `USING (a, b)`, or a row of VALUES. */
function holdsJoin(tokens: Token[], open: number): boolean {
  const inside = tokens.slice(open + 1, findClosingBracket(tokens, open));
  return inside.some((token) => is(token, 'join'));
}

function isFromClause(tokens: Token[], at: number): boolean {
  if (!is(tokens[at], 'from') || is(tokens[0], 'show')) return false;
  const isComparison = is(tokens[at - 1], 'distinct') && is(tokens[at - 2], 'is', 'not');
  // NTH_VALUE(...) FROM FIRST OVER
  const isDirection = is(tokens[at + 1], 'first', 'last') && is(tokens[at + 2], 'over', 'ignore', 'respect');
  return !isComparison && !isDirection;
}

/** Where a table follows without FROM, as in `PIVOT t` and `CREATE TABLE a CLONE t`. */
function takesTable(tokens: Token[], at: number): boolean {
  const [previous, token] = [tokens[at - 1], tokens[at]];
  if (is(token, 'clone', 'like')) {
    const afterName = tokens.findIndex((each) => is(each, '(', 'as', 'clone', 'like'));
    return is(tokens[0], 'create') && at === afterName + Number(is(previous, '('));
  }
  if (is(token, 'copy')) return at === 0;
  const startsQuery =
    !previous ||
    is(previous, '(', 'as', 'union', 'all', 'except', 'intersect') ||
    is(tokens[0], 'insert', 'with');
  const isOption = is(tokens[at + 1], 'include', 'exclude') && is(tokens[at + 2], 'nulls');
  return startsQuery && !isOption && is(token, 'pivot', 'unpivot', 'table', 'describe', 'summarize');
}

/** Whether a call that takes a table's name, or a query, as a value starts here. */
export function isDynamicTableAt(tokens: Token[], at: number, grammar: Grammar): boolean {
  if (!is(tokens[at + 1], '(')) return false;
  if (grammar === 'duckdb') return ['query', 'query_table'].includes(toIdentifier(tokens[at]) ?? '');
  const argument = tokens[at + 2];
  const isValue = argument?.kind === 'string' || is(argument, '$', ':', '?');
  return is(tokens[at], 'identifier') || (is(tokens[at], 'table') && isValue);
}

/** Such a call with a plain name. The whole call is the name's span. */
function nameInCall(tokens: Token[], at: number, grammar: Grammar): TableName | undefined {
  if (!isDynamicTableAt(tokens, at, grammar) || !is(tokens[at + 3], ')')) return undefined;
  const name = nameInString(tokens[at + 2], at + 4, /^'\w+(\.\w+){0,2}'$/);
  const span = { start: tokens[at]?.start ?? 0, end: tokenEnd(tokens[at + 3]) };
  return name && { ...name, ...span, alias: aliasAt(tokens, at + 4) };
}

function keyOf(token: Token | undefined, grammar: Grammar): string {
  const isQuoted = token?.kind !== 'word';
  return cteKey(token?.text.slice(...(isQuoted ? [1, -1] : [])) ?? '', isQuoted, grammar);
}

/** Each CTE, with the tokens between which it hides a table of its name. */
function findCtes(tokens: Token[], grammar: Grammar) {
  const ctes: { key: string; from: number; to: number }[] = [];
  const opens: number[] = [];
  for (const [index, token] of tokens.entries()) {
    if (is(token, '(')) opens.push(index);
    if (is(token, ')')) opens.pop();
    if (!is(token, 'with')) continue;
    const isRecursive = is(tokens[index + 1], 'recursive');
    const open = opens.at(-1);
    const to = open === undefined ? tokens.length : findClosingBracket(tokens, open);
    // A missing comma does not turn the CTEs after it into tables.
    for (let name = index + (isRecursive ? 2 : 1); toIdentifier(tokens[name]);) {
      let body = name + 1;
      if (is(tokens[body], '(') && !is(tokens[body + 1], 'select'))
        body = findClosingBracket(tokens, body) + 1;
      if (is(tokens[body], 'using')) body = findClosingBracket(tokens, body + 2) + 1;
      while (is(tokens[body], 'as', 'not', 'materialized')) body++;
      if (!is(tokens[body], '(')) break;
      const close = findClosingBracket(tokens, body);
      const union = isRecursive ? outermost(tokens.slice(0, close), body + 1, 'union') : -1;
      ctes.push({ key: keyOf(tokens[name], grammar), from: union < 0 ? close : union, to });
      name = close + (is(tokens[close + 1], ',') ? 2 : 1);
    }
  }
  return ctes;
}
