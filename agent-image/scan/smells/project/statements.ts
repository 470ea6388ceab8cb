// The queries in a file of a SQL folder, with their positions.
import { type JinjaGap, maskJinja } from '../../../sql/jinja-mask.js';
import { parseTags } from '../../../sql/jinja-tags.js';
import { codeTokens, is, type Token, words } from '../../../sql/tokens.js';
import type { Cursor } from '../syntax/cursor.js';
import { expression } from '../syntax/expressions.js';
import { inEitherDialect } from '../syntax/parse.js';
import { cursorOver, impliedStar } from '../syntax/queries.js';
import { parseTable } from '../syntax/tables.js';
import { ParseError, type QueryNode, type Select, type Span } from '../syntax/tree.js';
import type { Model } from './project.js';

export interface ScriptStatement extends Pick<Model, 'merge' | 'task'> {
  /** `table`, `view`, `dynamic_table`, `temporary`, `stream`; `incremental` when it modifies an existing table. */
  materialized: string;
  target?: Span & { parts: string[] };
  query?: QueryNode;
}

const MODIFIERS = words(
  'or replace alter local global temp temporary volatile transient secure recursive dynamic materialized',
);
/** Statements that no rule analyses. */
const OTHER_VERBS = words(`
  drop alter truncate comment grant revoke use set unset commit rollback start call execute copy put get list remove
  show describe desc explain undrop pragma install load attach detach analyze vacuum checkpoint export import end
  declare let return raise exception when for while repeat until loop case break continue open close fetch
  pivot unpivot summarize reset`);

export function parseStatements(text: string): { statements: ScriptStatement[]; gaps: JinjaGap[] } {
  const tags = parseTags(text);
  // Migration tools template these files too, but `{{` may also be part of some JSON.
  const { sql, gaps, error } = maskJinja(text, { tags: tags.every(({ closed }) => closed) ? tags : [] });
  if (error) throw new ParseError(error.message, error.at);
  return { gaps, statements: inEitherDialect(sql, (each) => parseScript(codeTokens(each))) };
}

function parseScript(tokens: Token[], outerTask?: Model['task']): ScriptStatement[] {
  const c = cursorOver(tokens);
  const statements: ScriptStatement[] = [];
  let task = outerTask;
  let blocks = 0;
  while (c.token()) {
    const script = c.token()?.text.startsWith('$$') ? c.token() : undefined;
    if (c.take(';') || c.take('execute', 'immediate') || c.take('else')) continue;
    if (c.take('begin')) blocks += Number(!c.takeAny(';', 'transaction', 'work'));
    else if (c.takeAny('if', 'elseif')) skipTo(c, 'then', true);
    else if (seesCreate(c, 'task')) task = parseTask(c);
    else if (seesCreate(c, 'procedure')) skipTo(c, ';');
    else {
      if (c.sees('end') && (c.key(1) === ';' || !c.token(1))) blocks = Math.max(blocks - 1, 0);
      if (c.take('declare')) while (c.token() && !c.sees('begin')) c.at++;
      if (script) statements.push(...parseScript(tokensInside(script), task));
      else if (c.sees('begin')) continue;
      else statements.push(...parseStatement(c).map((each) => ({ ...each, task })));
      skipTo(c, ';');
      if (blocks === 0) task = outerTask;
    }
  }
  return statements;
}

/** The tokens between `$$` and `$$`, with their offsets in the file. */
function tokensInside({ text, start }: Token): Token[] {
  return codeTokens(text.slice(2, -2)).map((token) => ({ ...token, start: token.start + start + 2 }));
}

/** Stays inside the statement and outside brackets. */
function skipTo(c: Cursor, key: string, takes = false): boolean {
  while (c.token() && !c.sees(key) && !c.sees(';'))
    if (c.sees('(')) c.skipBrackets();
    else c.at++;
  return takes ? c.take(key) : c.sees(key);
}

function seesCreate(c: Cursor, kind: string): boolean {
  let ahead = 1;
  while (MODIFIERS.has(c.key(ahead))) ahead++;
  return c.sees('create') && c.key(ahead) === kind;
}

function parseTask(c: Cursor): Model['task'] {
  const [from, start] = [c.at, c.start];
  while (skipTo(c, 'as', true) && c.key(-2) === 'execute');
  const has = (word: string) => c.tokens.slice(from, c.at).some((token) => is(token, word));
  return { start, end: c.end, isScheduled: has('schedule'), hasCondition: has('when') };
}

function parseTarget(c: Cursor): ScriptStatement['target'] {
  const start = c.start;
  const parts = [c.token()?.kind === 'string' ? '' : c.name()];
  if (parts[0] === 'identifier' && c.sees('(')) c.skipBrackets();
  while (c.take('.')) parts.push(c.sees('.') ? '' : c.name());
  return { parts, start, end: c.end };
}

function wholeQuery(c: Cursor): QueryNode {
  const query = c.readQuery(c);
  const mayFollow = c.sees(';') || c.sees('on', 'conflict') || c.sees('returning') || c.sees('with');
  if (c.token() && !mayFollow) c.fail('the end of the statement');
  return query;
}

function parseStatement(c: Cursor): ScriptStatement[] {
  if (c.take('create')) return parseCreate(c);
  if (c.take('insert')) {
    const materialized = c.take('overwrite') ? 'table' : 'incremental';
    if (c.takeAny('all', 'first') || !skipTo(c, 'into', true)) return [];
    const target = parseTarget(c);
    if (c.sees('(') && !c.opensQuery()) c.skipBrackets();
    c.take('by', 'name');
    const query = c.sees('values') || c.sees('default') ? undefined : wholeQuery(c);
    return [{ materialized, target, query }];
  }
  if (c.take('merge', 'into')) return [parseMerge(c)];
  if (c.take('update') || c.take('delete', 'from'))
    return [{ materialized: 'incremental', target: parseTarget(c) }];
  if (c.sees('with') && writesAfterCtes(c)) return [];
  if (c.seesQuery() || c.sees('(')) return [{ materialized: 'unknown', query: wholeQuery(c) }];
  const isScripting = c.key(1) === ':=' || c.token()?.kind === 'string';
  if (!OTHER_VERBS.has(c.key()) && !isScripting) c.fail('a statement');
  return [];
}

function writesAfterCtes(c: Cursor): boolean {
  const from = c.at;
  const writes = ['insert', 'update', 'delete', 'merge'].some((verb) => {
    c.at = from;
    return skipTo(c, verb);
  });
  c.at = from;
  return writes;
}

function parseCreate(c: Cursor): ScriptStatement[] {
  const modifiers: string[] = [];
  while (MODIFIERS.has(c.key())) modifiers.push(c.name());
  const kind = c.takeAny('table', 'view', 'stream');
  if (!kind) return [];
  const isOnce = c.take('if', 'not', 'exists') && kind === 'table';
  const target = parseTarget(c);
  const isTemporary = modifiers.some((word) => word.startsWith('temp') || word === 'volatile');
  const isRefreshed = modifiers.includes('dynamic') || modifiers.includes('materialized');
  const query = kind !== 'stream' && skipTo(c, 'as', true) ? wholeQuery(c) : undefined;
  if (isTemporary) return [{ materialized: 'temporary', target, query }];
  if (isRefreshed) return [{ materialized: 'dynamic_table', target, query }];
  const isFilledLater = kind === 'table' && (isOnce || !query);
  return [{ materialized: isFilledLater ? 'incremental' : kind, target, query }];
}

function parseMerge(c: Cursor): ScriptStatement {
  const target = parseTarget(c);
  c.take('as');
  const alias = c.sees('using') ? (target?.parts.at(-1) ?? '') : c.name();
  c.expect('using');
  const table = parseTable(c);
  const merge = c.take('on') ? { alias, on: expression(c) } : undefined;
  const { start, end } = table;
  const body: Select = {
    kind: 'select',
    items: [impliedStar(start)],
    tables: [table],
    others: [],
    start,
    end,
  };
  const query: QueryNode = { kind: 'query', ctes: [], isLimited: false, body, start, end };
  return { materialized: 'incremental', target, query: table.query ?? query, merge };
}
