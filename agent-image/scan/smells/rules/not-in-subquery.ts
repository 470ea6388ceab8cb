import { isCertain } from '../analysis/certainty.js';
import { hasCommentOrJinja, matchCase, snippet, textAt } from '../edits.js';
import { buildGuard, isCorrelated } from '../guards.js';
import type { Model } from '../project/project.js';
import type { Hit, SmellRule } from '../rule.js';
import type { Expr, Select } from '../syntax/tree.js';
import { isOperator, splitTerms, walkSelect } from '../syntax/walk.js';

export const notInSubquery: SmellRule = {
  name: 'not-in-subquery',
  summary: 'NOT IN with a subquery has to allow for NULLs, and matches nothing once there is one.',
  *find({ model, selects }) {
    for (const select of selects)
      for (const term of walkSelect(select)) {
        const negated = isOperator(term, 'not') && isOperator(term.args[0], 'in') ? term.args[0] : undefined;
        const [value, list] = (isOperator(term, 'not in') ? term : negated)?.args ?? [];
        if (!value || !list?.query) continue;
        yield {
          at: term,
          reason: `${snippet(model, value)} is tested with NOT IN and a subquery. That needs a costlier anti-join that allows for NULLs, and matches no rows if the subquery returns a NULL.`,
          remedy: 'Use NOT EXISTS, which gives the same rows while neither side is NULL.',
          keepsRows: 'data',
          ...(negated ? {} : buildRewrite(term, select, model)),
        };
      }
  },
};

function buildRewrite(term: Expr, select: Select, model: Model): Pick<Hit, 'splices' | 'guard'> {
  const [value, list] = term.args;
  if (!value || !list?.query) return {};
  const terms = splitTerms(select.where);
  const [first, last] = [select.tables[0], select.tables.at(-1)];
  const opening = { start: value.start, end: list.start };
  if (!first || !last || value.kind !== 'column' || !terms.includes(term)) return {};
  if (isCorrelated(list.query) || hasCommentOrJinja(model, opening) || !isCertain(model, select)) return {};

  const [column, subquery] = [textAt(model, value), textAt(model, list)];
  const from = textAt(model, { start: first.start, end: (last.join ?? last).end });
  const others = terms.filter((each) => each !== term).map((each) => `(${textAt(model, each)})`);
  const rows = [
    `select compared from ${subquery} as listed (compared)`,
    'union all',
    `select ${column} from ${from}${others.length > 0 ? ` where ${others.join(' and ')}` : ''}`,
  ].join('\n    ');
  const comment = 'NOT EXISTS gives the same rows as NOT IN only while neither side is NULL';
  const guard = buildGuard(model, select, rows, 'select * from guarded where compared is null', comment);
  const keywords = (text: string) => matchCase(model, select, text);
  // The subquery stays whole, with a column alias that cannot shadow the outer column.
  const closing = ` ${keywords('as')} listed (listed_value) ${keywords('where')} listed_value = ${column})`;
  const splices = [
    { ...opening, text: keywords('not exists (select 1 from ') },
    { start: list.end - 1, end: list.end, text: `)${closing}` },
  ];
  return guard && value.qualifier !== 'listed' ? { splices, guard } : {};
}
