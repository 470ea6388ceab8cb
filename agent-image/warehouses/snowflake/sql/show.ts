// The forms of SHOW whose answer the sandbox changes.
import { is, type Token } from '../../../sql/tokens.js';
import { joinWords } from './hazards.js';
import { nameAt, type NameReference, stringValue } from './references.js';

export interface ShowPlan {
  does: 'show';
  text: string;
  /** Such as `tables` or `user functions`. */
  what: string;
  /** The table or view that it is about. */
  relation?: NameReference;
  /** The schema that it lists. Without a name, the current one. */
  schema?: { name?: NameReference };
  like?: string;
  startsWith?: string;
  limit?: number;
  /** It lists the names after this one. */
  from?: string;
}

const OTHER_SCOPES = 'account database session user role share warehouse task class application'.split(' ');
const RELATION_WORDS = 'table view dynamic materialized iceberg external'.split(' ');
const FILTERS = ['like', 'starts', 'limit'];

export function planShow(text: string, tokens: Token[]): ShowPlan {
  const scope = tokens.findIndex((token) => is(token, 'in', 'on', 'for'));
  const end = tokens.findIndex((token, at) => at === scope || is(token, ...FILTERS));
  const what = joinWords(tokens.slice(is(tokens[1], 'terse') ? 2 : 1, end < 0 ? undefined : end));
  const after = (word: string, kind: Token['kind'] = 'string') => {
    const value = tokens.find((token, at) => token.kind === kind && is(tokens[at - 1], word));
    return value && (kind === 'string' ? stringValue(value) : value.text);
  };
  const limit = after('limit', 'number');
  return {
    does: 'show',
    text,
    what,
    ...(scope < 0 ? { schema: {} } : readScope(tokens, scope + 1, what)),
    like: after('like'),
    startsWith: after('with'),
    limit: limit === undefined ? undefined : Number(limit),
    from: after('from'),
  };
}

function readScope(tokens: Token[], start: number, what: string): Pick<ShowPlan, 'relation' | 'schema'> {
  let at = start;
  const isKeyword = (words: string[]) => is(tokens[at], ...words) && !is(tokens[at + 1], '.');
  if (isKeyword(OTHER_SCOPES)) return {};
  if (isKeyword(['schema'])) {
    at++;
    return { schema: { name: isKeyword(FILTERS) ? undefined : nameAt(tokens, at) } };
  }
  while (isKeyword(RELATION_WORDS)) at++;
  const name = nameAt(tokens, at);
  if (at === start && !/^(grants|columns|\w+ keys)$/.test(what))
    return /^(schemas|future grants)$/.test(what) ? {} : { schema: { name } };
  // Any other word before the name is another kind of object.
  return name?.next === tokens.length ? { relation: name } : {};
}
