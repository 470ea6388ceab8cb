// A procedure's arguments and variables. The sandbox runs no Snowflake Scripting, so each use becomes its expression.
import { storedName } from '../../../../lib/warehouses/snowflake/names.js';
import { tablesRead } from '../../../sql/statements/index.js';
import {
  codeTokens,
  is,
  sourceText,
  splice,
  type Splice,
  type Token,
  tokenEnd,
} from '../../../sql/tokens.js';
import { NotPlain, typeFamily } from './definitions.js';
import { listNames } from './readers.js';

interface Variable {
  type?: string;
  /** Absent when only running the procedure would give its value. */
  sql?: string;
}

/** An expression that has one of these cannot be evaluated again at each use. */
const RUN_TIME_VALUE =
  /^(sqlrowcount|sql(not)?found|sqlid|activity_count|last_query_id|uuid_string|random)$/i;

const CLOCK = /^(current_time(stamp)?|localtime(stamp)?|sysdate|systimestamp|getdate)$/i;
/** A cut-off, such as a week ago, is much the same a moment later. */
const SHIFTS_TIME = /[-+]|(add|trunc|\bdate|_date)\b/i;

export const readsClock = (sql: string) => listNames(sql).some((name) => CLOCK.test(name));

export class Variables {
  private readonly byName = new Map<string, Variable>();

  /** `subject` starts a message. */
  constructor(private readonly subject: string) {}

  /** `sql` has no variables left in it. With no `type`, the variable keeps the one that it has. */
  set(name: string, sql: string | undefined, type = this.byName.get(name)?.type): void {
    const tokens = codeTokens(sql ?? '', 'snowflake');
    if (!sql || tokens.some(({ text }) => RUN_TIME_VALUE.test(text)))
      return void this.byName.set(name, { type });
    // IDENTIFIER and LIMIT take a literal, and no cast of one.
    const family = literalFamily(tokens);
    const isLiteral =
      family && (!type || (family === typeFamily(type) && !/[(.]/.test(family === 'text' ? '' : type + sql)));
    this.byName.set(name, { type, sql: isLiteral ? sql : type ? `cast(${sql} as ${type})` : `(${sql})` });
  }

  /** Forgets the values that were computed from a table that a statement has now written, or from its `readers`. */
  forgetReadsOf(table: string, readers: Set<string>): void {
    for (const variable of this.byName.values()) {
      const reads = tablesRead(`select ${variable.sql ?? 'null'}`, 'snowflake');
      const isIndirect = listNames(variable.sql ?? '').some((name) => readers.has(name));
      if (isIndirect || reads.some(({ parts }) => parts.at(-1) === table)) variable.sql = undefined;
    }
  }

  /** For a statement on rows that the run has stamped with the time, which each use would read from the clock again. */
  assertNoTimeCompared(tokens: Token[]): void {
    const conditionAt = tokens.findIndex((token) => is(token, 'where', 'on'));
    for (const [at, token] of tokens.entries()) {
      if (conditionAt < 0 || at < conditionAt || !isBindAt(tokens, at - 1)) continue;
      const sql = this.byName.get(storedName(token.text))?.sql ?? '';
      if (readsClock(sql) && !SHIFTS_TIME.test(sql)) throw this.unknown(token);
    }
  }

  /** The family of an argument's type, where the argument shows it. */
  findFamily(tokens: Token[]): string | undefined {
    const [cast, last] = [tokens.at(-2), tokens.at(-1)];
    if (tokens.length === 3 && is(cast, '::')) return typeFamily(last?.text ?? '');
    const isVariable = tokens.length === 1 || (tokens.length === 2 && is(cast, ':'));
    const type = isVariable && this.byName.get(storedName(last?.text ?? ''))?.type;
    return type ? typeFamily(type) : literalFamily(tokens);
  }

  /** A statement names a variable as `:name`. An expression can leave out the colon, except in a subquery. */
  fill(text: string, tokens: Token[], { isExpression = false } = {}): string {
    const queryAt = isExpression ? tokens.findIndex((token) => is(token, 'select')) : 0;
    const splices = tokens.flatMap((token, at): Splice[] => {
      const variable = /^(word|quoted)$/.test(token.kind) && this.byName.get(storedName(token.text));
      const colon = isBindAt(tokens, at - 1) ? tokens[at - 1] : undefined;
      const isBare =
        (queryAt < 0 || at < queryAt) && !is(tokens[at - 1], '.', ':', '::') && !is(tokens[at + 1], '(', '.');
      if (colon && !variable && RUN_TIME_VALUE.test(token.text)) throw this.unknown(token);
      if (!variable || !(colon || isBare)) return [];
      if (!variable.sql) throw this.unknown(token);
      const offset = tokens[0]?.start ?? 0;
      return [{ start: (colon ?? token).start - offset, end: tokenEnd(token) - offset, text: variable.sql }];
    });
    return splice(sourceText(text, tokens), splices);
  }

  private unknown({ text }: Token): NotPlain {
    return new NotPlain(`${this.subject} uses ${text}, whose value is known only when it runs`);
  }
}

/** In `payload:name` and `{'key':name}`, the colon touches a value. */
function isBindAt(tokens: Token[], at: number): boolean {
  const [before, colon, name] = [tokens[at - 1], tokens[at], tokens[at + 1]];
  if (!is(colon, ':') || name?.start !== tokenEnd(colon)) return false;
  return tokenEnd(before) !== colon?.start || !before || (before.kind === 'symbol' && !is(before, ')', ']'));
}

function literalFamily([token, ...rest]: Token[]): string | undefined {
  if (rest.length > 0) return undefined;
  if (is(token, 'true', 'false')) return 'boolean';
  return token?.kind === 'string' ? 'text' : token?.kind === 'number' ? 'number' : undefined;
}
