// Reads a procedure's body as a list of statements that always run, once each and in order.
import { splitTokens } from '../../../sql/statements/split.js';
import { codeTokens, is, type Token } from '../../../sql/tokens.js';
import { NotPlain } from './definitions.js';

export interface BodyStatement {
  /** `skip` changes no row when all goes well: a RETURN, a handler, or the start or end of a transaction. */
  does: 'run' | 'declare' | 'assign' | 'skip';
  /** Without LET. */
  tokens: Token[];
}

const CONTROL_FLOW =
  'if case for while repeat loop break exit continue iterate raise open fetch close async await cancel rollback'.split(
    ' ',
  );

/** Throws `NotPlain` with what the body has instead, such as "uses IF". */
export function readPlainBody(body: string): BodyStatement[] {
  const statements = splitTokens(codeTokens(body, 'snowflake')).flatMap((tokens) => flatten(tokens, false));
  const returnAt = statements.findIndex(({ tokens }) => is(tokens[0], 'return'));
  if (returnAt >= 0 && statements.slice(returnAt).some(({ does }) => does !== 'skip'))
    throw new NotPlain('returns before its last statement');
  return statements;
}

function flatten(tokens: Token[], isNested: boolean): BodyStatement[] {
  const [first, second] = tokens;
  const isTransaction = is(second, 'transaction', 'work', 'name') || !second;
  if (is(first, 'declare') || (is(first, 'begin') && !isTransaction)) return flattenBlock(tokens, isNested);
  if (is(first, 'execute') && is(second, 'immediate')) throw new NotPlain('runs dynamic SQL');
  if (is(first, ...CONTROL_FLOW)) throw new NotPlain(`uses ${first?.text.toUpperCase()}`);
  if (is(first, 'return') && tokens.some((token) => is(token, 'select', 'table')))
    throw new NotPlain('returns the result of a query');
  if (is(first, 'begin', 'start', 'commit', 'return', 'null')) return [{ does: 'skip', tokens }];
  if (is(first, 'let')) return [declaration(tokens.slice(1))];
  return [{ does: is(second, ':=') ? 'assign' : 'run', tokens }];
}

function flattenBlock(tokens: Token[], isNested: boolean): BodyStatement[] {
  const begin = tokens.findIndex((token) => is(token, 'begin'));
  if (begin < 0 || !is(tokens.at(-1), 'end')) throw new NotPlain('has a block that midwatch cannot read');
  const inside = splitTokens(tokens.slice(begin + 1, -1));
  const handlerAt = inside.findIndex(([first]) => is(first, 'exception'));
  const handlers = handlerAt < 0 ? [] : inside.splice(handlerAt);
  if (!alwaysRaises(handlers)) throw new NotPlain('has an exception handler that can hide an error');
  const statements = [
    ...splitTokens(tokens.slice(1, begin)).map(declaration),
    ...inside.flatMap((each) => flatten(each, true)),
    ...handlers.map((each): BodyStatement => ({ does: 'skip', tokens: each })),
  ];
  if (isNested && statements.some(({ does }) => does === 'declare'))
    throw new NotPlain('declares a variable in a nested block');
  return statements;
}

function declaration(tokens: Token[]): BodyStatement {
  if (is(tokens[1], 'cursor', 'resultset')) throw new NotPlain(`uses a ${tokens[1]?.text.toUpperCase()}`);
  return { does: is(tokens[1], 'exception') ? 'skip' : 'declare', tokens };
}

/** Each WHEN clause must end with RAISE, and have no other way out. */
function alwaysRaises(statements: Token[][]): boolean {
  const startsClause = (tokens: Token[] | undefined) => !tokens || is(tokens[0], 'exception', 'when');
  return statements.every((tokens, at) => {
    const [verb] = startsClause(tokens)
      ? tokens.slice(tokens.findIndex((token) => is(token, 'then')) + 1)
      : tokens;
    if (startsClause(statements[at + 1])) return is(verb, 'raise');
    return !tokens.some((token) => is(token, 'return')) && !is(verb, 'if', 'case', 'begin');
  });
}
