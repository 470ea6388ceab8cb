import { DAY_MS } from '../../../../lib/util/time.js';
import { findFilters, isStored, looksLikeTime, type WhereFilter } from '../analysis/filters.js';
import { resolveTable } from '../analysis/lineage.js';
import { hasCommentOrJinja, matchCase, snippet, textAt } from '../edits.js';
import { buildGuard } from '../guards.js';
import type { Model } from '../project/project.js';
import type { Hit, SmellRule } from '../rule.js';
import type { Expr } from '../syntax/tree.js';
import { findColumns, isOperator, walkExpr } from '../syntax/walk.js';

const AS_TEXT = /^(to_char|to_varchar|strftime|left|substr|substring)$/;

export const functionOnFilter: SmellRule = {
  name: 'function-on-filter',
  summary:
    'A filter wraps a time column in a function, which can keep the warehouse from pruning partitions.',
  *find(context) {
    const { model } = context;
    for (const filter of findFilters(context)) {
      const { select, term, subject } = filter;
      const [column, ...others] = findColumns(term);
      if (!column || others.length > 0 || !subject.args.includes(column) || !isStored(column, select, model))
        continue;
      if (walkExpr(term).some(({ query }) => query)) continue;
      const period = findPeriod(filter);
      const isText =
        AS_TEXT.test(subject.name) ||
        (isOperator(subject, 'cast') && /char|text|string/.test(subject.detail ?? ''));
      const isOpaque =
        /^(date_?diff|timestampdiff)$/.test(subject.name) || (isText && looksLikeTime(column.name));
      if (!period && !isOpaque && truncationUnit(subject) !== 'year') continue;
      yield {
        at: term,
        reason: `The filter is on ${snippet(model, subject)} and not on \`${column.name}\` itself, which can keep the warehouse from pruning partitions on that column.${isOpaque ? '' : ' Some warehouses can still prune with this function, so check the partitions scanned.'}`,
        remedy: 'Compare the bare column with the start and the end of the period, allowing for time zones.',
        keepsRows: 'data',
        ...(period && buildRewrite(filter, column, period, model)),
      };
    }
  },
};

function truncationUnit({ kind, name, args: [first, second], detail }: Expr): 'year' | 'day' | undefined {
  if (name === 'cast') return detail === 'date' ? 'day' : undefined;
  if (kind !== 'call') return undefined;
  if (!second) return name === 'year' ? 'year' : ['date', 'to_date'].includes(name) ? 'day' : undefined;
  const part = first?.name.replaceAll("'", '').toLowerCase();
  if (name === 'date_trunc') return part === 'day' ? 'day' : undefined;
  return ['extract', 'date_part'].includes(name) && part === 'year' ? 'year' : undefined;
}

/** The first day of the year or day that the filter names, and the first day after it. */
function findPeriod({ subject, operator, bound }: WhereFilter): [string, string] | undefined {
  const unit = ['in', 'between'].includes(operator) ? undefined : truncationUnit(subject);
  const text = (isOperator(bound, 'cast') && bound.detail === 'date' ? bound.args[0] : bound)?.name ?? '';
  if (unit === 'year' && /^[12]\d{3}$/.test(text)) return [`${text}-01-01`, `${Number(text) + 1}-01-01`];
  const time = unit === 'day' && /^'[12]\d{3}-\d\d-\d\d'$/.test(text) ? Date.parse(text.slice(1, -1)) : NaN;
  return Number.isNaN(time)
    ? undefined
    : [text.slice(1, -1), new Date(time + DAY_MS).toISOString().slice(0, 10)];
}

function buildRewrite(
  filter: WhereFilter,
  column: Expr,
  [first, next]: [string, string],
  model: Model,
): Pick<Hit, 'splices' | 'guard'> {
  const { select, term, operator } = filter;
  const [name, table] = [textAt(model, column), resolveTable(column, select)];
  if (!table || hasCommentOrJinja(model, term)) return {};
  const text = {
    '=': `${name} >= '${first}' ${matchCase(model, select, 'and')} ${name} < '${next}'`,
    '>=': `${name} >= '${first}'`,
    '>': `${name} >= '${next}'`,
    '<': `${name} < '${first}'`,
    '<=': `${name} < '${next}'`,
  }[operator];
  const rows = `select (${textAt(model, term)}) as by_function, (${text}) as by_range from ${textAt(model, table)}`;
  const comment =
    'The range replaces a function, and the two can part for text or for values with their own time zone';
  const check = 'select * from guarded where by_function is distinct from by_range';
  const guard = buildGuard(model, [table], rows, check, comment);
  // `where(...)` may have had no space before its bracket.
  const space = /\w/.test(model.text[term.start - 1] ?? '') ? ' ' : '';
  return guard && text ? { guard, splices: [{ start: term.start, end: term.end, text: space + text }] } : {};
}
