// What differs in each table, as Markdown.
import { blocks, table } from '../../lib/util/markdown.js';
import type { Proof, TableChange } from '../../lib/contracts/proof.js';
import { count, number } from '../../lib/util/text.js';
import { MarkdownBudget } from './markdown-budget.js';

const BASELINE_WORDS = {
  base: 'the base commit',
  reverted: 'the last code that built',
  production: 'production',
};

export function isReshaped(change: TableChange): boolean {
  return columnChanges(change, new MarkdownBudget()) !== 'same';
}

/** For the first screen: how much differs, and where. */
export function valueLines({ tables }: Proof): string[] {
  const compared = tables.filter(({ rows, shared }) => rows ?? shared?.rows);
  if (compared.length === 0) return ['No rows could be matched with a baseline, so no values were compared.'];
  const sum = (amountOf: (change: TableChange) => number | undefined) =>
    compared.reduce((total, change) => total + (amountOf(change) ?? 0), 0);
  const changed = sum(({ shared }) => shared?.changed.reduce((total, { rows }) => total + rows, 0));
  const [matched, added, removed] = [
    sum(({ shared }) => shared?.rows),
    sum(({ rows }) => rows?.added),
    sum(({ rows }) => rows?.removed),
  ];
  const differences = [
    matched > 0 && `${count(changed, 'value')} changed in ${count(matched, 'row')} matched with the baseline`,
    added > 0 && `${count(added, 'row')} added`,
    removed > 0 && `${count(removed, 'row')} removed`,
  ].filter(Boolean);
  const where =
    compared.length < tables.length ? `, in ${compared.length} of the ${tables.length} tables` : '';
  const night = compared.some(differsFromProduction)
    ? " That includes the night's new and updated data."
    : '';
  const room = new MarkdownBudget(1, 100);
  const focus = compared.find(({ segment, baseline }) => segment && baseline !== 'production');
  return [
    `${differences.join('; ') || 'No row differs from the baseline'}${where}.${night}`,
    ...(focus ? [`In ${room.name(focus.name)}, ${segmentWords(focus, room)}.`] : []),
  ];
}

export function tablesAffected({ tables, baseline }: Proof, room = new MarkdownBudget()): string {
  const details = tables.flatMap((change) => {
    const notes = notesOn(change, room).join('; ');
    return notes ? [`${room.name(change.name)}: ${notes}.`] : [];
  });
  return blocks(
    '### Tables affected',
    tables.length === 0 ? 'None.' : `Baseline: ${room.prose(baseline)}`,
    room.some(tables, (shown) =>
      table(
        ['Table', 'Rows', 'Columns', 'Values'],
        shown.map((change) => [
          `${room.name(change.name)} (${room.prose(change.materialization)})` +
            (change.baseline ? ` against ${BASELINE_WORDS[change.baseline]}` : ''),
          rowChange(change),
          columnChanges(change, room),
          valueChanges(change, room),
        ]),
      ),
    ),
    room.list(details, String),
    tables.some(differsFromProduction) &&
      "Production was built from older inputs. Differences against it include the night's new and updated rows, as well as anything that this change does.",
  );
}

function differsFromProduction({ baseline, rows, shared }: TableChange): boolean {
  const differing = rows ? rows.added + rows.removed + rows.changed : (shared?.changed.length ?? 0);
  return baseline === 'production' && differing > 0;
}

function notesOn(change: TableChange, room: MarkdownBudget): string[] {
  const { duplicates, totals = [], unstable = [] } = change;
  const names = (items: string[]) => room.inline(items, (name) => room.name(name));
  // The digits are grouped as text, since a number would round them.
  const total = (sum: string) =>
    room.prose(sum.replace(/\d+/, (whole) => whole.slice(0, 60).replace(/\B(?=(\d{3})+$)/g, ',')));
  return [
    segmentWords(change, room),
    duplicates && duplicates.before + duplicates.after > 0
      ? `rows that repeat ${names(duplicates.key)} ${number(duplicates.before)} → ${number(duplicates.after)}`
      : '',
    room.inline(
      totals,
      ({ column, before, after }) => `total ${room.name(column)} ${total(before)} → ${total(after)}`,
    ),
    unstable.length > 0 ? `not compared, as each build gives other values: ${names(unstable)}` : '',
  ].filter(Boolean);
}

function segmentWords({ segment, rows }: TableChange, room: MarkdownBudget): string {
  if (!segment) return '';
  const share = segment.rows === segment.of ? 'all' : `${number(segment.rows)} of the`;
  const kind = rows?.changed === 0 ? 'added or removed' : 'changed';
  return `${share} ${number(segment.of)} ${kind} rows have ${room.name(`${segment.column} = ${segment.value}`)}`;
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

function columnChanges(change: TableChange, room: MarkdownBudget): string {
  const changes = [
    ...change.removed_columns.map((name) => `**removed** ${room.name(name)}`),
    ...change.retyped_columns.map(
      ({ name, from, to }) => `${room.name(name)} from ${room.name(from)} to ${room.name(to)}`,
    ),
    ...change.added_columns.map((name) => `added ${room.name(name)}`),
  ];
  return room.inline(changes, String) || 'same';
}

function valueChanges({ shared, rows: whole }: TableChange, room: MarkdownBudget): string {
  if (!shared?.rows) return whole ? 'compared as whole rows' : 'not compared';
  const changes = room.inline(
    shared.changed,
    ({ column, rows, nulled }) =>
      `${room.name(column)} differs in ${number(rows)}${nulled > 0 ? ` (**${number(nulled)} now NULL**)` : ''}`,
  );
  const key = room.inline(shared.key, (name) => room.name(name));
  return `${count(shared.rows, 'row')} matched${key && ` on ${key}`}: ${changes || 'same'}`;
}
