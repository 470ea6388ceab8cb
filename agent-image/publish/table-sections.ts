// What differs in each table, as Markdown.
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { describeNewTable, describeSegment, describeTotal } from '../../lib/summary/data.js';
import { blocks, fold, table } from '../../lib/util/markdown.js';
import { count, number } from '../../lib/util/text.js';
import type { MarkdownBudget } from './markdown-budget.js';

const BASELINE_LABELS = {
  base: 'the base commit',
  reverted: 'the base without the breaking commit',
  production: 'production',
};

export function tablesAffected({ tables, baseline }: Proof, budget: MarkdownBudget): string {
  const details = tables.flatMap((change) => {
    const notes = tableNotes(change, budget).join('; ');
    return notes ? [`${budget.name(change.name)}: ${notes}.`] : [];
  });
  return fold(
    'Tables affected',
    tables.length === 0 ? 'None was compared.' : `Baseline: ${budget.prose(baseline)}`,
    budget.truncateList(tables, (shown) =>
      table(
        ['Table', 'Rows', 'Columns', 'Values'],
        shown.map((change) => [
          `${budget.name(change.name)} (${budget.prose(change.materialization)})` +
            (change.baseline ? ` against ${BASELINE_LABELS[change.baseline]}` : ''),
          rowChange(change),
          columnChanges(change, budget),
          valueChanges(change, budget),
        ]),
      ),
    ),
    budget.list(details, String),
    tables.some(differsFromProduction) &&
      'Production was built from older inputs, so its differences include rows added or updated since the last successful run as well as the effect of this change.',
  );
}

export function newModels({ tables }: Proof, budget: MarkdownBudget): string {
  const describe = (change: TableChange) => {
    const { columns = [], column_count = 0 } = change.profile ?? {};
    return blocks(
      `${budget.prose(describeNewTable(change))} has ${count(column_count, 'column')}${columns.length < column_count ? `. The first ${columns.length}` : ''}:`,
      budget.truncateList(columns, (shown) =>
        table(
          ['Column', 'Type', 'Nulls', 'Range'],
          shown.map(({ name, type, nulls, range, is_masked }) => [
            budget.name(name),
            budget.name(type),
            number(nulls),
            range ? budget.prose(`${range.min} to ${range.max}`) : is_masked ? 'masked' : '',
          ]),
        ),
      ),
    );
  };
  const profiled = tables.filter(({ profile }) => profile);
  return fold(
    'New models',
    budget.truncateList(profiled, (shown) => blocks(...shown.map(describe))),
  );
}

function differsFromProduction({ baseline, rows, shared }: TableChange): boolean {
  const differing = rows ? rows.added + rows.removed + rows.changed : (shared?.changed.length ?? 0);
  return baseline === 'production' && differing > 0;
}

function tableNotes(change: TableChange, budget: MarkdownBudget): string[] {
  const { segment, rows, duplicates, totals = [], unstable = [] } = change;
  const names = (items: string[]) => budget.inline(items, budget.name);
  return [
    segment ? budget.prose(describeSegment(segment, rows)) : '',
    duplicates && duplicates.before + duplicates.after > 0
      ? `duplicate rows on ${names(duplicates.key) || 'all columns'} ${number(duplicates.before)} → ${number(duplicates.after)}`
      : '',
    budget.inline(
      totals,
      (total) => `total ${budget.name(total.column)} ${budget.prose(describeTotal(total))}`,
    ),
    unstable.length > 0 ? `not compared (non-deterministic): ${names(unstable)}` : '',
  ].filter(Boolean);
}

function rowChange({ rows_before: before, rows_after: after, rows, profile }: TableChange): string {
  if (profile) return `${number(after ?? 0)} (new)`;
  if (before === null || after === null) {
    return [before, after].map((amount) => (amount === null ? 'unavailable' : number(amount))).join(' → ');
  }
  const parts = Object.entries(rows ?? {})
    .flatMap(([what, amount]) => (amount > 0 ? [`${number(amount)} ${what}`] : []))
    .join(', ');
  if (before === after) return `${number(after)}${parts ? ` (${parts})` : ', same'}`;
  return `${number(before)} → ${number(after)} (${parts || `${after > before ? '+' : ''}${number(after - before)}`})`;
}

function columnChanges(change: TableChange, budget: MarkdownBudget): string {
  const changes = [
    ...change.removed_columns.map((name) => `**removed** ${budget.name(name)}`),
    ...change.retyped_columns.map(
      ({ name, from, to }) => `${budget.name(name)} from ${budget.name(from)} to ${budget.name(to)}`,
    ),
    ...change.added_columns.map((name) => `added ${budget.name(name)}`),
  ];
  return budget.inline(changes, String) || 'same';
}

function valueChanges({ shared, rows: whole, later }: TableChange, budget: MarkdownBudget): string {
  if (!shared?.rows) return whole ? 'compared as whole rows' : 'not compared';
  const changes = budget.inline(
    shared.changed,
    ({ column, rows, nulled }) =>
      `${budget.name(column)} differs in ${number(rows)}${nulled > 0 ? ` (**${number(nulled)} now NULL**)` : ''}`,
  );
  const key = budget.inline(shared.key, budget.name);
  return `${count(shared.rows, 'row')} matched${key && ` on ${key}`}: ${changes || 'same'}${later ? '; **can differ later**' : ''}`;
}
