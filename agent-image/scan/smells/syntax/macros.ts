// The mask puts a name in the place of every macro. That parses only where the macro renders a value or a table.
import { MASK } from '../../../sql/jinja-mask.js';
import { findClosingBracket } from '../../../sql/names.js';
import { is, type Token, tokenEnd, words } from '../../../sql/tokens.js';
import { keyOf, SET_OPERATORS } from './layout.js';
import type { Span } from './tree.js';

/** Never a bare column or alias. */
export const RESERVED = words(`
  select from where group having qualify order union intersect except minus on using join inner cross natural
  when then else and or not in is as with between like ilike rlike by distinct lateral case`);
const BEFORE_VALUE = words('all limit offset interval over values top zone escape recursive');
const CLAUSES = words('select from join on where group order with having qualify');
const AFTER_LIST = words(') ] ; from where group having qualify order union except intersect');
/** What the parser is shown for a macro that renders a whole query. */
const SOME_QUERY = 'select 0';
const SOME_FILTER = 'where 0';

export interface Fitted {
  /** The tokens to lay the parser's tree over. */
  tokens: Token[];
  /** The same, as the parser is to see them. */
  shown: Token[];
  /** The macros that stand for a clause, a CTE, a query or the rest of one. */
  skipped: Span[];
}

const isMacro = (token: Token | undefined) => token?.kind === 'word' && token.text.includes(MASK);

function isName(token: Token | undefined): boolean {
  const key = keyOf(token);
  return token?.kind === 'quoted' || (token?.kind === 'word' && !RESERVED.has(key) && !BEFORE_VALUE.has(key));
}

export function endsValue(token: Token | undefined): boolean {
  return (
    isName(token) || token?.kind === 'string' || token?.kind === 'number' || [')', ']'].includes(keyOf(token))
  );
}

/** Drops the macros that stand for more than a value, and the commas that a loop leaves when it runs once. */
export function fitMacros(source: Token[]): Fitted {
  const fitted: Fitted = { tokens: [], shown: [], skipped: [] };
  /** For each open bracket, the keyword of the clause that it has reached. `query` is where one must start. */
  const clauses = ['query'];
  let distinctEnd = -1;
  for (const [at, token] of source.entries()) {
    if (is(token, 'distinct') && is(source[at + 1], 'on'))
      distinctEnd = findClosingBracket(source, at + 2) + 1;
    const place = {
      clause: clauses.at(-1) ?? '',
      before: at === distinctEnd ? undefined : fitted.tokens.at(-1),
      next: source.slice(at + 1, at + 3),
    };
    const isSpare =
      token.text === ','
        ? isSpareComma(place)
        : is(token, 'with') && isMacro(place.next[0]) && startsSelect(place);
    const text = isSpare ? '' : isMacro(token) ? standInFor(token, place) : undefined;
    if (text !== undefined && !isSpare) fitted.skipped.push({ start: token.start, end: tokenEnd(token) });
    const shown = text === undefined ? [token] : respell(token, text);
    fitted.shown.push(...shown);
    fitted.tokens.push(...(text === SOME_QUERY ? [token] : shown));

    const key = keyOf(place.before) === '.' ? '' : (text ?? keyOf(token));
    if (key === '(') clauses.push(place.clause === 'with' && keyOf(place.before) === 'as' ? 'query' : '');
    else if (key === ')' && clauses.length > 1) clauses.pop();
    else if (SET_OPERATORS.has(key) && keyOf(place.before) !== '*') clauses.splice(-1, 1, 'query');
    else if (
      key === SOME_QUERY ||
      (CLAUSES.has(key) && !(['from', 'on'].includes(key) && is(place.before, 'distinct')))
    )
      clauses.splice(-1, 1, key);
  }
  return fitted;
}

function respell({ start }: Token, text: string): Token[] {
  return Array.from(text.matchAll(/,|[^ ,]+/g), ({ 0: part, index }) => ({
    kind: part === ',' ? 'symbol' : part === '0' ? 'number' : 'word',
    text: part,
    start: start + index,
  }));
}

interface Place {
  clause: string;
  /** The last token that was kept, unless it ends DISTINCT ON. */
  before: Token | undefined;
  /** The next two tokens. */
  next: Token[];
}

const startsSelect = ({ next: [next, second] }: Place) => is(isMacro(next) ? second : next, 'select');

function isSpareComma(place: Place): boolean {
  const {
    clause,
    before,
    next: [next],
  } = place;
  if (!next || AFTER_LIST.has(keyOf(next))) return true;
  if (clause !== 'with') return false;
  return startsSelect(place) || [',', 'with'].includes(keyOf(before));
}

/** What the parser is shown in a macro's place. `undefined` leaves it as a name. */
function standInFor({ text }: Token, { clause, before, next: [next, second] }: Place): string | undefined {
  const startsCte = isName(next) && keyOf(second) === 'as';
  const asQuery = text.length >= SOME_QUERY.length ? SOME_QUERY : undefined;
  if (clause === 'query') {
    if (keyOf(next) === ',' || startsCte) return 'with';
    return isMacro(next) || ['select', 'with'].includes(keyOf(next)) ? '' : asQuery;
  }
  if (clause === 'with') {
    if (keyOf(next) === 'as') return undefined;
    if (keyOf(before) === ')' && (!next || keyOf(next) === ')' || SET_OPERATORS.has(keyOf(next))))
      return asQuery;
    return keyOf(before) === ')' && startsCte ? ',' : '';
  }
  const startsItem = keyOf(next) === 'case' || (isName(next) && !isMacro(next) && keyOf(next) !== 'end');
  if (endsValue(before) || (keyOf(before) === '*' && clause === 'select' && keyOf(next) === 'from')) {
    // After a table, a macro is more often a clause than an alias.
    if (clause === 'join' && ['on', 'using'].includes(keyOf(next))) return undefined;
    const startsFilter = ['from', 'join'].includes(clause) && ['and', 'or'].includes(keyOf(next));
    if (startsFilter && text.length >= SOME_FILTER.length) return SOME_FILTER;
    return clause === 'select' && startsItem ? ',' : '';
  }
  // A macro among the columns may write its own comma.
  const writesComma =
    keyOf(next) === 'case' || (startsItem && ['.', '(', 'as', '::'].includes(keyOf(second)));
  return clause === 'select' && writesComma ? `${text.slice(0, -1)},` : undefined;
}
