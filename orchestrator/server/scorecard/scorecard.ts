import type { Kysely } from 'kysely';
import { type Outcome, outcomeSchema } from '../../../lib/contracts/run-report.js';
import { forEachYielding, inTurns } from '../../../lib/util/turns.js';
import { type HistoryFilter, readHistory } from '../../store/run-history.js';
import type { Tables } from '../../store/tables.js';
import { type Case, groupIntoCases, type PullRequestScore, rounded } from './cases.js';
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
/** `reverted` is part of `merged`, and `local` is part of `unknown`. */
export type StateCounts = Record<(typeof PULL_REQUEST_COUNTS)[number] | 'local', number>;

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

/** Views wait for each other, so that many at once take no more memory, and no more of each turn, than one. */
const inTurn = inTurns();

/** Each result counts in the period of its failure, so each count is a subset of the one before. */
export function buildScorecard(
  db: Kysely<Tables>,
  selection: HistoryFilter & { by: Period },
): Promise<Scorecard> {
  return inTurn(async () => {
    const { by, since = null } = selection;
    const cases = await groupIntoCases(readHistory(db, selection));
    const card: Scorecard = {
      since,
      by,
      total: await tallyCases(cases),
      periods: [],
      pipelines: await tallyPipelines(cases),
      rows: [],
      pull_requests: [],
    };
    for (const [period, own] of await groupBy(cases, ({ began_at }) => toPeriod(began_at, by))) {
      card.periods.push({ period, ...(await tallyCases(own)) });
      await forEachYielding(await tallyPipelines(own), (row) => card.rows.push({ period, ...row }));
    }
    await forEachYielding(cases, ({ prs }) => card.pull_requests.push(...prs));
    // They are nearly in order already, so this is quick.
    card.pull_requests.sort((a, b) => (a.opened_at < b.opened_at ? -1 : 1)).reverse();
    return card;
  });
}

async function tallyPipelines(cases: Case[]): Promise<Scorecard['pipelines']> {
  const tallies: Scorecard['pipelines'] = [];
  for (const [key, own] of await groupBy(cases, ({ pipeline_id }) => pipeline_id.toLowerCase()))
    tallies.push({ pipeline_id: own[0]?.pipeline_id ?? key, ...(await tallyCases(own)) });
  return tallies;
}

async function groupBy(cases: Case[], getKey: (one: Case) => string): Promise<[string, Case[]][]> {
  const groups = new Map<string, Case[]>();
  await forEachYielding(cases, (one) => {
    const key = getKey(one);
    const group = groups.get(key);
    if (group) group.push(one);
    else groups.set(key, [one]);
  });
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1));
}

async function tallyCases(cases: Case[]): Promise<Tally> {
  const outcomes = buildRecord(outcomeSchema.options, () => 0);
  const states = { repair: newCounts(), scan: newCounts(), revert: newCounts() };
  const values = buildRecord(MEASURES, (): number[] => []);
  let [failures, alerts, triaged, spent] = [0, 0, 0, 0];
  await forEachYielding(cases, (one) => {
    const { kind, outcome, prs } = one;
    spent += one.cost_usd;
    for (const pr of prs) addState(states[kind], pr);
    if (kind !== 'repair') return;
    failures += 1;
    alerts += one.alerts;
    if (outcome) outcomes[outcome] += 1;
    if (outcome && outcome !== 'capped' && outcome !== 'failed') triaged += 1;
    for (const pr of prs)
      for (const measure of MEASURES) if (pr[measure] !== null) values[measure].push(pr[measure]);
  });
  return {
    failures,
    alerts,
    triaged,
    outcomes,
    repairs: states.repair,
    scans: states.scan,
    reverts: states.revert,
    medians: buildRecord(MEASURES, (measure) => computeMedian(values[measure])),
    spent_usd: rounded(spent),
  };
}

function newCounts(): StateCounts {
  return { opened: 0, open: 0, merged: 0, closed: 0, superseded: 0, unknown: 0, reverted: 0, local: 0 };
}

function addState(counts: StateCounts, { state, reverted, is_local }: PullRequestScore): void {
  counts.opened += 1;
  counts[state ?? 'unknown'] += 1;
  if (reverted) counts.reverted += 1;
  if (is_local) counts.local += 1;
}

function computeMedian(values: number[]): Median {
  const sorted = Float64Array.from(values).sort();
  const [low, high] = [sorted[(sorted.length - 1) >> 1], sorted[sorted.length >> 1]];
  const median = low === undefined || high === undefined ? null : rounded((low + high) / 2);
  return { median, n: sorted.length };
}

function buildRecord<K extends string, V>(keys: readonly K[], getValue: (key: K) => V): Record<K, V> {
  const record = {} as Record<K, V>;
  for (const key of keys) record[key] = getValue(key);
  return record;
}
