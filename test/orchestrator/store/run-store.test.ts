import fc from 'fast-check';
import { expect, test } from 'vitest';
import { STAGES, type RunEvent } from '../../../lib/contracts/run-report.js';
import { DIAGNOSIS, LONG_LEASE, REQUEST, tempStore } from '../../support/runs.js';

const CANCEL = { reason: 'cancel', message: 'Cancelled.' } as const;

const anyEvent = fc.oneof(
  { weight: 3, arbitrary: fc.record({ type: fc.constant('spend'), turns: fc.nat(9), cost_usd: fc.nat(5) }) },
  fc.constantFrom<RunEvent[]>(
    { type: 'progress', message: 'Building' },
    { type: 'checkpoint', diagnosis: DIAGNOSIS },
    { type: 'finished', report: { ...DIAGNOSIS, outcome: 'escalate' } },
    { type: 'finished', report: { ...DIAGNOSIS, outcome: 'pull_request' } },
    { type: 'stopped', reason: 'deadline', message: 'Late.' },
  ),
);
const anyStep = fc.oneof(
  { weight: 2, arbitrary: fc.constant('start' as const) },
  { weight: 1, arbitrary: fc.constant('stop' as const) },
  { weight: 8, arbitrary: fc.record({ stage: fc.constantFrom(...STAGES), event: anyEvent }) },
);

test('whatever happens, a run only moves forward, ends once, and gets a PR only from publish', async () => {
  const store = await tempStore();
  const order = ['queued', 'running', 'ended'];
  const property = fc.asyncProperty(fc.array(anyStep, { maxLength: 20, size: 'max' }), async (steps) => {
    const id = await store.create(REQUEST, LONG_LEASE);
    let stored = 0;
    for (const step of steps) {
      const before = await store.get(id);
      if (step === 'start') await store.start(id);
      else if (step === 'stop') expect(await store.stop(id, CANCEL)).toBe(before.state !== 'ended');
      else {
        expect(await store.record(id, step.stage, step.event)).toBe(before.state === 'running');
        if (before.state === 'running') stored++;
      }
      const after = await store.get(id);
      expect(order.indexOf(after.state)).toBeGreaterThanOrEqual(order.indexOf(before.state));
      expect(after.spent.turns).toBeGreaterThanOrEqual(before.spent.turns);
      expect(after.started_at).toBe(before.started_at ?? after.started_at);
      if (before.state === 'ended') expect(after).toEqual(before);
      else if (after.state === 'ended' && after.report.outcome === 'pull_request') {
        expect(step).toMatchObject({ stage: 'publish' });
      }
    }
    expect(await store.events(id)).toHaveLength(stored);
  });
  await fc.assert(property, { seed: 20_260_131, numRuns: 100 });
});

test('a run that stops early keeps its findings and its spend', async () => {
  const store = await tempStore();
  const id = await store.create(REQUEST, LONG_LEASE);
  await store.start(id);
  await store.record(id, 'repair', { type: 'checkpoint', diagnosis: DIAGNOSIS });
  await store.record(id, 'repair', { type: 'spend', turns: 2, cost_usd: 0.9 });
  await store.record(id, 'repair', { type: 'spend', turns: 2, cost_usd: 0.1 });
  const endings = await Promise.all([
    store.stop(id, { reason: 'deadline', message: 'Late.' }),
    store.stop(id, CANCEL),
  ]);
  expect(endings).toEqual([true, false]);
  expect(await store.get(id)).toMatchObject({
    spent: { turns: 2, cost_usd: 0.1 },
    report: { outcome: 'capped', root_cause: DIAGNOSIS.root_cause, evidence: DIAGNOSIS.evidence },
  });
});

test('lists the newest first, and takes no wildcard for a prefix', async () => {
  let now = Date.now();
  const store = await tempStore(() => now++);
  const ids = [await store.create(REQUEST, LONG_LEASE), await store.create(REQUEST, LONG_LEASE)];
  expect((await store.list({ limit: 5 })).map(({ id }) => id)).toEqual(ids.toReversed());
  expect(await store.list({ limit: 5, idPrefix: ids[0] })).toHaveLength(1);
  expect(await store.list({ limit: 5, idPrefix: '%' })).toEqual([]);
});
