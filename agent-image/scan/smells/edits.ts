// Source edits that keep the file's formatting.
import { hasJinjaGap } from './analysis/certainty.js';
import { type Splice, tokenize } from '../../sql/tokens.js';
import type { Model } from './project/project.js';
import type { Span } from './syntax/tree.js';

export const textAt = ({ text }: Model, { start, end }: Span) => text.slice(start, end);

/** For a message: on one line, short, and without comments. */
export function snippet(model: Model, span: Span): string {
  const text = textAt(model, span)
    .replace(/(^|\s)--.*/g, '')
    .replace(/\s+/g, ' ')
    .trim();
  return `\`${text.length > 70 ? `${text.slice(0, 69)}…` : text}\``;
}

/** `keywords`, in the letter case of the keyword at `start`. */
export function matchCase({ text }: Model, { start }: Span, keywords: string): string {
  return /[A-Z]{2}/.test(text.slice(start, start + 2)) ? keywords.toUpperCase() : keywords;
}

/** Removes the span with the space around it, and its lines if they become empty. */
export function removeSpan({ text }: Model, span: Span): Splice {
  let { start, end } = span;
  const isBlank = (at: number) => text[at] === ' ' || text[at] === '\t';
  while (isBlank(start - 1)) start--;
  while (isBlank(end)) end++;
  const lineEnd = /^\r?\n/.exec(text.slice(end, end + 2))?.[0];
  if (text[start - 1] === '\n')
    return lineEnd ? { start, end: end + lineEnd.length, text: '' } : { start: span.start, end, text: '' };
  // `select distinct(a)` must keep a space.
  const touchesNextToken = end === span.end && !/^[\s);]?$/.test(text.slice(end, end + 1));
  return { start: touchesNextToken ? span.start : start, end: span.end, text: '' };
}

/** Whether removing the span would lose a comment or Jinja other than a table's name. */
export function hasCommentOrJinja(model: Model, span: Span): boolean {
  return (
    hasJinjaGap(model, span) ||
    tokenize(textAt(model, span), 'duckdb').some(
      ({ kind, text }) => kind === 'comment' || text.startsWith('{%'),
    )
  );
}
