import { distance } from 'fastest-levenshtein';

const WORD = /[\p{L}_][\p{L}\p{N}_$]*/gu;
/** In a shorter name, two edits often give another real name, as with `min_price` and `max_price`. */
const LONG_NAME = 12;

export const splitWords = (text: string): string[] => text.match(WORD) ?? [];
export const wordSet = (text: string) => new Set(splitWords(text.toLowerCase()));

export function findWords(text: string) {
  return [...text.matchAll(WORD)].map(({ 0: word, index }) => ({
    word,
    start: index,
    end: index + word.length,
  }));
}

/** How many keys were mistyped, if `typed` may be a typo of `meant`. Two swapped letters count as one. */
export function countTypos(typed: string, meant: string): number | undefined {
  const [a, b] = [typed.toLowerCase(), meant.toLowerCase()];
  const digits = (word: string) => word.replace(/\D/g, '');
  if (Math.abs(a.length - b.length) > 2 || Math.max(a.length, b.length) < 3 || typed === meant)
    return undefined;
  const at = a.split('').findIndex((letter, index) => letter !== b[index]);
  const isSwap = at >= 0 && a.slice(0, at) + a.charAt(at + 1) + a.charAt(at) + a.slice(at + 2) === b;
  // `line1` and `line2` are two names.
  if (!isSwap && digits(a) && digits(b) && a.length === b.length && digits(a) !== digits(b)) return undefined;
  const typos = isSwap ? 1 : distance(a, b);
  return typos <= (b.length < LONG_NAME ? 1 : 2) ? typos : undefined;
}

export function lineAt(text: string, at: number): string {
  return text.slice(text.lastIndexOf('\n', at) + 1).split(/\r?\n/, 1)[0] ?? '';
}
