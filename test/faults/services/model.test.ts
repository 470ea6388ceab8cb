import { expect, it, vi } from 'vitest';
import { Outage } from '../../../lib/util/errors.js';
import { FINISH, setUp } from '../../agent-image/agent/harness.js';
import { fastClock } from '../../support/fast-clock.js';
import { type Fault, faultProxy } from '../../support/fault-proxy.js';

const IDLE_MS = 11 * 60_000;
const clock = fastClock(30);

async function behindProxy(max_turns = 20) {
  const agent = await setUp([FINISH], { spec: { max_turns } });
  const proxy = await faultProxy(agent.server.url, () => clock.skip(IDLE_MS));
  vi.stubEnv('ANTHROPIC_BASE_URL', proxy.url);
  return { ...agent, proxy };
}

// request.test.ts has the statuses, the streams that break, and the hangs that last until the deadline.
it.each<Fault>(['hang', 'hang mid-body', 'cut before', 'cut after'])(
  'asks again after a %s, and keeps the lost request charged at its worst',
  async (fault) => {
    const { run, proxy } = await behindProxy();
    proxy.fail(/messages/, fault);
    const { ended, spent } = await run();
    expect([ended, spent.turns]).toEqual(['finished', 2]);
    expect(spent.cost_usd).toBeGreaterThan(0.32);
    await expect.poll(proxy.hung).toBe(0);
  },
);

it.each([
  [20, 6],
  [3, 3],
])('with %i turns, calls %i failures an outage and not a cap', async (max_turns, turns) => {
  const { run, proxy, events } = await behindProxy(max_turns);
  proxy.keepFailing(/messages/, '503');
  const error = await run().catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(Outage);
  expect(String(error)).toMatch(/model API answered 503.*try again later/);
  expect(events('spend').at(-1)).toMatchObject({ turns, cost_usd: 0 });
});
