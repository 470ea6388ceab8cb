import { describe, expect, it } from 'vitest';
import type { Report } from '../../lib/contracts/run-report.js';
import type { SmellStatus } from '../../lib/contracts/scan.js';
import { runHousekeeping } from '../../orchestrator/incidents/housekeeping.js';
import { summariseNotice } from '../../orchestrator/notify/wording.js';
import { runWithScanHistory } from '../../orchestrator/scans/findings.js';
import { queueDueScans } from '../../orchestrator/scans/schedule.js';
import { noticeSchema } from '../../orchestrator/store/notice.js';
import { requestTriggers } from '../../orchestrator/triggers/generic.js';
import { STORES } from '../support/postgres.js';
import { DIAGNOSIS } from '../support/runs.js';
import { deployment } from '../support/service.js';

const HOUR = 3_600_000;
const repo = 'https://git.example.com/acme/etl';
const SCAN = { workflow: 'code-smells' };
const scanWorkflow = (workflow = {}) => ({
  'workflows/code-smells.json': JSON.stringify({
    notifications: { slack: '#waste', on_call: '@data' },
    ...workflow,
  }),
});
const projects = (amount: number) =>
  Array.from({ length: amount }, (_, n) => ({ id: `etl-${n}`, repo, path: `p${n}` }));

function found(outcome: Report['outcome'], statuses: Record<string, SmellStatus>, is_new = true) {
  const findings = Object.entries(statuses).map(([id, status]) => ({
    id,
    status,
    is_new,
    rule: 'union',
    model: id,
    file: `${id}.sql`,
    line: 3,
    reason: 'Why.',
    remedy: 'How.',
    cost: { unit: 'seconds' as const, seconds: 1.25, rows: 2000 },
  }));
  return {
    outcome,
    scan: { analysed: 9, suppressed: 0, unparsed: [{ file: 'x.sql', reason: '?' }], findings },
  };
}

describe.each(STORES)('on %s', (store) => {
  const replicaCount = store === 'SQLite' ? 1 : 2;

  it('joins an open scan, reports new findings once, and stores them', async () => {
    const limits = { open_scan_pull_requests: 1, open_pull_requests: 1 };
    const { send, finish, launched, notices, dispatcherApi, stores, clock } = await deployment(
      store,
      { limits },
      replicaCount,
      scanWorkflow(),
    );
    const first = await send(SCAN);
    expect(await send({ ...SCAN, pipeline_id: 'etl-same-project' })).toBe(first);
    expect(launched).toMatchObject([{ mode: 'scan', scan: { known: {}, may_open: true } }]);
    expect([await notices(), (await dispatcherApi.stats()).open_incidents]).toEqual([[], 0]);

    const advice = Object.fromEntries(['c', 'd', 'e', 'f', 'g'].map((id) => [id, 'advice' as const]));
    await finish(first, {
      ...found('pull_request', { a: 'proposed', b: 'waiting', ...advice }),
      branch: 'midwatch/1',
    });
    const [digest] = (await notices()).map((notice) => summariseNotice(noticeSchema.parse(notice)));
    expect(digest?.title).toBe('Scan of etl-shop: 7 new findings, a rewrite to review');
    expect(digest?.parts).toEqual(
      expect.arrayContaining([
        { label: 'a.sql:3', text: 'Why.\nHow.\nCost of the model: 1.3 s to build 2,000 rows' },
        { label: 'Not listed', text: '2 more new findings' },
        { label: 'Not parsed', text: '1 file' },
      ]),
    );

    await runHousekeeping(stores);
    const second = await send(SCAN);
    expect(launched[1]?.scan).toEqual({ known: { a: 'proposed', b: 'waiting', ...advice }, may_open: false });
    await finish(second, found('nothing_to_do', { b: 'waiting' }, false));
    clock.now += 31 * HOUR;
    await runHousekeeping(stores);
    await send(SCAN);
    expect(launched[2]?.scan).toEqual({ known: { a: 'proposed', b: 'waiting' }, may_open: true });
    expect(await notices()).toHaveLength(1);
  });

  it('scans once an interval over replicas, and defers to an external scheduler', async () => {
    const { replicas, config, clock, tick, launched, finish, send } = await deployment(
      store,
      {},
      replicaCount,
    );
    async function after(hours: number) {
      clock.now += hours * HOUR;
      await Promise.all(replicas.map(({ stores }) => queueDueScans(stores, config, {})));
      await tick();
      await finish(launched.at(-1)?.run_id ?? '', { outcome: 'nothing_to_do' });
      return launched.length;
    }
    expect([await after(0), await after(11), await after(1), await after(1), await after(100)]).toEqual([
      0, 0, 1, 1, 2,
    ]);
    clock.now += 6 * HOUR;
    await finish(await send(SCAN), { outcome: 'nothing_to_do' });
    expect([await after(12.5), await after(1)]).toEqual([3, 4]);
  });
});

it('reports a failure once, pauses no repair, and keeps no proposal that was not opened', async () => {
  const { send, finish, report, tick, launched, notices, dispatcherApi } = await deployment(
    'SQLite',
    {},
    1,
    scanWorkflow(),
  );
  async function fail() {
    await report(await send(SCAN), {
      type: 'stopped',
      reason: 'deployment',
      message: 'The key was refused.',
    });
    await tick();
    return (await notices()).length;
  }
  expect([await fail(), await fail(), (await dispatcherApi.stats()).breaker_open]).toEqual([1, 1, false]);
  await finish(await send(SCAN), { outcome: 'nothing_to_do' });
  expect(await fail()).toBe(2);
  await finish(await send(SCAN), found('failed', { a: 'proposed' }));
  await send(SCAN);
  expect(launched.at(-1)?.scan?.known).toEqual({ a: 'waiting' });
});

it('leaves repairs their slots, pipelines and pull requests', async () => {
  const limits = { concurrent_runs: 4, open_pull_requests: 1 };
  const { send, finish, launched } = await deployment('SQLite', { pipelines: projects(5), limits });
  for (const { id } of projects(5)) await send({ ...SCAN, pipeline_id: id });
  expect(launched).toHaveLength(2);
  await finish(launched[0]?.run_id ?? '', found('pull_request', { a: 'proposed' }));
  await send({ pipeline_id: 'etl-1' });
  expect(launched.map(({ mode }) => mode)).toEqual(['scan', 'scan', 'scan', undefined]);
});

it("leaves repairs half of the day's budget", async () => {
  const { send, launched } = await deployment('SQLite', {
    pipelines: projects(2),
    limits: { usd_per_day: 3 },
  });
  for (const { id } of projects(2)) await send({ ...SCAN, pipeline_id: id });
  expect(launched).toMatchObject([{ max_cost_usd: 1.5 }]);
});

it('scans each project once, patterns included, and opens nothing in diagnose mode', async () => {
  const pipelines = [
    { id: 'etl-*', repo },
    { id: 'hourly', repo },
    { id: 'daily', repo: `${repo}.git` },
    { id: 'ads-*', repo, path: 'ads' },
  ];
  const { config, send, launched } = await deployment('SQLite', { pipelines, mode: 'diagnose' });
  for (const trigger of requestTriggers(config, 'code-smells', {})) await send(trigger);
  expect(launched.map(({ pipeline, scan }) => [pipeline.id, scan?.may_open])).toEqual([
    ['hourly', false],
    ['ads-*', false],
  ]);
});

it('keeps no schedule that is off, and refuses one that it cannot read', async () => {
  const { stores, config, clock, store } = await deployment(
    'SQLite',
    {},
    1,
    scanWorkflow({ schedule: 'off' }),
  );
  for (const hours of [0, 100]) {
    clock.now += hours * HOUR;
    await queueDueScans(stores, config, {});
  }
  expect(await store.list({ limit: 1 })).toEqual([]);
  await expect(deployment('SQLite', {}, 1, scanWorkflow({ schedule: 'often' }))).rejects.toThrow(
    'such as "12 hours"',
  );
  await expect(deployment('SQLite', {}, 1, scanWorkflow({ kind: 'repair' }))).rejects.toThrow('only a scan');
});

it('remembers a manual scan only if it publishes', async () => {
  const { stores, send, store } = await deployment('SQLite');
  const run = await store.get(await send(SCAN));
  const report = {
    ...DIAGNOSIS,
    ...found('pull_request', { a: 'proposed' }),
    pull_request_url: 'https://git.example.com/1',
  };
  const known = [];
  for (const publish of [false, true, true, false]) {
    const ended = await runWithScanHistory(
      stores,
      { ...run.request, publish },
      () => {},
      async (request) => ({ ...run, state: 'ended', ended_at: '', request, report }),
    );
    known.push(ended.request.scan?.known);
  }
  expect(known).toEqual([{}, {}, { a: 'proposed' }, {}]);
});
