import { DAY_MS } from '../../../../lib/util/time.js';
import { type Filter, filtersIn, isStored, looksLikeTime } from '../analysis/filters.js';
import { holdsMore, inCaseOf, shown, textAt } from '../edits.js';
import { over } from '../guards.js';
import type { Model } from '../project/project.js';
import type { Hit, Rule } from '../rule.js';
import type { Expr } from '../syntax/tree.js';
import { tableOf } from '../analysis/lineage.js';
import { columnsIn, isOperator, partsOf } from '../syntax/walk.js';

const AS_TEXT = /^(to_char|to_varchar|strftime|left|substr|substring)$/;

export const functionOnFilter: Rule = {
  name: 'function-on-filter',
  summary:
    'A filter wraps a time column in a function, which can keep the warehouse from pruning partitions.',
  *find(context) {
    const { model } = context;
    for (const filter of filtersIn(context)) {
      const { select, term, subject } = filter;
      const [column, ...others] = columnsIn(term);
      if (!column || others.length > 0 || !subject.args.includes(column) || !isStored(column, select, model))
        continue;
      if (partsOf(term).some(({ query }) => query)) continue;
      const period = periodOf(filter);
      const isText =
        AS_TEXT.test(subject.name) ||
        (isOperator(subject, 'cast') && /char|text|string/.test(subject.detail ?? ''));
      const isOpaque =
        /^(date_?diff|timestampdiff)$/.test(subject.name) || (isText && looksLikeTime(column.name));
      if (!period && !isOpaque && unitOf(subject) !== 'year') continue;
      yield {
        at: term,
        reason: `The filter is on ${shown(model, subject)} and not on \`${column.name}\` itself, which can keep the warehouse from pruning partitions on that column.${isOpaque ? '' : ' Some warehouses can still prune with this function, so check the partitions scanned.'}`,
        remedy: 'Compare the bare column with the start and the end of the period, allowing for time zones.',
        keepsRows: 'data',
        ...(period && rewriteOf(filter, column, period, model)),
      };
    }
  },
};

function unitOf({ kind, name, args: [first, second], detail }: Expr): 'year' | 'day' | undefined {
  if (name === 'cast') return detail === 'date' ? 'day' : undefined;
  if (kind !== 'call') return undefined;
  if (!second) return name === 'year' ? 'year' : ['date', 'to_date'].includes(name) ? 'day' : undefined;
  const part = first?.name.replaceAll("'", '').toLowerCase();
  if (name === 'date_trunc') return part === 'day' ? 'day' : undefined;
  return ['extract', 'date_part'].includes(name) && part === 'year' ? 'year' : undefined;
}

/** The first day of the year or day that the filter names, and the first day after it. */
function periodOf({ subject, operator, bound }: Filter): [string, string] | undefined {
  const unit = ['in', 'between'].includes(operator) ? undefined : unitOf(subject);
  const text = (isOperator(bound, 'cast') && bound.detail === 'date' ? bound.args[0] : bound)?.name ?? '';
  if (unit === 'year' && /^[12]\d{3}$/.test(text)) return [`${text}-01-01`, `${Number(text) + 1}-01-01`];
  const time = unit === 'day' && /^'[12]\d{3}-\d\d-\d\d'$/.test(text) ? Date.parse(text.slice(1, -1)) : NaN;
  return Number.isNaN(time)
    ? undefined
    : [text.slice(1, -1), new Date(time + DAY_MS).toISOString().slice(0, 10)];
}

function rewriteOf(
  filter: Filter,
  column: Expr,
  [first, next]: [string, string],
  model: Model,
): Pick<Hit, 'splices' | 'guard'> {
  const { select, term, operator } = filter;
  const [name, table] = [textAt(model, column), tableOf(column, select)];
  if (!table || holdsMore(model, term)) return {};
  const text = {
    '=': `${name} >= '${first}' ${inCaseOf(model, select, 'and')} ${name} < '${next}'`,
    '>=': `${name} >= '${first}'`,
    '>': `${name} >= '${next}'`,
    '<': `${name} < '${first}'`,
    '<=': `${name} < '${next}'`,
  }[operator];
  const rows = `select (${textAt(model, term)}) as by_function, (${text}) as by_range from ${textAt(model, table)}`;
  const holds =
    'The range replaces a function, and the two can part for text or for values with their own time zone';
  const guard = over(
    model,
    [table],
    rows,
    'select * from guarded where by_function is distinct from by_range',
    holds,
  );
  // `where(...)` may have had no space before its bracket.
  const space = /\w/.test(model.text[term.start - 1] ?? '') ? ' ' : '';
  return guard && text ? { guard, splices: [{ start: term.start, end: term.end, text: space + text }] } : {};
}
