// The scorecard in words, for the terminal and the page alike. What is unknown is blank.
import { count, number } from '../../../lib/util/text.js';
import type { PullRequestScore } from './cases.js';
import { type Measure, MEASURES, type StateCounts, type Tally } from './scorecard.js';

export const MEASURE_WORDS: Record<Measure, { label: string; format: (value: number) => string }> = {
  seconds_to_pr: { label: 'Time to PR', format: span },
  turns: { label: 'Turns', format: number },
  cost_usd: { label: 'Cost', format: money },
  seconds_to_first_review: { label: 'First review', format: span },
  review_seconds: { label: 'Review time', format: span },
};
const MEASURE_HEADS = MEASURES.map((measure) => MEASURE_WORDS[measure].label);

export function span(seconds: number): string {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  const hours = seconds / 3600;
  return hours < 48 ? `${Number(hours.toFixed(1))} h` : `${number(Number((hours / 24).toFixed(1)))} d`;
}

export function money(usd: number): string {
  return usd > 0 && usd < 0.005
    ? '<$0.01'
    : usd.toLocaleString('en-US', { style: 'currency', currency: 'USD' });
}

export const countUnpublished = (amount: number) => count(amount, 'unpublished fix', 'unpublished fixes');

function share(part: number, whole: number): string {
  return whole === 0 ? '' : `${number(part)}/${number(whole)}`;
}

export const TALLY_HEADS = [
  'Failures',
  'Alerts',
  'Triaged',
  'PRs or branches',
  'Merged',
  'Closed',
  'Then reverted',
  ...MEASURE_HEADS,
];

export function tallyCells({ failures, alerts, triaged, repairs, medians }: Tally): string[] {
  const known = repairs.opened - repairs.unknown;
  return [
    number(failures),
    number(alerts),
    share(triaged, failures),
    share(repairs.opened, triaged),
    share(repairs.merged, known),
    share(repairs.closed, known),
    share(repairs.reverted, repairs.merged),
    ...MEASURES.map((measure) => {
      const { median, n } = medians[measure];
      return median === null ? '' : `${MEASURE_WORDS[measure].format(median)} (n=${number(n)})`;
    }),
  ];
}

export const PULL_REQUEST_HEADS = ['Pipeline', 'Kind', 'Opened (UTC)', 'State', ...MEASURE_HEADS];

export function pullRequestCells(pr: PullRequestScore): string[] {
  return [
    pr.pipeline_id,
    pr.kind,
    pr.opened_at.slice(0, 16).replace('T', ' '),
    pr.reverted ? 'merged, then reverted' : pr.is_local ? 'not published' : (pr.state ?? ''),
    ...MEASURES.map((measure) => {
      const value = pr[measure];
      return value === null ? '' : MEASURE_WORDS[measure].format(value);
    }),
  ];
}

/** What the columns leave out. */
export function describeTotals(tally: Tally): [label: string, text: string][] {
  const { outcomes, repairs, scans, reverts, spent_usd } = tally;
  return [
    ['Outcomes', formatCounts(outcomes) || 'none yet'],
    ['Repair PRs', describeStates(repairs)],
    ['Scan PRs', describeStates(scans)],
    ['Revert PRs', describeStates(reverts)],
    ['Spent on all runs', money(spent_usd)],
  ];
}

function describeStates({
  opened,
  open,
  merged,
  reverted,
  closed,
  superseded,
  unknown,
  local,
}: StateCounts): string {
  const states = [
    merged > 0 &&
      `${number(merged)} merged${reverted > 0 ? ` (${number(reverted)} of them later reverted)` : ''}`,
    formatCounts({ open, closed, superseded, unknown: unknown - local }),
  ];
  const parts = [
    opened > local && `${number(opened - local)} opened: ${states.filter(Boolean).join(', ')}`,
    local > 0 && countUnpublished(local),
  ];
  return parts.filter(Boolean).join('; ') || 'none';
}

function formatCounts(counts: Record<string, number>): string {
  return Object.entries(counts)
    .flatMap(([name, amount]) => (amount > 0 ? [`${number(amount)} ${name.replaceAll('_', ' ')}`] : []))
    .join(', ');
}
