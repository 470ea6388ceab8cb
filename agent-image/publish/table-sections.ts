// What differs in each table, as Markdown.
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { blocks, table } from '../../lib/util/markdown.js';
import { count, number } from '../../lib/util/text.js';
import { MarkdownBudget } from './markdown-budget.js';

const BASELINE_LABELS = {
  base: 'the base commit',
  reverted: 'the base without the breaking commit',
  production: 'production',
};

export function hasColumnChanges(change: TableChange): boolean {
  return columnChanges(change, new MarkdownBudget()) !== 'same';
}

/** For the summary at the top: how much differs, and where. */
export function valueLines({ tables }: Proof): string[] {
  const compared = tables.filter(({ rows, shared }) => rows ?? shared?.rows);
  if (compared.length === 0) return ['No rows could be matched with a baseline, so no values were compared.'];
  const sum = (pick: (change: TableChange) => number | undefined) =>
    compared.reduce((total, change) => total + (pick(change) ?? 0), 0);
  const changed = sum(({ shared }) => shared?.changed.reduce((total, { rows }) => total + rows, 0));
  const matched = sum(({ shared }) => shared?.rows);
  const added = sum(({ rows }) => rows?.added);
  const removed = sum(({ rows }) => rows?.removed);
  const differences = [
    matched > 0 && `${count(changed, 'value')} changed in ${count(matched, 'row')} matched with the baseline`,
    added > 0 && `${count(added, 'row')} added`,
    removed > 0 && `${count(removed, 'row')} removed`,
  ].filter(Boolean);
  const where =
    compared.length < tables.length ? `, in ${compared.length} of the ${tables.length} tables` : '';
  const newRowsNote = compared.some(differsFromProduction)
    ? ' Includes rows added or updated since the last successful run.'
    : '';
  const budget = new MarkdownBudget(1, 100);
  const segmented = compared.find(({ segment, baseline }) => segment && baseline !== 'production');
  return [
    `${differences.join('; ') || 'No row differs from the baseline'}${where}.${newRowsNote}`,
    ...(segmented ? [`In ${budget.name(segmented.name)}, ${describeSegment(segmented, budget)}.`] : []),
  ];
}

export function tablesAffected({ tables, baseline }: Proof, budget = new MarkdownBudget()): string {
  const details = tables.flatMap((change) => {
    const notes = tableNotes(change, budget).join('; ');
    return notes ? [`${budget.name(change.name)}: ${notes}.`] : [];
  });
  return blocks(
    '### Tables affected',
    tables.length === 0 ? 'None.' : `Baseline: ${budget.prose(baseline)}`,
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

function differsFromProduction({ baseline, rows, shared }: TableChange): boolean {
  const differing = rows ? rows.added + rows.removed + rows.changed : (shared?.changed.length ?? 0);
  return baseline === 'production' && differing > 0;
}

function tableNotes(change: TableChange, budget: MarkdownBudget): string[] {
  const { duplicates, totals = [], unstable = [] } = change;
  const names = (items: string[]) => budget.inline(items, budget.name);
  // Grouped as text: converting to a number would lose precision.
  const total = (sum: string) =>
    budget.prose(sum.replace(/\d+/, (whole) => whole.slice(0, 60).replace(/\B(?=(\d{3})+$)/g, ',')));
  return [
    describeSegment(change, budget),
    duplicates && duplicates.before + duplicates.after > 0
      ? `duplicate rows on ${names(duplicates.key)} ${number(duplicates.before)} → ${number(duplicates.after)}`
      : '',
    budget.inline(
      totals,
      ({ column, before, after }) => `total ${budget.name(column)} ${total(before)} → ${total(after)}`,
    ),
    unstable.length > 0 ? `not compared (non-deterministic): ${names(unstable)}` : '',
  ].filter(Boolean);
}

function describeSegment({ segment, rows }: TableChange, budget: MarkdownBudget): string {
  if (!segment) return '';
  const share = segment.rows === segment.of ? 'all' : `${number(segment.rows)} of the`;
  const kind = rows?.changed === 0 ? 'added or removed' : 'changed';
  return `${share} ${number(segment.of)} ${kind} rows have ${budget.name(`${segment.column} = ${segment.value}`)}`;
}

function rowChange({ rows_before: before, rows_after: after, rows }: TableChange): string {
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

function valueChanges({ shared, rows: whole }: TableChange, budget: MarkdownBudget): string {
  if (!shared?.rows) return whole ? 'compared as whole rows' : 'not compared';
  const changes = budget.inline(
    shared.changed,
    ({ column, rows, nulled }) =>
      `${budget.name(column)} differs in ${number(rows)}${nulled > 0 ? ` (**${number(nulled)} now NULL**)` : ''}`,
  );
  const key = budget.inline(shared.key, budget.name);
  return `${count(shared.rows, 'row')} matched${key && ` on ${key}`}: ${changes || 'same'}`;
}
