import type { Kysely } from 'kysely';
import { type Outcome, outcomeSchema } from '../../../lib/contracts/run-report.js';
import { type HistoryFilter, readHistory } from '../../store/run-history.js';
import type { Tables } from '../../store/tables.js';
import { type Case, type CaseKind, groupIntoCases, type PullRequestScore, rounded } from './cases.js';
import { type Period, toPeriod } from './periods.js';

export const MEASURES = [
  'seconds_to_pr',
  'turns',
  'cost_usd',
  'seconds_to_first_review',
  'review_seconds',
] as const;
export type Measure = (typeof MEASURES)[number];

/** `n` is how many pull requests have the measure. */
interface Median {
  median: number | null;
  n: number;
}

export const PULL_REQUEST_COUNTS = [
  'opened',
  'open',
  'merged',
  'closed',
  'superseded',
  'unknown',
  'reverted',
] as const;
export type StateCounts = Record<(typeof PULL_REQUEST_COUNTS)[number], number>;

export interface Tally {
  failures: number;
  alerts: number;
  /** Failures that have a conclusion: any outcome but `capped` and `failed`. */
  triaged: number;
  outcomes: Record<Outcome, number>;
  repairs: StateCounts;
  scans: StateCounts;
  reverts: StateCounts;
  /** Over the pull requests of repairs. */
  medians: Record<Measure, Median>;
  /** Of every run, with or without a pull request. */
  spent_usd: number;
}

export type Row = Tally & { period: string; pipeline_id: string };

export interface Scorecard {
  since: string | null;
  by: Period;
  total: Tally;
  /** Oldest first. */
  periods: (Tally & { period: string })[];
  pipelines: (Tally & { pipeline_id: string })[];
  rows: Row[];
  /** Newest first. */
  pull_requests: PullRequestScore[];
}

/** Each result counts in the period of its failure, so each count is a subset of the one before. */
export async function buildScorecard(
  db: Kysely<Tables>,
  selection: HistoryFilter & { by: Period },
): Promise<Scorecard> {
  const { by, since = null } = selection;
  const cases = groupIntoCases(await readHistory(db, selection));
  const periods = groupBy(cases, ({ began_at }) => toPeriod(began_at, by));
  const byPipeline = (some: Case[]) =>
    groupBy(some, ({ pipeline_id }) => pipeline_id.toLowerCase()).map(([key, own]) => ({
      pipeline_id: own[0]?.pipeline_id ?? key,
      ...tallyCases(own),
    }));
  return {
    since,
    by,
    total: tallyCases(cases),
    periods: periods.map(([period, own]) => ({ period, ...tallyCases(own) })),
    pipelines: byPipeline(cases),
    rows: periods.flatMap(([period, own]) => byPipeline(own).map((row) => ({ period, ...row }))),
    pull_requests: cases.flatMap(({ prs }) => prs).sort((a, b) => (a.opened_at < b.opened_at ? 1 : -1)),
  };
}

function groupBy(cases: Case[], getKey: (one: Case) => string): [string, Case[]][] {
  const groups = new Map<string, Case[]>();
  for (const one of cases) {
    const key = getKey(one);
    const group = groups.get(key);
    if (group) group.push(one);
    else groups.set(key, [one]);
  }
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1));
}

function tallyCases(cases: Case[]): Tally {
  const failures = cases.filter(({ kind }) => kind === 'repair');
  const outcomes = buildRecord(outcomeSchema.options, () => 0);
  for (const { outcome } of failures) if (outcome) outcomes[outcome] += 1;
  const listPullRequests = (wanted: CaseKind) =>
    cases.filter(({ kind }) => kind === wanted).flatMap(({ prs }) => prs);
  const repairs = listPullRequests('repair');
  return {
    failures: failures.length,
    alerts: failures.reduce((sum, { alerts }) => sum + alerts, 0),
    triaged: failures.filter(({ outcome }) => outcome).length - outcomes.capped - outcomes.failed,
    outcomes,
    repairs: countStates(repairs),
    scans: countStates(listPullRequests('scan')),
    reverts: countStates(listPullRequests('revert')),
    medians: buildRecord(MEASURES, (measure) => computeMedian(repairs.map((pr) => pr[measure]))),
    spent_usd: rounded(cases.reduce((sum, { cost_usd }) => sum + cost_usd, 0)),
  };
}

function countStates(prs: PullRequestScore[]): StateCounts {
  const counts = { ...buildRecord(PULL_REQUEST_COUNTS, () => 0), opened: prs.length };
  for (const { state, reverted } of prs) {
    counts[state ?? 'unknown'] += 1;
    if (reverted) counts.reverted += 1;
  }
  return counts;
}

function computeMedian(values: (number | null)[]): Median {
  const known = values.filter((value) => value !== null).sort((a, b) => a - b);
  const [low, high] = [known[(known.length - 1) >> 1], known[known.length >> 1]];
  const median = low === undefined || high === undefined ? null : rounded((low + high) / 2);
  return { median, n: known.length };
}

function buildRecord<K extends string, V>(keys: readonly K[], getValue: (key: K) => V): Record<K, V> {
  const record = {} as Record<K, V>;
  for (const key of keys) record[key] = getValue(key);
  return record;
}
