import { sql } from 'kysely';
import { describe, expect, test } from 'vitest';
import { rowsCsv } from '../../../orchestrator/server/scorecard/csv.js';
import { periodAfter, toPeriod, parseSince } from '../../../orchestrator/server/scorecard/periods.js';
import { buildScorecard } from '../../../orchestrator/server/scorecard/scorecard.js';
import { describeTotals, TALLY_HEADS, tallyCells } from '../../../orchestrator/server/scorecard/tables.js';
import { readHistory } from '../../../orchestrator/store/run-history.js';
import { iso } from '../../../orchestrator/store/tables.js';
import { midwatch } from '../../support/cli.js';
import { history } from '../../support/history.js';
import { STORES } from '../../support/postgres.js';

const HOUR = 3_600_000;

describe.each(STORES)('on %s', (kind) => {
  test('counts a failure once, with all its runs, and scans and reverts separately', async () => {
    const { db, clock, ended, start, recordPullRequest } = await history(kind);
    const fix = await ended({ alerts: 3, turns: 4, cost_usd: 0.1, minutes: 5 });
    const first_review_at = iso(clock.now + HOUR);
    clock.now += 8 * 24 * HOUR;
    await ended({ earlier: fix, alerts: 1, turns: 2, cost_usd: 0.2, request: { mode: 'follow_up' } });
    await recordPullRequest(fix, 'merged', { first_review_at, reverted_at: iso(clock.now) });
    await ended({ earlier: fix, request: { mode: 'verify' } }, { outcome: 'escalate' });
    await ended({ earlier: fix, request: { mode: 'revert' } });
    await ended({ alerts: 1, turns: 9, request: { mode: 'scan' } });
    await ended({ request: { mode: 'recheck' } }, { outcome: 'retry' });
    await ended({ alerts: 1 }, { outcome: 'capped' });
    await start({ pipeline: 'SHOP', alerts: 2 });

    const { total, rows, pull_requests } = await buildScorecard(db, { by: 'week' });
    expect(total).toMatchObject({
      failures: 3,
      alerts: 6,
      triaged: 1,
      outcomes: { pull_request: 1, capped: 1, escalate: 0, retry: 0 },
      repairs: { opened: 1, merged: 1, reverted: 1 },
      scans: { opened: 1, unknown: 1 },
      reverts: { opened: 1 },
      medians: { turns: { median: 6, n: 1 }, cost_usd: { median: 0.3, n: 1 } },
    });
    expect(rows).toMatchObject([
      { period: '2030-01-07', failures: 1, spent_usd: 0.3 },
      { period: '2030-01-14', failures: 2, medians: { turns: { median: null, n: 0 } } },
    ]);
    expect(pull_requests).toMatchObject([
      { kind: 'scan', merged: null, reverted: null, seconds_to_pr: null, review_seconds: null },
      { kind: 'revert' },
      {
        run_id: fix,
        seconds_to_pr: 300,
        seconds_to_first_review: 3600,
        review_seconds: 8 * 86_400 + 60,
        follow_ups: 1,
      },
    ]);
    const later = await buildScorecard(db, { by: 'month', since: '2030-01-10', pipeline: 'Shop' });
    expect(later.total).toMatchObject({ failures: 2, repairs: { opened: 0 } });
    expect((await buildScorecard(db, { by: 'day', pipeline: 'other' })).rows).toEqual([]);
  });

  test('counts local branches apart from pull requests, and reverts among the merged', async () => {
    const { db, clock, ended, recordPullRequest } = await history(kind);
    const published = { pull_request_url: 'https://git.example.com/acme/etl/pull/1' };
    await recordPullRequest(await ended({ cost_usd: 1234.5 }, published), 'merged', {
      reverted_at: iso(clock.now),
    });
    await recordPullRequest(await ended({}, published), 'open');
    await recordPullRequest(await ended(), 'open');
    await ended();
    const { total } = await buildScorecard(db, { by: 'day' });
    expect(total.repairs).toMatchObject({ opened: 4, open: 1, merged: 1, unknown: 2, local: 2 });
    expect(tallyCells(total)[TALLY_HEADS.indexOf('Merged')]).toBe('1/2');
    expect(Object.fromEntries(describeTotals(total))).toMatchObject({
      'Repair PRs': '2 opened: 1 merged (1 of them later reverted), 1 open; 2 unpublished fixes',
      'Spent on all runs': '$1,234.50',
    });
  });

  test('reads runs of one instant across pages, and lets other work run in between', async () => {
    const { db } = await history(kind);
    await sql`with recursive n (i) as (select 1 union all select i + 1 from n where i < 1500)
      insert into runs (id, workflow, pipeline_id, request, state, created_at, turns, cost_usd, event_count)
      select 'r' || i, '', 'p' || (i % 3), '', 'queued', '2030-01-01T00:00:00.000Z', 0, 0, 0 from n`.execute(
      db,
    );
    const sizes: number[] = [];
    let hasTurned = true;
    for await (const page of readHistory(db, { pipeline: 'P1' })) {
      expect(hasTurned).toBe(true);
      hasTurned = false;
      setImmediate(() => (hasTurned = true));
      sizes.push(page.length);
    }
    expect(Math.max(...sizes)).toBeLessThan(500);
    expect(sizes.reduce((sum, size) => sum + size)).toBe(500);
  });

  test('times a chain from its failure, and takes medians of what is known', async () => {
    const { db, ended, recordPullRequest } = await history(kind);
    const diagnosis = await ended(
      { alerts: 1, turns: 3, minutes: 9, request: { mode: 'diagnose' } },
      { outcome: 'escalate' },
    );
    await recordPullRequest(await ended({ earlier: diagnosis, turns: 2 }), 'closed');
    await recordPullRequest(await ended({ minutes: 2 }), 'superseded');
    expect((await buildScorecard(db, { by: 'day' })).total).toMatchObject({
      failures: 2,
      outcomes: { pull_request: 2, escalate: 0 },
      repairs: { closed: 1, superseded: 1 },
      medians: {
        seconds_to_pr: { median: 360, n: 2 },
        turns: { median: 2.5, n: 2 },
        review_seconds: { n: 1 },
      },
    });
  });
});

test('counts 100,000 runs without reading a request or a report', async () => {
  const { db } = await history();
  await sql`with recursive n (i) as (select 1 union all select i + 1 from n where i < 100000)
    insert into runs (id, workflow, pipeline_id, request, report, state, outcome, created_at, ended_at, turns, cost_usd, event_count, incident_id)
    select i, '', i % 500, 'not JSON', 'not JSON', 'ended', 'pull_request', strftime('%FT%TZ', i * 300, 'unixepoch'),
      strftime('%FT%TZ', i * 300 + 60, 'unixepoch'), 1, 0.5, 0, i from n`.execute(db);
  await sql`insert into incidents (id, scope, cause, last_alert_at, facts) select id, '', id, '', '{"alerts":2}' from runs`.execute(
    db,
  );
  const started = performance.now();
  const { total } = await buildScorecard(db, { by: 'week' });
  expect(performance.now() - started).toBeLessThan(20_000);
  expect(total).toMatchObject({ failures: 100_000, alerts: 200_000, spent_usd: 50_000 });
});

test('periods are in UTC, and an invalid time is refused', () => {
  expect(toPeriod('2030-01-06T23:59:59.000Z', 'week')).toBe('2029-12-31');
  expect(['2030-01', '2030-02', '2030-12'].map((month) => periodAfter(month, 'month'))).toEqual([
    '2030-02',
    '2030-03',
    '2031-01',
  ]);
  expect(parseSince(' 2 Weeks', Date.parse('2030-01-15'))).toBe('2030-01-01T00:00:00.000Z');
  expect(parseSince('2030-01-01T01:00:00+01:00', 0)).toBe('2030-01-01T00:00:00.000Z');
  for (const typed of ['', '2030-02-30', '1/2/2030', '-3d', '3m'])
    expect(() => parseSince(typed, 0)).toThrow('is not a time');
});

test.each([
  ['=1+1', "'=1+1"],
  ['\t-2', `"' -2"`],
  ['@a,"b"\r\nc', `"'@a,""b""  c"`],
  ['a;+1', `"a;'+1"`],
  ['etl-shop', 'etl-shop'],
])('a spreadsheet takes the pipeline %j as text', async (pipeline, cell) => {
  const { db, ended } = await history();
  await ended({ pipeline });
  expect(rowsCsv((await buildScorecard(db, { by: 'day' })).rows)).toContain(`\r\n2030-01-07,${cell},1,`);
});

test('`midwatch stats` prints a table, JSON or CSV, with blanks for what is unknown', async () => {
  const { home, ended } = await history();
  const id = await ended({ alerts: 2, turns: 3, cost_usd: 0.25 });
  const stats = (...args: string[]) => midwatch(['stats', ...args], { home });
  expect((await stats()).stdout).toMatch(
    /^2030-01-07 +shop +1 +2 +1\/1 +1\/1 +60 s \(n=1\) +3 \(n=1\) +\$0.25 \(n=1\)$/m,
  );
  expect((await stats('--json', '--by', 'month')).json()).toMatchObject({ rows: [{ period: '2030-01' }] });
  expect((await stats('--csv', '--pull-requests')).stdout).toContain(
    `\r\n${id},shop,repair,2030-01-07T03:01:00.001Z,,,,0,60,3,0.25,,\r\n`,
  );
  expect(await stats('--since', 'yesterday')).toMatchObject({ code: 2 });
  expect(await stats('--json', '--csv')).toMatchObject({ code: 2 });
});
