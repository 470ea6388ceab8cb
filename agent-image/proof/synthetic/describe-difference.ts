// Puts what two queries do with an example into words.
import { WITHHELD, withoutLiterals } from '../../../lib/row-values.js';
import { clip, count, number } from '../../../lib/util/text.js';
import type { Condition } from '../evidence.js';
import { countRows, type Tally } from './compare.js';
import { formatCell, formatList, MAX_NAMED } from './describe-input.js';
import type { Example } from './example.js';
import type { Cell } from './values.js';

export interface Difference {
  condition: Condition;
  /** The positions among the compared outputs. */
  columns: number[];
  /** What happens, as a clause. */
  text: string;
}

export function describeDifference(example: Example, mayShow: (column: string) => boolean): Difference {
  const {
    pairs,
    runner: { dialect },
    subject,
    counts,
  } = example.experiment;
  const {
    outcome: { rows, errors },
    isMadeUp,
    needsManyRows,
  } = example;
  const summarize = (error: string) =>
    clip(dialect.parseError(isMadeUp ? error : withoutLiterals(error)).summary, 200);
  if (errors.after)
    return {
      condition: 'changed_values',
      columns: [],
      text: `the old query runs and the new one fails (${summarize(errors.after)})`,
    };
  if (errors.before)
    return {
      condition: 'changed_values',
      columns: [],
      text: `the old query fails (${summarize(errors.before)}) and the new one hides that`,
    };

  const { before, after } = countRows(example.outcome);
  if (before !== after) {
    const condition = after < before ? 'lost_rows' : 'added_rows';
    const [kept, dropped] = subject.isIncrement ? ['loads', 'skips'] : ['keeps', 'drops'];
    const sizes =
      needsManyRows || counts.some(({ isChanged }) => isChanged)
        ? `the new query gives ${after < before ? 'fewer' : 'more'} rows than the old one`
        : `the old query gives ${count(before, 'row')} and the new one ${number(after)}`;
    const isOneRow = [...example.rows.values()].flat().length === 1;
    const fate =
      after === 0
        ? `the old query ${kept} it and the new one ${dropped} it`
        : `the old query ${dropped} it and the new one ${kept} it`;
    return {
      condition,
      columns: [],
      text: before + after === 1 && isOneRow ? fate : sizes,
    };
  }
  const [old, ...others] = rows.filter((row) => row.before > row.after);
  const findColumns = (now: Tally) => [...pairs.keys()].filter((at) => now.cells[at] !== old?.cells[at]);
  const [now] = rows
    .filter((row) => row.after > row.before)
    .sort((a, b) => findColumns(a).length - findColumns(b).length);
  const columns = old && now ? findColumns(now) : [];
  const changes = columns.slice(0, others.length > 0 ? 1 : MAX_NAMED).map((at) => {
    const { name = '', before: column } = pairs[at] ?? {};
    const { kind } = dialect.parseType(column?.type ?? '');
    const isHarmless = (cell: Cell | undefined) =>
      isMadeUp ||
      /exact|float|boolean|date|timestamp/.test(kind) ||
      Object.values(subject.queries).some((sql) => sql.includes(`'${cell}'`));
    const show = (cell: Cell | undefined) =>
      cell === null || (isHarmless(cell) && mayShow(name)) ? formatCell(cell, kind === 'text') : WITHHELD;
    const [was, is] = [show(old?.cells[at]), show(now?.cells[at])];
    return was === is ? `${name} changes` : `${name} changes from ${was} to ${is}`;
  });
  return {
    condition: 'changed_values',
    columns,
    text: formatList(changes) || 'the two queries give different rows',
  };
}
