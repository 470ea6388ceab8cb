// The options of a table or a view that the sandbox's version of it cannot have.
import { findClosingBracket, outermost } from '../../../sql/names.js';
import { is, type Splice, type Token, tokenEnd } from '../../../sql/tokens.js';
import { joinWords } from './hazards.js';
import { nameAt } from './references.js';

/** For a pattern over lower-case words. */
export const POLICY = '(masking|row access|aggregation|projection|join|privacy|storage lifecycle) policy';
/** A transient table keeps at most this much history. */
export const MAX_RETENTION_DAYS = 1;

const STARTS_POLICY = new RegExp(`^${POLICY} `);
const BEFORE_COLUMNS = ['using', 'on', 'entity', 'key', 'allowed', 'join', 'keys'];

/** The index of the AS before a definition's query, or -1. */
export function findQueryKeyword(tokens: Token[], from: number): number {
  const as = outermost(tokens, from, 'as');
  const isUser = is(tokens[as - 1], 'execute') && is(tokens[as + 1], 'user');
  return isUser ? outermost(tokens, as + 1, 'as') : as;
}

/** Policies, tags and contacts, which the role may not apply. */
export function removeGovernance(tokens: Token[]): Splice[] {
  return tokens.flatMap((token, at) => {
    const end = findGovernanceEnd(tokens, at);
    const first = is(tokens[at - 1], 'with') ? tokens[at - 1] : token;
    return end === undefined ? [] : [{ start: first?.start ?? 0, end: tokenEnd(tokens[end]), text: '' }];
  });
}

/** The index of the last token of the clause that starts here. */
function findGovernanceEnd(tokens: Token[], at: number): number | undefined {
  const isList = is(tokens[at], 'tag') || (is(tokens[at], 'contact') && is(tokens[at - 1], 'with'));
  if (isList && is(tokens[at + 1], '(')) return findClosingBracket(tokens, at + 1);
  const keywords = STARTS_POLICY.exec(joinWords(tokens.slice(at, at + 4)))?.[0];
  const name = keywords && nameAt(tokens, at + keywords.trim().split(' ').length);
  if (!name) return undefined;
  let open = name.next;
  while (is(tokens[open], ...BEFORE_COLUMNS)) open++;
  return is(tokens[open], '(') ? findClosingBracket(tokens, open) : name.next - 1;
}

export function capRetention(tokens: Token[]): Splice[] {
  return tokens
    .filter((_, at) => is(tokens[at - 2], 'data_retention_time_in_days') && is(tokens[at - 1], '='))
    .filter(({ text }) => Number(text.replaceAll("'", '')) > MAX_RETENTION_DAYS)
    .map((days) => ({ start: days.start, end: tokenEnd(days), text: String(MAX_RETENTION_DAYS) }));
}

/** A materialized view may be clustered, and the plain view that stands for it may not. */
export function removeClustering(tokens: Token[]): Splice[] {
  const at = outermost(tokens, 0, 'cluster');
  if (!is(tokens[at + 1], 'by')) return [];
  const open = at + (is(tokens[at + 2], 'linear') ? 3 : 2);
  return [
    { start: tokens[at]?.start ?? 0, end: tokenEnd(tokens[findClosingBracket(tokens, open)]), text: '' },
  ];
}
