import { Agent, getGlobalDispatcher, setGlobalDispatcher } from 'undici';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { type Reply, userText } from '../../support/messages-server.js';
import { echo, FINISH, setUp } from './harness.js';

const busy = (status: number, wait = '0'): Reply => ({ status, headers: { 'retry-after': wait } });

describe('retries', () => {
  it('count as turns, and cost nothing when the API refused', async () => {
    const { run, requests, events } = await setUp([...[408, 409, 429, 500, 529].map((s) => busy(s)), FINISH]);
    expect(await run()).toMatchObject({ ended: 'finished', spent: { turns: 6 } });
    expect(requests[5]).toEqual(requests[0]);
    expect(events('spend')[9]).toMatchObject({ turns: 5, cost_usd: 0 });
  });

  it('stay within max_turns, and the last asks for a diagnosis', async () => {
    const { run, requests } = await setUp([[echo('a')], busy(529), busy(529, '600')], {
      spec: { max_turns: 3 },
    });
    expect((await run()).ended).toBe('turns');
    expect(requests).toHaveLength(3);
    expect(userText(requests[2])).toContain('last turn');
  });

  it('end after six failures in a row', async () => {
    const { run, requests } = await setUp([busy(529), [echo('a')], busy(529)]);
    await expect(run()).rejects.toThrow('6 failures in a row');
    expect(requests).toHaveLength(8);
  });

  it('wait for as long as retry-after says', async () => {
    const { run } = await setUp([{ status: 429, headers: { 'retry-after-ms': '200' } }, FINISH]);
    const start = performance.now();
    await run();
    expect(performance.now() - start).toBeGreaterThan(190);
  });

  it.each(['reset', 'early end', 'error event'] as const)(
    'follow a stream that breaks (%s), which stays charged as the worst case',
    async (breaks) => {
      const { run } = await setUp([{ breaks }, FINISH]);
      const { ended, spent } = await run();
      expect([ended, spent.turns]).toEqual(['finished', 2]);
      expect(spent.cost_usd).toBeGreaterThan(0.32);
    },
  );

  it('cost nothing when no connection was made', async () => {
    const { run, server, events } = await setUp([FINISH], { spec: { max_turns: 2 } });
    await server.close();
    await expect(run()).rejects.toThrow('try again later');
    expect(events('spend').at(-1)).toMatchObject({ turns: 2, cost_usd: 0 });
  });

  it.each([{ status: 400 }, { status: 500, headers: { 'x-should-retry': 'false' } }])(
    'are not made for %j',
    async (reply) => {
      const { run, requests } = await setUp([reply]);
      await expect(run()).rejects.not.toHaveProperty('affectsEveryRun');
      expect(requests).toHaveLength(1);
    },
  );
});

describe('errors that affect every run', () => {
  it.each<[Reply, string]>([
    [{ status: 401 }, 'Check ANTHROPIC_API_KEY'],
    [{ status: 402 }, 'spend limit'],
    [{ status: 403 }, 'may use claude-opus-5-5'],
    [{ status: 404 }, "workflow's model"],
    [{ status: 429, code: 'enforced_spend_limit_reached' }, 'spend limit'],
    [{ status: 429, code: 'contract_spend_limit_reached' }, 'spend limit'],
    [{ status: 400, message: 'Your credit balance is too low' }, 'add credit'],
    [{ status: 400, message: 'This model requires data retention' }, '"opus"'],
  ])('%j is not retried, and names the next step', async (reply, step) => {
    const { run, requests, events } = await setUp([reply]);
    await expect(run()).rejects.toMatchObject({
      affectsEveryRun: true,
      message: expect.stringContaining(step),
    });
    expect(requests).toHaveLength(1);
    expect(events('spend').at(-1)).toMatchObject({ turns: 1, cost_usd: 0 });
  });

  it.each([
    ['ANTHROPIC_API_KEY', ''],
    ['ANTHROPIC_API_KEY', 'wrong-key'],
    ['ANTHROPIC_BASE_URL', 'not a url'],
  ])('%s="%s" is named', async (name, value) => {
    const { run } = await setUp([FINISH]);
    vi.stubEnv(name, value);
    await expect(run()).rejects.toMatchObject({
      affectsEveryRun: true,
      message: expect.stringContaining(name),
    });
  });
});

describe('a key that spans workspaces', () => {
  const server = { workspace: 'wrkspc_01' };

  it('works with ANTHROPIC_WORKSPACE_ID', async () => {
    const { run } = await setUp([FINISH], { server });
    vi.stubEnv('ANTHROPIC_WORKSPACE_ID', 'wrkspc_01\n');
    expect((await run()).ended).toBe('finished');
  });

  it.each(['', 'analytics', 'wrkspc_02', 'Données ☃'])('is a configuration error with "%s"', async (id) => {
    const { run } = await setUp([FINISH], { server });
    vi.stubEnv('ANTHROPIC_WORKSPACE_ID', id);
    await expect(run()).rejects.toMatchObject({
      affectsEveryRun: true,
      message: expect.stringContaining('Set ANTHROPIC_WORKSPACE_ID'),
    });
  });
});

describe('the deadline', () => {
  it.each<Reply>([{ hang: 'before headers' }, { hang: 'mid-stream' }, busy(429, '600')])(
    'aborts %j',
    async (reply) => {
      const timeUp = new Error('time is up');
      const { run, controller, requests } = await setUp(() => {
        setTimeout(() => controller.abort(timeUp), 100);
        return reply;
      });
      await expect(run()).rejects.toBe(timeUp);
      expect(requests).toHaveLength(1);
    },
  );

  it.each(['3600', new Date(Date.now() + 3_600_000).toUTCString()])(
    'is not waited for when retry-after is past it',
    async (wait) => {
      const { run } = await setUp([busy(429, wait)]);
      await expect(run()).rejects.toThrow("past the run's time limit");
    },
  );

  it("is not pre-empted by fetch's idle timeout", async () => {
    const { run } = await setUp([{ parts: FINISH, stallMs: 2500 }], { spec: { max_turns: 1 } });
    // Shorten that timeout from five minutes.
    const original = getGlobalDispatcher();
    setGlobalDispatcher(new Agent({ bodyTimeout: 100 }));
    onTestFinished(() => setGlobalDispatcher(original));
    expect((await run()).ended).toBe('finished');
  });
});
