// SQL by which a patch could reach a database server's files, other servers or other roles, or hide code in a string.
import { WAREHOUSE_TYPES } from '../../lib/warehouses/registry.js';
import { findClosingBracket } from '../sql/names.js';
import { is, toIdentifier, type Token } from '../sql/tokens.js';

const UNSAFE_NAMES = WAREHOUSE_TYPES.flatMap(({ unsafeNames }) => unsafeNames ?? []);
const SERVER_OBJECT =
  /^(create|alter|drop) (or replace )?((trusted|procedural|constraint|event) )*(extension|server|foreign|trigger|rule|policy|publication|subscription|language|cast|operator|tablespace|system|group|owned|default privileges)\b/i;
const GRANTS_ACCESS =
  /^(alter (database \S+ (set|reset)|function|routine|procedure)|drop (user|role))\b|^alter .*\b(owner to|row level security|(dis|en)able (\w+ )?(trigger|rule))\b|^(create|alter) .*\b(security definer|authorization \w)/i;
const PSQL_COMMAND =
  /^(!|g|gx|gexec|gset|i|ir|include\w*|o|out|copy|set|setenv|c|connect|w|write|e|edit|lo_\w+)$/;

export function changesServer(statement: string): boolean {
  return SERVER_OBJECT.test(statement) || GRANTS_ACCESS.test(statement);
}

/** The body of a function that names its language. Absent for any other statement, and empty if it cannot be read as SQL. */
export function findFunctionBody(tokens: Token[]): string | undefined {
  const isFunction = is(tokens[0], 'create') && tokens.slice(1, 4).some((token) => is(token, 'function'));
  const languages = tokens.filter((_, at) => is(tokens[at - 1], 'language'));
  if (!isFunction || languages.length === 0) return undefined;
  if (!languages.every(({ text }) => /^'?sql'?$/i.test(text))) return '';
  const [body, ...others] = tokens.filter(({ kind }, at) => kind === 'string' && is(tokens[at - 1], 'as'));
  return body && (others.length > 0 ? '' : (/^(\$[^$]*\$)([^]*)\1$/.exec(body.text)?.[2] ?? ''));
}

/** Each with its arguments, so that an existing call cannot be pointed elsewhere. `(path).name` is a call too. */
export function findUnsafeNames(tokens: Token[]): Token[][] {
  return tokens.flatMap((token, at) => {
    const name = toIdentifier(token) ?? '';
    const isCall = is(tokens[at + 1], '(');
    const isUnsafe = UNSAFE_NAMES.some(
      ({ anywhere, called }) => anywhere.test(name) || (isCall && called.test(name)),
    );
    return isUnsafe ? [tokens.slice(at, (isCall ? findClosingBracket(tokens, at + 1) : at) + 1)] : [];
  });
}

/** Escapes that spell a name or move the end of a string, and the commands that psql runs on its own machine. */
export function findEscapes(tokens: Token[]): Token[][] {
  return tokens.flatMap((token, at) => {
    const [next, third] = [tokens[at + 1], tokens[at + 2]];
    if (is(token, 'u') && is(next, '&') && third?.kind === 'quoted') return [tokens.slice(at, at + 3)];
    // A string on the next line continues this one, with its escapes.
    const isContinued = /^e'/i.test(token.text) && next?.kind === 'string';
    return isContinued || (is(token, '\\') && PSQL_COMMAND.test(next?.text ?? ''))
      ? [tokens.slice(at, at + 2)]
      : [];
  });
}

/** A CTE that changes rows. */
export function findWritingCtes(tokens: Token[]): Token[][] {
  return tokens.flatMap((token, at) =>
    is(token, 'insert', 'update', 'delete', 'merge') &&
    is(tokens[at - 1], '(') &&
    is(tokens[at - 2], 'as', 'materialized')
      ? [tokens.slice(at, at + 2)]
      : [],
  );
}
