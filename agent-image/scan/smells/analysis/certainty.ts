// A rule reports a finding only where unexpanded Jinja could not change the result.
import type { Model } from '../project/project.js';
import { type Body, overlaps, type Span, within } from '../syntax/tree.js';
import { findSelects } from '../syntax/walk.js';

export const hasUnknownJinja = ({ gaps }: Model) => gaps.some(({ kind }) => kind === 'unknown');
export const hasJinjaGap = ({ gaps }: Model, span: Span) => gaps.some((gap) => overlaps(gap, span));

/** All the SQL in the span was parsed, though some values may be unknown. */
export function isCertain({ gaps }: Model, span: Span): boolean {
  const isAround = (gap: Span) => within(span, gap) && gap.start < span.start;
  return gaps.every((gap) => gap.kind === 'value' || !overlaps(gap, span) || isAround(gap));
}

/** As `isCertain`, but a WHERE clause may be optional or come from macros: filtering keeps a key unique. */
export function hasCertainShape(model: Model, body: Body): boolean {
  const gaps = model.gaps.filter((gap) => gap.kind !== 'value' && overlaps(gap, withTrailer(model, body)));
  if (gaps.length === 0) return true;
  const filters = findSelects(body).flatMap(({ tables, where }) => (where ? [{ tables, where }] : []));
  return gaps.every((gap) => {
    if (gap.kind === 'optional' && gap.start < body.start && body.end < gap.end) return true;
    return filters.some(({ tables, where }) => {
      const last = tables.at(-1);
      if (!last || gap.start < (last.join ?? last).end) return false;
      return gap.kind === 'optional'
        ? /^\s*(\{%[^%]*%\})?$/.test(model.text.slice(where.end, gap.end))
        : within(gap, where);
    });
  });
}

/** Extends the span over the Jinja right after it, which may add a clause. */
export function withTrailer({ gaps, text }: Model, { start, end }: Span): Span {
  const next = gaps.filter((gap) => gap.start >= end).toSorted((a, b) => a.start - b.start)[0];
  if (!next || next.start - end >= 2000) return { start, end };
  const between = text.slice(end, next.start).replace(/--.*|\/\*[^]*?\*\/|\{#[^]*?#\}/g, '');
  return { start, end: between.trim() === '' ? next.end : end };
}
