import { Command, Option } from 'commander';
import { pullRequestsCsv, rowsCsv } from '../orchestrator/server/scorecard/csv.js';
import { parseSince, type Period, PERIODS } from '../orchestrator/server/scorecard/periods.js';
import { buildScorecard, type Scorecard } from '../orchestrator/server/scorecard/scorecard.js';
import {
  describeTotals,
  PULL_REQUEST_HEADS,
  pullRequestCells,
  TALLY_HEADS,
  tallyCells,
} from '../orchestrator/server/scorecard/tables.js';
import { openStore } from '../orchestrator/store/open-store.js';
import { print, printJson, printTable } from './shared/terminal.js';

const LATEST_PULL_REQUESTS = 10;

interface StatsOptions {
  pipeline?: string;
  since?: string;
  by: Period;
  pullRequests?: boolean;
  json?: boolean;
  csv?: boolean;
}

export function statsCommand(): Command {
  return new Command('stats')
    .option('--pipeline <ID>', 'only this pipeline')
    .option('--since <WHEN>', 'only failures since a date such as 2026-01-31, or an age such as 30d')
    .addOption(new Option('--by <PERIOD>', 'the period of a row, in UTC').choices(PERIODS).default('week'))
    .option('--pull-requests', 'one row for each pull request instead')
    .option('--json', 'print one JSON document')
    .addOption(new Option('--csv', 'print CSV that is safe in a spreadsheet').conflicts('json'))
    .action(stats);
}

async function stats({ pipeline, by, pullRequests, json, csv, ...options }: StatsOptions): Promise<void> {
  const since = options.since === undefined ? undefined : parseSince(options.since, Date.now());
  const db = await openStore();
  const card = await buildScorecard(db, { pipeline, since, by }).finally(() => db.destroy());
  if (json) printJson(card);
  else if (csv) process.stdout.write(pullRequests ? pullRequestsCsv(card.pull_requests) : rowsCsv(card.rows));
  else if (card.rows.length === 0)
    print(pipeline || since ? 'No run matches.' : 'No runs yet. Start one with `midwatch fix DIR`.');
  else if (pullRequests) printPullRequests(card.pull_requests);
  else printSummary(card);
}

function printSummary({ by, rows, total, pull_requests }: Scorecard): void {
  printTable([
    [by, 'Pipeline', ...TALLY_HEADS].map((head) => head.toUpperCase()),
    ...rows.map((row) => [row.period, row.pipeline_id, ...tallyCells(row)]),
    ...(rows.length > 1 ? [['Total', '', ...tallyCells(total)]] : []),
  ]);
  print(
    '\nThe table is about repairs. Times, turns and cost are medians of n pull requests. Blank is unknown.',
  );
  for (const [label, text] of describeTotals(total)) print(`${label}: ${text}`);
  if (pull_requests.length === 0) return;
  print('');
  printPullRequests(pull_requests.slice(0, LATEST_PULL_REQUESTS));
  if (pull_requests.length > LATEST_PULL_REQUESTS) print('Add --pull-requests for the rest.');
}

function printPullRequests(prs: Scorecard['pull_requests']): void {
  printTable([
    ['Run', ...PULL_REQUEST_HEADS].map((head) => head.toUpperCase()),
    ...prs.map((pr) => [pr.run_id, ...pullRequestCells(pr)]),
  ]);
}
