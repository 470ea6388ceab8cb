// Statements are found by their tokens, since the parser gives up on a whole script at the first that it rejects.
import type { Grammar } from '../parser.js';
import { codeTokens, is, type Token } from '../tokens.js';

const SCRIPTING = 'let if case for while repeat loop return exception declare raise'.split(' ');

/** Each statement's tokens, without comments or its semicolon. Snowflake's BEGIN ... END stays whole, as does BEGIN ATOMIC. */
export function splitStatements(sql: string, grammar: Grammar): Token[][] {
  return split(codeTokens(sql, grammar), grammar === 'snowflake', grammar === 'postgresql');
}

/** As `splitStatements`, for Snowflake's tokens. */
export function splitTokens(tokens: Token[]): Token[][] {
  return split(tokens, true);
}

/** Also inside blocks. */
export function splitAtSemicolons(sql: string, grammar: Grammar): Token[][] {
  return split(codeTokens(sql, grammar), false);
}

function split(tokens: Token[], hasBlocks: boolean, hasAtomic = false): Token[][] {
  const statements: Token[][] = [[]];
  let depth = 0;
  // Declarations end in semicolons too, and belong to the block that follows them.
  let isDeclaring = false;
  for (const [at, token] of tokens.entries()) {
    const isKey = is(tokens[at - 1], ':', '.');
    if (
      !isKey &&
      (hasBlocks || depth > 0 || (hasAtomic && is(token, 'begin') && is(tokens[at + 1], 'atomic')))
    ) {
      if (opensBlock(tokens, at) || (depth > 0 && is(token, 'case') && !is(tokens[at - 1], 'end'))) depth++;
      if (depth > 0 && is(token, 'end') && !is(tokens[at + 1], 'if', 'for', 'while', 'loop', 'repeat'))
        depth--;
      if (is(token, 'declare') && startsStatement(tokens, at)) isDeclaring = true;
      if (depth > 0) isDeclaring = false;
    }
    if (depth === 0 && !isDeclaring && is(token, ';')) statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((each) => each.length > 0);
}

export function startsStatement(tokens: Token[], at: number): boolean {
  return at === 0 || is(tokens[at - 1], ';', 'as', 'then', 'else', 'do', 'begin');
}

function opensBlock(tokens: Token[], at: number): boolean {
  if (is(tokens[at], 'begin') && is(tokens[at + 1], 'atomic')) return true;
  if (!is(tokens[at], 'begin') || !startsStatement(tokens, at)) return false;
  const next = tokens[at + 1];
  const isTransaction = !next || is(next, ';', 'transaction', 'work', 'name');
  return !isTransaction && !is(next, ',', ')', 'from');
}

/** The statements inside a Snowflake block or EXECUTE IMMEDIATE that only runs them in order. Any other stays as it is. */
export function unwrapBlock(tokens: Token[]): Token[][] {
  const [first, second, script] = tokens;
  if (
    is(first, 'execute') &&
    is(second, 'immediate') &&
    script?.text.startsWith('$$') &&
    tokens.length === 3
  ) {
    const inside = codeTokens(script.text.slice(2, -2), 'snowflake');
    const placed = inside.map((token) => ({ ...token, start: token.start + script.start + 2 }));
    return split(placed, true).flatMap(unwrapBlock);
  }
  if (!opensBlock(tokens, 0) || !is(tokens.at(-1), 'end')) return [tokens];
  const inner = split(tokens.slice(1, -1), true).flatMap(unwrapBlock);
  const [verb, value, more] = inner.at(-1) ?? [];
  if (is(verb, 'return') && value?.text.startsWith("'") && !more) inner.pop();
  return inner.some(([each]) => is(each, ...SCRIPTING)) ? [tokens] : inner;
}
