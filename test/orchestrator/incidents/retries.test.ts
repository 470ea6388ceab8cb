import { describe, expect, it } from 'vitest';
import type { Stop } from '../../../lib/contracts/run-report.js';
import { STORES } from '../../support/postgres.js';
import { deployment } from '../../support/service.js';

const MINUTE = 60_000;
const ORDERS = { failures: [{ node: 'orders', error: 'No column "total"' }] };

describe.each(STORES)('a run that could not finish, on %s', (store) => {
  async function start() {
    const site = await deployment(store);
    const latest = () => site.launched.at(-1)?.run_id ?? '';
    async function stop(stop: Partial<Stop> = {}, spent = { turns: 0, cost_usd: 0 }) {
      await site.report(latest(), { type: 'spend', ...spent });
      await site.report(latest(), { type: 'stopped', reason: 'outage', message: 'It is down.', ...stop });
      await site.tick();
    }
    async function wait(minutes: number) {
      site.clock.now += minutes * MINUTE;
      await site.tick();
      return site.launched.length;
    }
    const updates = async () => (await site.notices()).flatMap((notice) => notice.updates ?? []);
    await site.send(ORDERS);
    return { ...site, latest, stop, wait, updates };
  }

  it('is tried again after doubling waits, in the same thread, which is told twice', async () => {
    const { stop, wait, updates, notices, latest, send } = await start();
    for (let retry = 0; retry < 8; retry++) {
      await stop();
      expect([await wait(2 ** retry - 0.1), await wait(0.1)]).toEqual([retry + 1, retry + 2]);
    }
    await stop();
    expect(await wait(600)).toBe(9);
    expect(await notices()).toMatchObject([{ run_id: latest() }]);
    expect(await updates()).toMatchObject([
      { text: expect.stringContaining('will try again in a minute') },
      { text: expect.stringContaining('could not finish in 9 tries'), is_urgent: true },
    ]);

    const last = latest();
    expect(await send(ORDERS)).not.toBe(last);
    await stop();
    expect(await updates()).toHaveLength(2);
  });

  it.each([
    [{ reason: 'fault' }, 3],
    [{ reason: 'usage', is_temporary: true }, 5],
    [{ reason: 'usage' }, 1],
    [{ reason: 'cancel' }, 1],
    [{ reason: 'deadline' }, 1],
  ] as const)('after %j, has %i tries in four hours', async (reason, tries) => {
    const { stop, wait, launched } = await start();
    for (let hour = 0; hour < 4; hour++) await stop(reason).then(() => wait(60));
    expect(launched).toHaveLength(tries);
  });

  it('is tried at once for an alert that comes after recheck_minutes, and for no earlier one', async () => {
    const { stop, wait, send, latest } = await start();
    const first = latest();
    await stop({ reason: 'usage' });
    await wait(29);
    expect(await send(ORDERS)).toBe(first);
    await wait(1);
    const second = await send(ORDERS);
    expect([second, await send(ORDERS)]).toEqual([latest(), latest()]);
    expect(second).not.toBe(first);
  });

  it('leaves the next only the turns and money that it did not spend', async () => {
    const { stop, wait, send, launched, updates } = await start();
    await stop({}, { turns: 6, cost_usd: 0 }).then(() => wait(1));
    await stop({}, { turns: 20, cost_usd: 2 }).then(() => wait(2));
    await stop({}, { turns: 30, cost_usd: 1 }).then(() => wait(60));
    await send(ORDERS);
    expect(launched.map(({ max_turns, max_cost_usd }) => [max_turns, max_cost_usd])).toEqual([
      [50, 5],
      [50, 5],
      [30, 3],
    ]);
    expect((await updates()).at(-1)).toMatchObject({ text: expect.stringContaining('will not try again') });
  });

  it('is no reason to skip the recheck of a guess once a later try has answered', async () => {
    const { stop, wait, send, finish, launched, latest } = await start();
    await stop().then(() => wait(1));
    await finish(latest(), { outcome: 'retry' });
    await send({ failures: [{ node: 'users', error: 'No column "total"' }] });
    expect(launched.map(({ mode }) => mode)).toEqual([undefined, undefined, 'recheck']);
  });

  it('is not tried again once the pipeline has passed', async () => {
    const { stop, wait, send } = await start();
    await stop();
    await send({ status: 'succeeded' });
    expect(await wait(60)).toBe(1);
  });

  it('leaves the alerts that it could not check to the next, and a recheck to the next recheck', async () => {
    const { stop, wait, send, finish, launched, latest } = await start();
    await stop().then(() => wait(1));
    await send();
    await finish(latest());
    await stop().then(() => wait(31));
    await finish(latest());
    await wait(120);
    expect(launched.map(({ mode }) => mode)).toEqual([undefined, undefined, 'recheck', 'recheck']);
  });
});
