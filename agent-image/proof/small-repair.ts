import { distance } from 'fastest-levenshtein';
import type { Repository, Revision } from '../repo/repository.js';
import type { Grammar } from '../sql/parser.js';
import { findSelectsInBranches } from '../sql/selects.js';
import { codeTokens, is, toIdentifier } from '../sql/tokens.js';

/** `syntax` cannot change what the author meant. `spelling`, which includes brackets, can if it is wrong. */
export type SmallRepair = 'syntax' | 'spelling';

const SYNTAX = /^([,{}%'":;]|end|as|by|then|on|endif|endfor|endmacro)$/i;
const BRACKETS = /^[()[\].]$/;
const MAX_HUNKS = 6;

export function isNearMiss(a: string, b: string): boolean {
  return (
    distance(a.toLowerCase(), b.toLowerCase()) <= Math.max(2, Math.floor(a.length / 5)) &&
    Math.min(a.length, b.length) > 2
  );
}

/** Whether a patch only fixes a typo, and of which kind. */
export async function classifySmallRepair(
  repository: Repository,
  from: Revision,
  to: Revision,
): Promise<SmallRepair | undefined> {
  const words = ['--word-diff=porcelain', '--word-diff-regex=[[:alnum:]_]+|[^[:space:]]'];
  const diff = await repository.compare(from, to, ['--unified=0', ...words]);
  if (/^(new|deleted) file/m.test(diff)) return undefined;
  const body = diff.replace(/^diff --git[^]*?(?=^@@)/gm, '');
  const hunks = [...body.matchAll(/(?:^-(.*)\n)(?:^\+(.*)\n)?|^\+(.*)\n/gm)];
  let repair: SmallRepair = 'syntax';
  for (const [, removed = '', replacing = '', inserted = ''] of hunks) {
    const [removedWords = [], addedWords = []] = [removed, replacing + inserted].map((text) =>
      (text.match(/\w+|\S/g) ?? []).filter((word) => !SYNTAX.test(word)),
    );
    if (removedWords.length + addedWords.length > 0) repair = 'spelling';
    const [old = [], now = []] = [removedWords, addedWords].map((list) =>
      list.filter((word) => !BRACKETS.test(word)),
    );
    const isTypo = (word: string, at: number) => !/^\d/.test(word) && isNearMiss(word, now[at] ?? '');
    if (old.length !== now.length || !old.every(isTypo)) return undefined;
  }
  return hunks.length <= MAX_HUNKS ? repair : undefined;
}

/** The columns and constants that a file had and the patched one lacks. Reverting a refactor loses none. */
export function findDroppedNames(before: string, after: string, grammar: Grammar): string[] {
  const kept = new Set(codeTokens(after, grammar).map(toIdentifier));
  const [old = [], now = []] = [before, after].map((sql) => {
    const selects = findSelectsInBranches(sql, grammar);
    const read = new Set(selects.flatMap(({ tokens }) => tokens.map(({ start }) => start)));
    const tokens = codeTokens(sql, grammar);
    // The file may be one that does not parse. There, a name that ends an entry of a list may be a column.
    const unread = tokens.filter((token, at) => !read.has(token.start) && is(tokens[at + 1], ',', 'from'));
    return [
      ...selects.flatMap(({ items }) => items.flatMap(({ names }) => names)),
      ...unread.flatMap((token) => toIdentifier(token) ?? []).filter((name) => !kept.has(name)),
      ...tokens.flatMap(({ kind, text }) => (kind === 'number' || kind === 'string' ? [text] : [])),
    ];
  });
  const isTypo = (word: string) =>
    /^\p{L}/u.test(word) && now.some((other) => !old.includes(other) && isNearMiss(word, other));
  return [...new Set(old.filter((word) => !now.includes(word) && !isTypo(word)))];
}
