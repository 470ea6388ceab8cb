import { outcomeSchema } from '../../../lib/contracts/run-report.js';
import type { PullRequestScore } from './cases.js';
import { MEASURES, PULL_REQUEST_COUNTS, type Row } from './scorecard.js';

type Cell = string | number | boolean | null;
type Column<T> = [name: string, toCell: (row: T) => Cell];

/** A column that holds the field of its own name. */
function fieldColumn<Name extends string>(name: Name): Column<Record<Name, Cell>> {
  return [name, (row) => row[name]];
}

const ROW_COLUMNS: Column<Row>[] = [
  ...(['period', 'pipeline_id', 'failures', 'alerts', 'triaged'] as const).map(fieldColumn),
  ...outcomeSchema.options.map((name): Column<Row> => [`outcome_${name}`, (row) => row.outcomes[name]]),
  ...(['repairs', 'scans', 'reverts'] as const).flatMap((kind) =>
    PULL_REQUEST_COUNTS.map((state): Column<Row> => [`${kind}_${state}`, (row) => row[kind][state]]),
  ),
  ...MEASURES.flatMap((name): Column<Row>[] => [
    [`median_${name}`, (row) => row.medians[name].median],
    [`n_${name}`, (row) => row.medians[name].n],
  ]),
  fieldColumn('spent_usd'),
];

const PULL_REQUEST_COLUMNS: Column<PullRequestScore>[] = [
  ...(['run_id', 'pipeline_id', 'kind', 'opened_at'] as const).map(fieldColumn),
  ...(['state', 'merged', 'reverted', 'follow_ups'] as const).map(fieldColumn),
  ...MEASURES.map(fieldColumn),
];

export const rowsCsv = (rows: Row[]) => csv(ROW_COLUMNS, rows);
export const pullRequestsCsv = (prs: PullRequestScore[]) => csv(PULL_REQUEST_COLUMNS, prs);

function csv<T>(columns: Column<T>[], rows: T[]): string {
  const lines = [
    columns.map(([name]) => name),
    ...rows.map((row) => columns.map(([, toCell]) => field(toCell(row)))),
  ];
  const text = lines.map((line) => `${line.join(',')}\r\n`).join('');
  // Excel takes a file with no byte order mark for the local code page.
  return /\P{ASCII}/u.test(text) ? `\uFEFF${text}` : text;
}

/** Anyone who can send an alert can name a pipeline, so no text may start a formula. */
function field(cell: Cell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  const text = cell
    .replace(/[\p{Cc}\p{Cf}]/gu, ' ')
    // After a semicolon too: in much of Europe a spreadsheet splits there, whatever the quotes say.
    .replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return /[",;\s]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
