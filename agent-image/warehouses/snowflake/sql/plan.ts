// What one statement would do in a sandbox. It is an allowlist: any other form, present or future, is refused.
// The statement reader finds the tables. Forms and hazards go by tokens: the parser keeps most of Snowflake's own
// commands as raw text, and a statement with a syntax error must reach Snowflake, whose message is what gets repaired.
import { clip } from '../../../../lib/util/text.js';
import { findClosingBracket, outermost } from '../../../sql/names.js';
import { readStatement, type Statement } from '../../../sql/statements/index.js';
import { codeTokens, is, splice, type Token, tokenEnd } from '../../../sql/tokens.js';
import { type FunctionPlan, planFunction } from './function-definition.js';
import { findHazard, joinWords, usesAgentTask } from './hazards.js';
import { capRetention, findQueryKeyword, POLICY, removeClustering, removeGovernance } from './options.js';
import {
  findCalls,
  findNamesRead,
  nameAt,
  type NameReference,
  toReference,
  type Uses,
  withPlainNames,
} from './references.js';
import { planShow, type ShowPlan } from './show.js';

export type StatementPlan =
  | { does: 'refuse'; why: string }
  /** It changes no row, such as a GRANT. */
  | { does: 'nothing' }
  | { does: 'use'; what: 'database' | 'schema'; parts: string[] }
  | ShowPlan
  | FunctionPlan
  | RunnablePlan;

export interface RunnablePlan extends Uses {
  does: 'query' | 'change' | 'create';
  writes: NameReference[];
  /** What a `create` makes in production. Dynamic tables and streams become plain tables, which never run on their own. */
  makes?: 'table' | 'view' | 'dynamic table' | 'stream';
}

/** `undefined` for a name that could not be read. */
type Names = (NameReference | undefined)[];

const NO_EFFECT = new RegExp(
  [
    '(grant|revoke|comment)( |$)',
    'execute task ',
    'call system\\$set_return_value ',
    'use (role|warehouse|secondary) ',
    `(create|alter|drop) (or (replace|alter) )?(transient |secure |temp |temporary )?(database|schema|task|warehouse|role|procedure|file format|stage|pipe|sequence|tag|alert|contact|${POLICY}) `,
    '(alter|drop) function ',
    'alter session (un)?set (query_tag|statement_\\w+|abort_detached_query)\\b',
  ]
    .map((form) => `^${form}`)
    .join('|'),
);
const DML = /^(insert|merge|update|delete from|truncate) /;
/** After ALTER TABLE NAME. */
const NO_EFFECT_ON_ROWS = new RegExp(
  `^(suspend|resume|refresh|(un)?set |cluster |(add|drop) (all )?(row access|search|clustering|data metric|${POLICY})|(alter|modify) .*\\b(comment|${POLICY}|tag)\\b)`,
);
const MODIFIERS = 'local global temp temporary volatile transient secure dynamic materialized'.split(' ');
const STREAM_COLUMNS = `cast(null as varchar) as "METADATA$ACTION", cast(null as boolean) as "METADATA$ISUPDATE", cast(null as varchar) as "METADATA$ROW_ID"`;

/** Reading a stream in DML consumes it, so the sandbox has an empty table in its place. */
export function emptyStream(name: string, table: string): string {
  return `create or replace transient table ${name} as select *, ${STREAM_COLUMNS} from ${table} limit 0`;
}

/** `statement` is one result of `splitScript`. */
export function planStatement(statement: string): StatementPlan {
  const sql = withPlainNames(statement);
  const tokens = codeTokens(sql, 'snowflake');
  const head = joinWords(tokens.slice(0, 8));
  const refuse = (why: string): StatementPlan => ({
    does: 'refuse',
    why: `\`${clip(sql.replace(/\s+/g, ' '), 80)}\` ${why}`,
  });
  if (usesAgentTask(tokens)) return refuse("uses an agent task, which acts with all of the user's roles");
  if (NO_EFFECT.test(head)) return { does: 'nothing' };
  const definition = planFunction(sql, tokens);
  if (definition) return definition;
  const hazard = findHazard(tokens);
  const plan = hazard ? undefined : planAllowedForm(sql, readStatement(tokens, 'snowflake'), head);
  return plan ?? refuse(hazard ?? 'is not a statement that the sandbox can run');
}

function planAllowedForm(sql: string, statement: Statement, head: string): StatementPlan | undefined {
  const { tokens, kind } = statement;
  const run = (does: RunnablePlan['does'], more: Names = []) => buildPlan(does, sql, statement, more);
  const after = (at: number, ...fillers: string[]) => {
    while (is(tokens[at], ...fillers)) at++;
    return nameAt(tokens, at);
  };
  const [verb = ''] = head.split(' ');
  if (/^(select|with|\()$/.test(verb))
    return kind === 'query' && statement.writes.length === 0 ? run('query') : undefined;
  if (/^(begin|start|commit|rollback)( transaction| work)?$|^(set|unset|alter session) /.test(head))
    return run('change');
  if (/^desc(ribe)? (table|view) /.test(head)) return run('change', [after(2)]);
  if (verb === 'use') {
    const parts = after(1, 'database', 'schema')?.parts;
    if (!parts) return undefined;
    return { does: 'use', what: is(tokens[1], 'schema') || parts.length > 1 ? 'schema' : 'database', parts };
  }
  if (verb === 'show') return planShow(sql, tokens);
  if (DML.test(head)) {
    const isTarget = (at: number) => statement.writes.some(({ start }) => start === tokens[at]?.start);
    const intos = tokens.flatMap((token, at) =>
      is(token, 'into') && !is(tokens[at - 1], ':', '.') ? [at] : [],
    );
    const hasTargets = /^(insert|merge)$/.test(verb)
      ? intos.length > 0 && intos.every((at) => isTarget(at + 1))
      : statement.writes.length > 0 && after(1, 'from', 'table', 'if', 'exists');
    return hasTargets ? run('change') : undefined;
  }
  if (verb === 'create') return planCreate(sql, tokens);
  if (/^(alter|drop) (dynamic|materialized) /.test(head) && tokens[1])
    return planStatement(splice(sql, [{ start: tokens[1].start, end: tokenEnd(tokens[1]), text: '' }]));
  if (/^(alter|drop) stream /.test(head)) return { does: 'nothing' };
  if (!/^(alter|drop) (table|view) /.test(head)) return undefined;
  const name = after(2, 'if', 'exists');
  const rest = joinWords(tokens.slice(name?.next));
  if (verb === 'alter' && NO_EFFECT_ON_ROWS.test(rest)) return { does: 'nothing' };
  const policies = rest.startsWith('add ') ? removeGovernance(tokens.slice(name?.next)) : [];
  if (policies.length > 0) return planStatement(splice(sql, policies));
  const isPair = /^(rename to|swap with) /.test(rest);
  const plan = run('change');
  return name && plan && plan.writes.length > Number(isPair) ? plan : undefined;
}

/** `undefined` if the name of a written table, or one of `more` to read, cannot be redirected. */
function buildPlan(does: RunnablePlan['does'], sql: string, statement: Statement, more: Names = []) {
  const known = (names: Names) => names.filter((name) => name !== undefined);
  const writes = statement.writes
    .flatMap((write) => (write.renamedTo ? [write, write.renamedTo] : [write]))
    .map((name) => toReference(statement.tokens, name));
  if ([...writes, ...more].some((name) => !name || name.parts.length > 3)) return undefined;
  const reads = new Map([...known(more), ...findNamesRead(statement)].map((name) => [name.start, name]));
  return { does, sql, writes: known(writes), reads: [...reads.values()], calls: findCalls(statement) };
}

function planCreate(sql: string, tokens: Token[]): RunnablePlan | undefined {
  let at = is(tokens[1], 'or') ? 3 : 1;
  while (is(tokens[at], ...MODIFIERS)) at++;
  const head = tokens.slice(0, at + 1);
  const says = (...words: string[]) => head.some((token) => is(token, ...words));
  const isGuarded = is(tokens[at + 1], 'if');
  const name = nameAt(tokens, at + (isGuarded ? 4 : 1));
  if (!name || !is(tokens[at], 'table', 'view', 'stream')) return undefined;
  const written = sql.slice(name.start, name.end);

  if (says('stream')) {
    let on = outermost(tokens, name.next, 'on') + 1;
    while (is(tokens[on], 'table', 'view', 'dynamic', 'external')) on++;
    const table = on > 0 && nameAt(tokens, on);
    if (!table) return undefined;
    return planPlainCreate(emptyStream(written, sql.slice(table.start, table.end)), 'stream');
  }
  const makes = says('view') ? 'view' : says('dynamic') ? 'dynamic table' : 'table';
  const as = findQueryKeyword(tokens, name.next);
  // One that refreshes by its own MERGE or INSERT has no query to build it from.
  if (makes === 'dynamic table' && as < 0 && !is(tokens[name.next], 'clone')) return undefined;
  const definition = tokens.slice(name.next, as < 0 ? undefined : as);
  const columnsEnd = is(definition[0], '(')
    ? tokenEnd(definition[findClosingBracket(definition, 0)])
    : name.end;
  // These are definitions, which production applies once and the sandbox at every build.
  const isReplaced = makes !== 'table' || says('replace');
  const isKept = !isReplaced && (isGuarded || says('alter'));
  const defaultLifetime = makes === 'view' ? '' : 'transient ';
  const lifetime = says('temp', 'temporary', 'volatile') ? 'temporary ' : defaultLifetime;
  const create = `create ${isReplaced ? 'or replace ' : ''}${lifetime}${says('view') ? 'view' : 'table'} ${isKept ? 'if not exists ' : ''}`;
  const options =
    makes === 'dynamic table' && as > 0
      ? { start: columnsEnd, end: tokens[as]?.start ?? 0, text: ' ' }
      : undefined;
  const splices = [
    { start: 0, end: name.start, text: create },
    ...[
      ...removeGovernance(definition),
      ...(makes === 'view' ? removeClustering(definition) : capRetention(definition)),
    ].filter(({ start }) => !options || start < options.start),
    ...(options ? [options] : []),
  ];
  return planPlainCreate(splice(sql, splices), makes);
}

function planPlainCreate(sql: string, makes: RunnablePlan['makes']): RunnablePlan | undefined {
  const tokens = codeTokens(sql, 'snowflake');
  const statement = readStatement(tokens, 'snowflake');
  const next = statement.writes[0]?.next;
  if (next === undefined) return undefined;
  const source = is(tokens[next], 'clone', 'like') ? [nameAt(tokens, next + 1)] : [];
  const run = buildPlan('create', sql, statement, source);
  return run && { ...run, makes };
}
