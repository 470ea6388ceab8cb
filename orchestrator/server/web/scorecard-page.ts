import { html } from 'hono/html';
import { z } from 'zod';
import { count, number } from '../../../lib/util/text.js';
import { periodAfter, PERIODS } from '../scorecard/periods.js';
import type { Measure, Scorecard, Tally } from '../scorecard/scorecard.js';
import {
  countUnpublished,
  describeTotals,
  MEASURE_WORDS,
  PULL_REQUEST_HEADS,
  pullRequestCells,
  TALLY_HEADS,
  tallyCells,
} from '../scorecard/tables.js';
import type { Page } from './layout.js';
import {
  type Content,
  facts,
  formatQuery,
  type Html,
  input,
  more,
  note,
  section,
  select,
  table,
} from './parts.js';
import { plot } from './plot.js';

const MAX_BARS = 92;
const MAX_ROWS = 100;
const AGES = { '7d': '7 days', '30d': '30 days', '90d': '90 days', '365d': 'A year', all: 'All time' };
const ELSEWHERE = ', in midwatch stats';

export const scorecardQuerySchema = z.object({
  pipeline: z.string().trim().max(500).optional(),
  since: z.string().max(60).default('90d'),
  by: z.enum(PERIODS).default('week'),
});
type Query = z.infer<typeof scorecardQuerySchema>;

export function scorecardPage(base: string, query: Query, card: Scorecard): Page {
  const body = html`<h1>Scorecard</h1>
    <form class="fields" action="${base}/scorecard" role="search">
      ${input('Pipeline', 'pipeline', query.pipeline)}
      ${select('Going back', 'since', { ...AGES, ...(!(query.since in AGES) && { [query.since]: query.since }) }, query.since)}
      ${select('By', 'by', { day: 'Day', week: 'Week', month: 'Month' }, query.by)}
      <button>Show</button>
    </form>
    ${card.rows.length === 0 ? note(query.pipeline ? 'No pipeline with exactly this id has a run in this time.' : 'No runs in this time.') : figures(base, query, card)}`;
  return { title: 'Scorecard', tab: 'scorecard', body };
}

function figures(base: string, query: Query, card: Scorecard): Content {
  const { total, periods, pipelines, pull_requests } = card;
  const periodCells = (row: (typeof periods)[number]) => [row.period, ...tallyCells(row)];
  const pipelineCells = (row: (typeof pipelines)[number]) => [
    html`<a href="${base}/scorecard${formatQuery({ ...query, pipeline: row.pipeline_id })}"
      >${row.pipeline_id}</a
    >`,
    ...tallyCells(row),
  ];
  const runCells = (pr: (typeof pull_requests)[number]) => [
    html`<a href="${base}/runs/${pr.run_id}">${pr.run_id}</a>`,
    ...pullRequestCells(pr),
  ];
  const mostFailing = pipelines.toSorted((a, b) => b.failures - a.failures);
  return [
    tiles(total),
    note(
      'These are about repairs. Each result counts in the period of its failure. Blank is unknown. Medians include unpublished fixes.',
    ),
    section('plots', 'Over time', plots(card)),
    section('totals', 'Totals', facts(describeTotals(total))),
    tableSection('periods', 'By period', ['Period', ...TALLY_HEADS], periods.toReversed(), periodCells),
    tableSection('pipelines', 'By pipeline', ['Pipeline', ...TALLY_HEADS], mostFailing, pipelineCells),
    pull_requests.length > 0 &&
      tableSection('pulls', 'Pull requests', ['Run', ...PULL_REQUEST_HEADS], pull_requests, runCells),
  ];
}

function tableSection<T>(id: string, name: string, heads: string[], rows: T[], cells: (row: T) => Content[]) {
  const shown = rows.slice(0, MAX_ROWS).map(cells);
  return section(id, name, table(name, heads, shown), more(rows.length - MAX_ROWS, ELSEWHERE));
}

function tiles({ failures, alerts, triaged, repairs, medians }: Tally): Html {
  const tile = (label: string, value: string, basis: string) =>
    html`<div>
      <dt>${label}</dt>
      <dd><b>${value}</b> <span class="dim">${basis}</span></dd>
    </div>`;
  const median = (measure: Measure) => {
    const { median: value, n } = medians[measure];
    const { label, format } = MEASURE_WORDS[measure];
    return value === null
      ? tile(label, '', 'not known yet')
      : tile(label, format(value), `median of ${count(n, 'PR')}`);
  };
  const known = repairs.opened - repairs.unknown;
  const mergedBasis = `of ${count(known, 'PR')}${repairs.reverted > 0 ? `; ${number(repairs.reverted)} of the merged later reverted` : ''}`;
  const local = repairs.local > 0 ? `; also ${countUnpublished(repairs.local)}` : '';
  return html`<dl class="tiles">
    ${[
      tile('Failures', number(failures), alerts > 0 ? `from ${count(alerts, 'alert')}` : 'with no alert'),
      tile('Triaged', number(triaged), `of ${count(failures, 'failure')}`),
      tile('PRs opened', number(repairs.opened - repairs.local), `of ${number(triaged)} triaged${local}`),
      known === 0 ? tile('Merged', '', 'not known yet') : tile('Merged', number(repairs.merged), mergedBasis),
      (['seconds_to_pr', 'review_seconds', 'turns', 'cost_usd'] as const).map(median),
    ]}
  </dl>`;
}

function plots({ periods, by }: Scorecard): Html {
  // A period with no failure still has a position on the axis.
  const tallies = new Map(periods.map((row) => [row.period, row]));
  const labels: string[] = [];
  for (let at = periods[0]?.period; at && at <= (periods.at(-1)?.period ?? ''); at = periodAfter(at, by))
    labels.push(at);
  const shown = labels.slice(-MAX_BARS).map((label) => ({ label, tally: tallies.get(label) }));
  const failures = shown.map(({ label, tally }) => {
    const all = tally?.failures ?? 0;
    const { opened = 0, merged = 0, local = 0 } = tally?.repairs ?? {};
    return {
      label,
      parts: [merged, opened - local - merged, Math.max(0, all - opened + local)],
      text: `${count(all, 'failure')}, ${count(opened - local, 'PR')}, ${number(merged)} merged${local > 0 ? `, ${countUnpublished(local)}` : ''}`,
    };
  });
  const medians = (title: string, measure: Measure) => {
    const { format } = MEASURE_WORDS[measure];
    const bars = shown.map(({ label, tally }) => {
      const { median = null, n = 0 } = tally?.medians[measure] ?? {};
      return median === null
        ? { label, parts: [], text: 'unknown' }
        : { label, parts: [median], text: `${format(median)} (n=${number(n)})` };
    });
    return plot(title, bars, format);
  };
  return html`<div class="plots">
    ${[
      plot(`Failures each ${by}`, failures, number, ['Merged', 'Other PR', 'No PR, or not published']),
      medians('Median time from failure to PR', 'seconds_to_pr'),
      medians('Median review time', 'review_seconds'),
      medians('Median cost of a PR', 'cost_usd'),
    ]}
  </div>`;
}
