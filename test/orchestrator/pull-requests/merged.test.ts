import { describe, expect, it } from 'vitest';
import { iso } from '../../../orchestrator/store/tables.js';
import { requestTriggers } from '../../../orchestrator/triggers/generic.js';
import { FAILURE, followed, MINUTE, sha } from '../../support/followed.js';
import { STORES } from '../../support/postgres.js';

const PASSED = { status: 'succeeded' } as const;

async function merged(store?: string) {
  const world = await followed(store);
  world.github.end(true);
  await world.wait();
  return world;
}

describe.each(STORES)('on %s', (store) => {
  it("verifies and reverts a manual run's fix with no incident, and alerts its workflow's audience", async () => {
    const { id, github, wait, send, job, end, notices, stores } = await followed(
      store,
      {},
      { isManual: true },
    );
    github.end(true);
    await wait();
    await send({ status: 'succeeded', invocation: { commit: sha('f') } });
    await wait();
    expect(job()).toMatchObject({ mode: 'verify', earlier: { run_id: id } });
    await end({ outcome: 'escalate' });
    await send({ workflow: 'revert-fix', revert: { run_id: id } });
    expect(job()?.mode).toBe('revert');
    await end({ outcome: 'escalate', title: 'It conflicts' });
    const alert = { kind: 'alert', audience: { slack: '#alerts' } };
    expect(await notices()).toMatchObject([
      { ...alert, title: 'etl-shop: production has a problem after a merge' },
      { ...alert, title: 'etl-shop: It conflicts' },
    ]);
    expect(await stores.db.selectFrom('incidents').selectAll().execute()).toEqual([]);
  });

  it('resolves only after a run of the merged code, and its comparison with the proof', async () => {
    const { id, send, wait, job, end, thread, clock, row } = await merged(store);
    await send({ ...PASSED, at: iso(clock.now - 5 * MINUTE) });
    await send({ ...PASSED, invocation: { commit: sha('a') } });
    await send({ ...PASSED, invocation: { select: ['other'] } });
    expect(await send({ ...FAILURE, invocation: { commit: sha('a') } })).toBe(id);
    await wait(100 * 60);
    expect(job()).toBeUndefined();
    expect(await thread()).toMatchObject({ pull_request: 'merged' });
    expect((await thread())?.closed).toBeUndefined();

    await send({ ...PASSED, invocation: { commit: sha('e') } });
    await wait(0.1);
    expect(job()).toMatchObject({ mode: 'verify', publish: false, earlier: { run_id: id } });
    await end({ outcome: 'nothing_to_do' });
    expect(await thread()).toMatchObject({ closed: 'success' });
    await wait(61);
    expect(await row()).toMatchObject({ state: 'merged', poll_at: null });
  });

  it('reopens when a result that beat the poll disagrees, and queues one revert', async () => {
    const { id, github, send, wait, job, end, thread, clock, config } = await followed(store);
    github.end(true);
    clock.now += 5000;
    await send(PASSED);
    await wait(0.1);
    await end({ root_cause: 'orders has 3 rows.' });
    await send(PASSED);
    expect((await thread())?.closed).toBeUndefined();
    expect((await thread())?.updates?.at(-1)).toMatchObject({
      is_urgent: true,
      text: expect.stringContaining('orders has 3 rows.'),
      command: `midwatch revert ${id} --publish`,
    });

    const revert = (run_id: string) =>
      send(requestTriggers(config, 'revert-fix', { run_id, reason: 'Wrong.' })[0]);
    expect(await revert(id)).toBe(await revert(id));
    expect(job()).toMatchObject({
      mode: 'revert',
      merge: { commit: sha('f'), subjects: ['Fix'], production_runs: 2 },
      feedback: [{ text: 'Wrong.' }],
    });
    await expect(revert('nothing')).rejects.toThrow('There is no run');
    await expect(revert(job()?.run_id ?? '')).rejects.toThrow('has proposed no fix');
  });
});

it('offers a revert once when the failure persists, and resolves when production recovers', async () => {
  const { id, send, wait, end, thread } = await merged();
  for (let nights = 0; nights < 2; nights++) {
    expect(await send({ ...FAILURE, invocation: { commit: sha('f') } })).toBe(id);
    await wait();
  }
  expect(await thread()).toMatchObject({ pull_request: 'worse', updates: [{}, { is_urgent: true }] });
  await send(PASSED);
  await wait();
  await end({ outcome: 'nothing_to_do' });
  expect(await thread()).toMatchObject({ pull_request: 'merged', closed: 'success' });
});

it('waits for the rest of a run that is reported node by node, and blames only what the fix reaches', async () => {
  const { send, wait, job, end, thread } = await merged();
  await send({ ...PASSED, passed: ['orders'] });
  await wait();
  expect(job()).toBeUndefined();
  await wait(10);
  await end({ outcome: 'nothing_to_do' });
  await send({ failures: [{ node: 'weather', error: 'Timeout' }] });
  await wait();
  expect(await thread()).toMatchObject({ closed: 'success' });
  await send({ failures: [{ node: 'model.shop.revenue', error: 'Overflow' }] });
  await wait();
  expect((await thread())?.closed).toBeUndefined();
  expect((await thread())?.updates?.at(-1)?.text).toContain('newly fails: revenue');
});

it('stops following after a week with no result from production', async () => {
  const { wait, thread } = await merged();
  await wait(8 * 24 * 60);
  expect(await thread()).toMatchObject({
    closed: 'cooldown',
    updates: [{}, { text: expect.stringContaining('was not checked') }],
  });
});
