// A script's statements, each with its query set apart from the rest.
import type { ObjectKind } from '../../sandbox/objects.js';
import { dottedNameAt, outermost } from '../../sql/names.js';
import type { Grammar, Span } from '../../sql/parser.js';
import { readStatements, type Statement } from '../../sql/statements/index.js';
import { is } from '../../sql/tokens.js';
import { normalizeCode } from './change.js';

export interface OutlinedStatement {
  text: string;
  /** Both are normalized. `head` is all that is not the query. */
  head: string;
  query: string;
  /** `create` and `write` are about a table or a view, and `define` creates any other object. */
  does: 'create' | 'write' | 'define' | 'transaction' | 'nothing' | 'other';
  /** The table that it writes or indexes. */
  target?: string[];
  /** In lower case: the last part of the name of what it creates, writes or drops. */
  name?: string;
  defines?: ObjectKind;
  replaces: boolean;
}

const OBJECTS: Record<string, ObjectKind> = {
  schema: 'schema',
  index: 'index',
  sequence: 'sequence',
  macro: 'function',
  function: 'function',
  type: 'type',
};
const MODIFIERS = ['or', 'replace', 'temp', 'temporary', 'unique', 'secure'];

export function outlineScript(script: string, grammar: Grammar): OutlinedStatement[] {
  return readStatements(script, grammar).map((statement) => {
    const { start, end, tokens, query = findCreatedQuery(statement) } = statement;
    return {
      text: script.slice(start, end),
      head: normalizeCode(script.slice(start, query.start) + script.slice(query.end, end)),
      query: normalizeCode(script.slice(query.start, query.end)),
      replaces: is(tokens[2], 'replace'),
      ...classify(statement),
    };
  });
}

/** For a CREATE with columns or options before its AS. Empty for any other statement. */
function findCreatedQuery({ kind, tokens, end }: Statement): Span {
  const as = kind === 'create' ? outermost(tokens, 0, 'as') : -1;
  return { start: (as > 0 && tokens[as + 1]?.start) || end, end };
}

function classify(statement: Statement): Pick<OutlinedStatement, 'does' | 'target' | 'name' | 'defines'> {
  const {
    kind,
    tokens,
    writes: [write, ...others],
  } = statement;
  const [verb] = tokens;
  if (others.length > 0) return { does: 'other' };
  if (write)
    return { does: kind === 'create' ? 'create' : 'write', target: write.parts, name: write.parts.at(-1) };
  if (is(verb, 'begin', 'start', 'commit', 'end', 'rollback', 'abort')) return { does: 'transaction' };
  if (is(verb, 'comment') || (!statement.isUnknown && (kind === 'query' || kind === 'inspect')))
    return { does: 'nothing' };
  let at = 1;
  while (is(tokens[at], ...MODIFIERS)) at++;
  const defines = OBJECTS[tokens[at]?.text.toLowerCase() ?? ''];
  do at++;
  while (is(tokens[at], 'if', 'not', 'exists'));
  const name = defines && dottedNameAt(tokens, at);
  if (!name) return { does: 'other' };
  const table =
    defines === 'index' && is(tokens[name.next], 'on') ? dottedNameAt(tokens, name.next + 1) : undefined;
  return {
    does: is(verb, 'create') ? 'define' : 'other',
    defines,
    name: name.parts.at(-1),
    target: table?.parts,
  };
}
