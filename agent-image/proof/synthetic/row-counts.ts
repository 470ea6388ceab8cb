// The numbers that a query compares a count of rows with. Large ones are lowered, so that a few rows can exceed them.
import type { Grammar } from '../../sql/parser.js';
import { codeTokens, is, splice, tokenSpan } from '../../sql/tokens.js';
import { listConstants, listWords } from './candidates.js';
import type { Condition } from './conditions.js';

const MAX_UNCHANGED = 12;
const LIMITS = ['limit', 'offset', 'top', 'fetch', 'first', 'next'];
const COMPARISONS = ['<', '<=', '>', '>=', '=', '<>', '!=', 'between', 'and'];
const COUNTS = /^(count(_?if|_star)?|row_number|rank|dense_rank)$/;

export interface RowCount {
  written: number;
  lowered: number;
  isLimit: boolean;
  isChanged: boolean;
}

/** From least to greatest. Lowering keeps their order, and which of them are neighbours. */
export function findRowCounts(conditions: Condition[]): RowCount[] {
  let isAfterCount = false;
  const found = conditions.flatMap(({ pieces, isChanged }) => {
    const words = listWords(pieces);
    const isLimit = LIMITS.includes(words[0] ?? '');
    // A window's clauses come between its function and the comparison.
    isAfterCount =
      words.some((word) => COUNTS.test(word)) || (isAfterCount && /^(partition|order)$/.test(words[0] ?? ''));
    const comparison = pieces.findLastIndex(
      (piece) => typeof piece === 'string' && piece !== 'and' && COMPARISONS.includes(piece),
    );
    const counted = isLimit
      ? isChanged
        ? pieces.slice(0, 4)
        : []
      : isAfterCount && comparison >= 0
        ? pieces
        : [];
    const numbers = listConstants(counted).numbers.filter((value) => Number.isInteger(value) && value > 0);
    return numbers.map((written) => ({ written, isLimit, isChanged }));
  });
  let last = { written: 0, lowered: 0 };
  return found
    .sort((a, b) => a.written - b.written)
    .map((count) => {
      const { written } = count;
      const lowered = written <= MAX_UNCHANGED ? written : last.lowered + Math.min(3, written - last.written);
      last = { written, lowered };
      return { ...count, lowered };
    });
}

export function lowerRowCounts(sql: string, counts: RowCount[], grammar: Grammar): string {
  const tokens = codeTokens(sql, grammar);
  const splices = tokens.flatMap((token, at) => {
    const count =
      token.kind === 'number' &&
      counts.find(({ written }) => written === Number(token.text.replaceAll('_', '')));
    const isBound = is(tokens[at - 1], ...LIMITS, ...COMPARISONS) || is(tokens[at + 1], ...COMPARISONS);
    return count && isBound ? [{ ...tokenSpan([token]), text: String(count.lowered) }] : [];
  });
  return splice(sql, splices);
}
