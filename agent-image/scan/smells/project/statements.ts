// The queries in a file of a SQL folder, with their positions.
import { type JinjaGap, MASK, maskJinja } from '../../../sql/jinja-mask.js';
import { parseTags } from '../../../sql/jinja-tags.js';
import type { Grammar } from '../../../sql/parser.js';
import { tableNameAt } from '../../../sql/statements/effect.js';
import { readStatement, splitStatements, type Statement } from '../../../sql/statements/index.js';
import { unwrapBlock } from '../../../sql/statements/split.js';
import { is, type Token, words } from '../../../sql/tokens.js';
import { readExpr } from '../syntax/expressions.js';
import { cut, keyOf, Layout } from '../syntax/layout.js';
import { impliedStar } from '../syntax/selects.js';
import { expected, inAnyGrammar, parseQuery, parseTokens } from '../syntax/statement.js';
import { readTable } from '../syntax/tables.js';
import { ParseError, type QueryNode, type Select, type Span } from '../syntax/tree.js';
import type { Model } from './project.js';

export interface ScriptStatement extends Pick<Model, 'merge' | 'task'> {
  /** `table`, `view`, `dynamic_table`, `temporary`, `stream`; `incremental` when it modifies an existing table. */
  materialized: string;
  target?: Span & { parts: string[] };
  query?: QueryNode;
}

/** Statements that no rule analyses. Any other that the parser does not know is reported. */
const OTHER_VERBS = words(`
  comment use set unset commit rollback start call execute put get list remove show describe desc explain undrop
  pragma install load attach detach analyze vacuum optimize checkpoint export import end declare let return raise
  exception when for while repeat until loop case break continue open close fetch pivot unpivot summarize reset
  do refresh lock reindex cluster discard notify listen savepoint release abort prepare deallocate`);

/** It ends a statement in a Databricks notebook. */
const NOTEBOOK_CELL = /^-- COMMAND -{10}/gm;

export function parseScript(
  text: string,
  known?: Grammar,
): { statements: ScriptStatement[]; gaps: JinjaGap[] } {
  const tags = parseTags(text);
  // Migration tools template these files too, but `{{` may also be part of some JSON.
  const masked = maskJinja(text, { tags: tags.every(({ closed }) => closed) ? tags : [] });
  const { gaps, error } = masked;
  if (error) throw new ParseError(error.message, error.at);
  // Databricks and Flyway substitute `${name}`.
  const sql = masked.sql.replaceAll(/\$\{[\w.:-]+\}/g, ({ length }, start: number) => {
    gaps.push({ kind: 'unknown', start, end: start + length });
    return MASK.repeat(length);
  });
  const script = sql.replaceAll(NOTEBOOK_CELL, ({ length }) => ';'.padEnd(length));
  const statements = inAnyGrammar(script, known, (grammar) =>
    splitStatements(script, grammar).flatMap((tokens) => readOutermost(tokens, grammar)),
  );
  return { gaps, statements };
}

function readOutermost(tokens: Token[], grammar: Grammar): ScriptStatement[] {
  const statement = readStatement(tokens, grammar);
  const header = statement.task?.header;
  if (!header && is(tokens[0], 'create')) return describe(statement, grammar);
  const has = (word: string) => tokens.some((token) => header && token.start < header.end && is(token, word));
  const task = header && { ...header, isScheduled: has('schedule'), hasCondition: has('when') };
  return (statement.task?.body.map((each) => each.tokens) ?? unwrapBlock(tokens))
    .flatMap(withoutScripting)
    .flatMap((step) =>
      describe(step.length === tokens.length ? statement : readStatement(step, grammar), grammar),
    )
    .map((each) => ({ ...each, task }));
}

/** The statements in a block, whichever of its branches they are in. */
function withoutScripting(tokens: Token[]): Token[][] {
  const layout = new Layout(tokens);
  const semicolons = tokens.flatMap((token, at) => (is(token, ';') ? at : []));
  let isDeclaring = false;
  return cut([0, tokens.length], semicolons).flatMap(([start, to]) => {
    let from = start;
    for (; from < to && ['begin', 'else', 'if', 'elseif'].includes(layout.key(from)); from++) {
      isDeclaring = false;
      if (layout.key(from).endsWith('if')) from = layout.find([from, to], ['then'])[0] ?? to;
      else if (['transaction', 'work'].includes(layout.key(from + 1))) from = to;
    }
    isDeclaring ||= layout.key(from) === 'declare';
    return isDeclaring || from >= to ? [] : [tokens.slice(from, to)];
  });
}

function describe({ kind, tokens, writes, isUnknown }: Statement, grammar: Grammar): ScriptStatement[] {
  const layout = new Layout(tokens);
  const query = (from: number, to = tokens.length) => parseQuery(tokens.slice(from, to), grammar).query;
  const [write, another] = writes;
  if (kind === 'query' && !write) return [{ materialized: 'unknown', query: query(0) }];
  const isScripting = layout.key(1) === ':=' || tokens[0]?.kind === 'string';
  if (kind === 'other' && isUnknown && !OTHER_VERBS.has(layout.key(0)) && !isScripting)
    throw expected('a statement', tokens, 0);
  if (layout.key(0) === 'create')
    return describeCreate(layout, kind === 'create' ? write : undefined, grammar);
  if (!write && layout.key(0) === 'insert') throw expected('a name', tokens, 2);
  if (!write || another || layout.key(0) !== kind) return [];
  if (kind === 'merge')
    return [{ materialized: 'incremental', target: write, ...readMerge(tokens, write, grammar) }];
  if (kind === 'update' || kind === 'delete') return [{ materialized: 'incremental', target: write }];
  if (kind !== 'insert') return [];
  const [start] = layout.find(
    [write.next, tokens.length],
    (key, at) => ['select', 'with', 'from', 'values'].includes(key) || layout.opensQuery(at),
  );
  const rows =
    start === undefined || layout.key(start) === 'values'
      ? undefined
      : query(start, endOfQuery(layout, start));
  return [{ materialized: write.how === 'table' ? 'table' : 'incremental', target: write, query: rows }];
}

/** Before ON CONFLICT, RETURNING or WITH NO DATA. */
function endOfQuery(layout: Layout, from: number): number | undefined {
  const isEnd = (key: string, at: number) =>
    key === 'returning' || /^(on conflict|with (no|data|check))$/.test(`${key} ${layout.key(at + 1)}`);
  return layout.find([from + 1, layout.tokens.length], isEnd)[0];
}

function describeCreate(
  layout: Layout,
  write: Statement['writes'][number] | undefined,
  grammar: Grammar,
): ScriptStatement[] {
  const { tokens } = layout;
  const noun = tokens
    .slice(0, 7)
    .findIndex((token) => is(token, 'table', 'view', 'stream', 'function', 'procedure'));
  const kind = layout.key(noun);
  const isOnce = layout.key(noun + 1) === 'if';
  const nameAt = noun + (isOnce ? 4 : 1);
  if (kind === 'stream') return [{ materialized: kind, target: tableNameAt(tokens, nameAt, grammar) }];
  if (!['table', 'view'].includes(kind) || layout.key(noun + 1) === 'function') return [];
  const target = write ?? tableNameAt(tokens, nameAt, grammar);
  if (!target) throw expected('a name', tokens, nameAt);
  const [as] = layout.find([target.next, tokens.length], ['as']);
  const query =
    as === undefined
      ? undefined
      : parseQuery(tokens.slice(as + 1, endOfQuery(layout, as + 1)), grammar).query;
  if (write?.isTemporary) return [{ materialized: 'temporary', target, query }];
  if (tokens.slice(0, noun).some((token) => ['dynamic', 'materialized'].includes(keyOf(token))))
    return [{ materialized: 'dynamic_table', target, query }];
  const isFilledLater = kind === 'table' && (isOnce || !query);
  return [{ materialized: isFilledLater ? 'incremental' : kind, target, query }];
}

function readMerge(
  tokens: Token[],
  target: Statement['writes'][number],
  grammar: Grammar,
): Pick<ScriptStatement, 'query' | 'merge'> {
  // No rule looks at the actions, which have the most syntax of each warehouse's own.
  const [actions] = new Layout(tokens).find([0, tokens.length], ['when']);
  const { node, reader } = parseTokens(tokens.slice(0, actions), grammar);
  const { layout } = reader;
  const to = layout.tokens.length;
  const [using = to, condition = to] = layout.find([0, to], ['using', 'on']);
  if (!('merge' in node)) return layout.fail(0);
  const table = readTable(reader, node.merge.using, [using + 1, condition]);
  const on =
    layout.key(condition) === 'on' && node.merge.on && readExpr(reader, node.merge.on, [condition + 1, to]);
  const { start, end } = table;
  const body: Select = {
    kind: 'select',
    items: [impliedStar(start)],
    tables: [table],
    others: [],
    start,
    end,
  };
  return {
    query: table.query ?? { kind: 'query', ctes: [], isLimited: false, body, start, end },
    merge: on ? { alias: target.alias ?? target.parts.at(-1) ?? '', on } : undefined,
  };
}
