import type { Kysely } from 'kysely';
import { type Outcome, outcomeSchema } from '../../../lib/contracts/run-report.js';
import type { Tables } from '../../store/tables.js';
import { type Case, casesOf, type Kind, type PullRequestScore, rounded } from './cases.js';
import { readHistory, type Selection } from '../../store/run-history.js';
import { type Period, periodOf } from './periods.js';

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

export type Fates = Record<
  'opened' | 'open' | 'merged' | 'closed' | 'superseded' | 'unknown' | 'reverted',
  number
>;

export interface Tally {
  failures: number;
  alerts: number;
  /** Failures that have a conclusion: any outcome but `capped` and `failed`. */
  triaged: number;
  outcomes: Record<Outcome, number>;
  repairs: Fates;
  scans: Fates;
  reverts: Fates;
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

/** All that comes of a failure counts in the period of that failure, so each count is a part of the one before. */
export async function scorecardOf(
  db: Kysely<Tables>,
  selection: Selection & { by: Period },
): Promise<Scorecard> {
  const { by, since = null } = selection;
  const cases = casesOf(await readHistory(db, selection));
  const periods = grouped(cases, ({ began_at }) => periodOf(began_at, by));
  const byPipeline = (some: Case[]) =>
    grouped(some, ({ pipeline_id }) => pipeline_id.toLowerCase()).map(([key, own]) => ({
      pipeline_id: own[0]?.pipeline_id ?? key,
      ...tallyOf(own),
    }));
  return {
    since,
    by,
    total: tallyOf(cases),
    periods: periods.map(([period, own]) => ({ period, ...tallyOf(own) })),
    pipelines: byPipeline(cases),
    rows: periods.flatMap(([period, own]) => byPipeline(own).map((row) => ({ period, ...row }))),
    pull_requests: cases.flatMap(({ pulls }) => pulls).sort((a, b) => (a.opened_at < b.opened_at ? 1 : -1)),
  };
}

function grouped(cases: Case[], keyOf: (one: Case) => string): [string, Case[]][] {
  const groups = new Map<string, Case[]>();
  for (const one of cases) {
    const key = keyOf(one);
    const group = groups.get(key);
    if (group) group.push(one);
    else groups.set(key, [one]);
  }
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1));
}

function tallyOf(cases: Case[]): Tally {
  const failures = cases.filter(({ kind }) => kind === 'repair');
  const outcomes = recordOf(outcomeSchema.options, () => 0);
  for (const { outcome } of failures) if (outcome) outcomes[outcome] += 1;
  const pullsOf = (wanted: Kind) => cases.filter(({ kind }) => kind === wanted).flatMap(({ pulls }) => pulls);
  const repairs = pullsOf('repair');
  return {
    failures: failures.length,
    alerts: failures.reduce((sum, { alerts }) => sum + alerts, 0),
    triaged: failures.filter(({ outcome }) => outcome).length - outcomes.capped - outcomes.failed,
    outcomes,
    repairs: fatesOf(repairs),
    scans: fatesOf(pullsOf('scan')),
    reverts: fatesOf(pullsOf('revert')),
    medians: recordOf(MEASURES, (measure) => medianOf(repairs.map((pull) => pull[measure]))),
    spent_usd: rounded(cases.reduce((sum, { cost_usd }) => sum + cost_usd, 0)),
  };
}

function fatesOf(pulls: PullRequestScore[]): Fates {
  const fates = {
    opened: pulls.length,
    open: 0,
    merged: 0,
    closed: 0,
    superseded: 0,
    unknown: 0,
    reverted: 0,
  };
  for (const { state, reverted } of pulls) {
    fates[state ?? 'unknown'] += 1;
    if (reverted) fates.reverted += 1;
  }
  return fates;
}

function medianOf(values: (number | null)[]): Median {
  const known = values.filter((value) => value !== null).sort((a, b) => a - b);
  const [low, high] = [known[(known.length - 1) >> 1], known[known.length >> 1]];
  return {
    median: low === undefined || high === undefined ? null : rounded((low + high) / 2),
    n: known.length,
  };
}

function recordOf<K extends string, V>(keys: readonly K[], valueOf: (key: K) => V): Record<K, V> {
  const record = {} as Record<K, V>;
  for (const key of keys) record[key] = valueOf(key);
  return record;
}
