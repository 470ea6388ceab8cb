import { expect, test, vi } from 'vitest';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { Dispatcher } from '../../../orchestrator/dispatch/dispatcher.js';
import type { JobStatus, Launcher } from '../../../orchestrator/launchers/launcher.js';
import { DIAGNOSIS, REQUEST, tempStore } from '../../support/runs.js';

/** A dispatcher with one running Job, on a clock that only the test moves. */
async function started() {
  const clock = { now: Date.now() };
  const now = () => clock.now;
  const store = await tempStore(now);
  const jobs = new Map<string, JobStatus>();
  const launched: RunSpec[] = [];
  const launcher: Launcher = {
    async ensure(spec) {
      launched.push(spec);
      jobs.set(spec.run_id, { state: 'running', stage: 'repair' });
      return true;
    },
    inspect: async (id) => jobs.get(id) ?? { state: 'absent' },
    remove: async (id) => void jobs.delete(id),
    detach: async () => {},
  };
  const another = () => new Dispatcher({ store, launcher: () => launcher, now });
  const dispatcher = another();
  const id = await dispatcher.submit(REQUEST);
  await dispatcher.reconcile();
  return { clock, store, jobs, launched, dispatcher, another, id };
}

test('launches a run once, and removes its Job when it reports an ending', async () => {
  const { dispatcher, id, jobs, launched } = await started();
  await dispatcher.reconcile();
  const ended = dispatcher.runToEnd(id);
  await dispatcher.report(id, 'repair', { type: 'finished', report: { ...DIAGNOSIS, outcome: 'retry' } });
  expect((await ended).report.outcome).toBe('retry');
  expect([launched.length, jobs.size]).toEqual([1, 0]);
  expect(await dispatcher.report(id, 'repair', { type: 'progress', message: 'late' })).toBe(false);
});

test('a lost Job starts again with the spend and the deadline that it had', async () => {
  const { dispatcher, id, jobs, launched, clock } = await started();
  await dispatcher.report(id, 'repair', { type: 'spend', turns: 3, cost_usd: 0.5 });
  jobs.clear();
  clock.now += 10_000;
  await dispatcher.reconcile();
  expect(launched[1]).toEqual({ ...launched[0], spent: { turns: 3, cost_usd: 0.5 } });
});

test('a Job that exits without a report fails the run', async () => {
  const { dispatcher, id, jobs } = await started();
  jobs.set(id, { state: 'exited', stop: { reason: 'fault', message: 'Out of memory.' } });
  expect((await dispatcher.runToEnd(id)).report).toMatchObject({
    outcome: 'failed',
    root_cause: 'Out of memory.',
  });
});

test('an unresponsive Job is capped after its deadline, which publish may overrun a little', async () => {
  const { dispatcher, id, jobs, clock, store } = await started();
  jobs.set(id, { state: 'running', stage: 'publish' });
  clock.now += 70_000;
  await dispatcher.reconcile();
  expect((await store.get(id)).state).toBe('running');
  jobs.set(id, { state: 'running', stage: 'repair' });
  expect((await dispatcher.runToEnd(id)).report.outcome).toBe('capped');
});

test("another dispatcher can cancel a run, and the run's holder cleans up", async () => {
  const { dispatcher, another, id, jobs } = await started();
  expect(await another().cancel(id, 'Ada')).toBe(true);
  expect((await dispatcher.runToEnd(id)).report.stopped).toEqual({
    reason: 'cancel',
    message: 'Cancelled by Ada.',
  });
  expect(jobs.size).toBe(0);
});

test('a run is taken over only once its holder has stopped renewing', async () => {
  const { dispatcher, another, id, jobs, clock, store } = await started();
  clock.now += 20_000;
  await dispatcher.reconcile();
  clock.now += 20_000;
  await another().reconcile();
  expect((await store.get(id)).state).toBe('running');
  clock.now += 20_000;
  await another().reconcile();
  expect(await store.get(id)).toMatchObject({ state: 'ended', report: { outcome: 'failed' } });
  expect(jobs.size).toBe(0);
});

test('the Job is removed even when the store fails', async () => {
  const { dispatcher, id, jobs, store } = await started();
  vi.spyOn(store, 'heldBy').mockRejectedValue(new Error('disk full'));
  await expect(dispatcher.runToEnd(id)).rejects.toThrow('disk full');
  expect(jobs.size).toBe(0);
});
