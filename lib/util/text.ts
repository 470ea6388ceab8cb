import { stripVTControlCharacters } from 'node:util';
import { closest, distance } from 'fastest-levenshtein';

/** Control characters other than newline and tab, and bidirectional overrides. */
export const CONTROLS = /[^\P{Cc}\n\t]|[\u202A-\u202E\u2066-\u2069]/gu;

/** Removes terminal escape sequences and replaces CONTROLS, so that untrusted text is safe to display. */
export function stripControls(text: string, replacement = ''): string {
  return stripVTControlCharacters(text).replaceAll('\r\n', '\n').replace(CONTROLS, replacement);
}

export function number(amount: number): string {
  return amount.toLocaleString('en-US');
}

/** Thousands separators for a number that is kept as text, so that no digit is lost. */
export function groupDigits(amount: string): string {
  return amount.replace(/(?<=^-?)\d{4,60}(?=$|\.)/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','));
}

export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${number(amount)} ${amount === 1 ? noun : plural}`;
}

/** Truncates to `limit` UTF-16 units, never inside a surrogate pair. */
export function clip(text: string, limit: number): string {
  return text.length <= limit ? text : `${text.slice(0, limit - 1).replace(/[\uD800-\uDBFF]$/, '')}…`;
}

export function withoutBom(text: string): string {
  return text.replace(/^\uFEFF/, '');
}

/** ` Did you mean "x"?` when one of `known` is close to `typed`, else nothing. */
export function didYouMean(typed: string, known: readonly string[]): string {
  if (known.length === 0 || typed.length > 200) return '';
  const guess = closest(typed.toLowerCase(), known);
  const isClose = distance(typed.toLowerCase(), guess.toLowerCase()) <= Math.max(2, typed.length / 3);
  return isClose ? ` Did you mean "${guess}"?` : '';
}

export function shellQuote(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
