import fc from 'fast-check';
import { sql } from 'kysely';
import { describe, expect, it } from 'vitest';
import { runHousekeeping } from '../../../orchestrator/incidents/housekeeping.js';
import { openStore } from '../../../orchestrator/store/open-store.js';
import { onPostgres, STORES } from '../../support/postgres.js';
import { alert, deployment } from '../../support/service.js';

const MINUTE = 60_000;
const failure = (name: string | number) => ({
  pipeline_id: `etl-${name}`,
  failures: [{ node: 'orders', error: 'broken' }],
});

describe.each(STORES)('on %s', (store) => {
  const replicaCount = store === 'SQLite' ? 1 : 2;

  it("runs 200 different failures, never more than 5 at once and never past the day's budget", async () => {
    const { replicas, tick, jobs, launched, report, finish, clock, dispatcherApi } = await deployment(
      store,
      { limits: { usd_per_day: 100 } },
      replicaCount,
    );
    await Promise.all(
      replicas.flatMap((replica, at) =>
        Array.from({ length: 200 / replicaCount }, (_, n) =>
          replica.dispatcherApi.accept(alert(failure(`${at}-${n}`))),
        ),
      ),
    );
    const costs = fc.sample(fc.constantFrom(0, 0.1, 1.7, 5), { seed: 3, numRuns: 200 });
    const days = [0];
    let mostAtOnce = 0;
    while (costs.length > 0) {
      await tick();
      mostAtOnce = Math.max(mostAtOnce, jobs.size);
      if (jobs.size === 0) {
        expect(days.at(-1)).toBeGreaterThan(95);
        expect(
          (await dispatcherApi.runs({ limit: 200 })).find(({ state }) => state === 'queued')?.waiting,
        ).toContain("day's budget");
        clock.now += 24 * 60 * MINUTE;
        days.push(0);
      }
      for (const id of [...jobs.keys()].slice(0, 3)) {
        const cost_usd = costs.pop() ?? 0;
        days.push((days.pop() ?? 0) + cost_usd);
        await report(id, { type: 'spend', turns: 1, cost_usd });
        await finish(id);
        mostAtOnce = Math.max(mostAtOnce, jobs.size);
      }
    }
    expect(mostAtOnce).toBe(5);
    expect(Math.max(...days)).toBeLessThanOrEqual(100.000_001);
    expect(days.length).toBeGreaterThan(2);
    expect(new Set(launched.map(({ pipeline }) => pipeline.id)).size).toBe(200);
    expect(launched).toHaveLength(200);
  });

  it('holds a run back while too many pull requests are open', async () => {
    const { send, finish, launched, notices, stores, tick } = await deployment(store, {
      limits: { open_pull_requests: 1 },
    });
    await finish(await send(failure('a')), { outcome: 'pull_request', branch: 'midwatch/a' });
    await send(failure('b'));
    expect(launched).toHaveLength(1);
    expect((await notices()).map(({ waiting }) => waiting)).toContain(
      'It could exceed the limit of 1 open pull request.',
    );
    await send({ pipeline_id: 'etl-a', status: 'succeeded' });
    await runHousekeeping(stores);
    await tick();
    expect(launched).toHaveLength(2);
  });

  it('stops on a fault that every run would hit, notifies once, and loses no run', async () => {
    const { send, report, finish, launched, clock, tick, notices, jobs, dispatcherApi } =
      await deployment(store);
    const badKey = async (id: string) => {
      await report(id, { type: 'stopped', reason: 'deployment', message: 'The key is refused.' });
      await tick();
    };
    const first = await send(failure('a'));
    await badKey(first);
    const others = [await send(failure('b')), await send(failure('c'))];
    expect([launched.length, (await dispatcherApi.stats()).breaker_open]).toEqual([1, true]);

    for (const probe of [badKey, finish]) {
      clock.now += 11 * MINUTE;
      await tick();
      expect([...jobs.keys()]).toEqual([first]);
      await probe(first);
    }
    expect([...jobs.keys()].sort()).toEqual(others);
    expect((await notices()).filter(({ kind }) => kind === 'alert')).toHaveLength(1);
  });

  it("resumes an unresponsive replica's run with what it has spent", async () => {
    const { replicas, dispatcherApi, dispatcher, report, jobs, launched, clock } = await deployment(
      store,
      {},
      2,
    );
    const [id = ''] = (await dispatcherApi.accept(alert(failure('a')))).run_ids;
    await dispatcher.reconcile();
    await report(id, { type: 'spend', turns: 2, cost_usd: 1 });
    jobs.clear();
    for (const seconds of [20, 20]) {
      expect(launched).toHaveLength(1);
      clock.now += seconds * 1000;
      await replicas[1]?.dispatcher.reconcile();
    }
    expect(launched[1]).toMatchObject({ run_id: id, spent: { turns: 2, cost_usd: 1 } });
  });

  it('keeps its invariants under any order of alerts, endings, successes and time', async () => {
    const step = fc.record({
      act: fc.constantFrom('alert', 'alert', 'blind', 'success', 'end', 'wait'),
      pipeline: fc.constantFrom('a', 'b', 'c'),
      node: fc.constantFrom('x', 'y'),
      commit: fc.constantFrom(undefined, 'aaa', 'bbb'),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 15, maxLength: 30 }), async (steps) => {
      const { send, finish, jobs, clock, stores, dispatcherApi, tick } = await deployment(store, {
        limits: { concurrent_runs: 2 },
      });
      for (const { act, pipeline, node, commit } of steps) {
        const about = { pipeline_id: `etl-${pipeline}`, invocation: { commit } };
        const findings = {
          symptom: { node, error: 'e' },
          extent: { commit: commit ?? 'ccc', stale: [], covers: [node], others: [{ node: 'y', error: 'e' }] },
        };
        if (act === 'alert') await send({ ...about, failures: [{ node, error: 'e' }] });
        if (act === 'blind') await send(about);
        if (act === 'success') await send({ ...about, status: 'succeeded' });
        if (act === 'end') await finish([...jobs.keys()][0] ?? '', findings);
        if (act === 'wait') clock.now += 20 * 60 * MINUTE;
        await runHousekeeping(stores);
        await tick();
        const pipelines = [...jobs.values()].map(({ spec }) => spec.pipeline.id);
        expect(pipelines.length).toBeLessThanOrEqual(Math.min(2, new Set(pipelines).size));
      }
      for (const id of jobs.keys()) await finish(id);
      expect((await dispatcherApi.runs({ limit: 100 })).filter(({ state }) => state !== 'ended')).toEqual([]);
    });
    await fc.assert(property, { seed: 11, numRuns: 12 });
  });

  if (store !== 'PostgreSQL') return;

  it('migrates under a race, and refuses a newer schema', async () => {
    const { stores, url } = await deployment(store, {}, 6);
    await sql`insert into kysely_migration values ('999-future', '2099')`.execute(stores.db);
    await expect(openStore(url)).rejects.toThrow('newer midwatch');
  });

  it('carries on after the server drops its connections', async () => {
    const { send, url } = await deployment(store);
    const id = await send(failure('a'));
    await onPostgres(
      `select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = '${url?.split('/').at(-1)}'`,
    );
    await expect.poll(() => send(failure('a'))).toBe(id);
  });
});
