import { describe, expect, it } from 'vitest';
import { calculateCost, modelId } from '../../../agent-image/agent/models.js';
import { type Script, userText } from '../../support/messages-server.js';
import { echo, FINISH, setUp } from './harness.js';

describe('max_turns', () => {
  it('stops a model that never does, and runs no other tool on the last turn', async () => {
    const { run, requests, echoed } = await setUp([[echo('again')]], { spec: { max_turns: 3 } });
    expect(await run()).toMatchObject({ ended: 'turns', spent: { turns: 3 }, wasLastTurn: true });
    expect(requests.map((request) => userText(request).includes('last turn'))).toEqual([false, false, true]);
    expect(echoed).toHaveLength(2);
  });

  it('accepts a diagnosis on the last turn, even when it is the first', async () => {
    const { run, echoed } = await setUp([[echo('a'), ...FINISH]], { spec: { max_turns: 1 } });
    expect(await run()).toMatchObject({ ended: 'finished', wasLastTurn: true });
    expect(echoed).toEqual([]);
  });

  it.each(['end_turn', 'pause_turn', 'max_tokens'])('ends on a last turn of %s', async (stop_reason) => {
    const { run } = await setUp([{ parts: [{ text: 'A rename.' }], stop_reason }], {
      spec: { max_turns: 1 },
    });
    expect(await run()).toMatchObject({ ended: 'turns', lastText: 'A rename.' });
  });
});

describe('max_cost_usd', () => {
  /** Bills the worst case: one token per byte, never a cache hit, and every output token allowed. */
  const mostExpensive: Script = (request) => {
    const flood = { tool: 'echo', input: { text: '語', times: 30_000 } };
    const bytes = Buffer.byteLength(JSON.stringify([request.system, request.tools]));
    const said = request.messages.filter(({ role }) => role === 'user').map(({ content }) => content);
    const replies = request.messages.length - said.length;
    const prompt = bytes + Buffer.byteLength(JSON.stringify(said)) + replies * 1000;
    return {
      parts: userText(request).includes('last turn') ? FINISH : [flood, flood, flood],
      usage: { input_tokens: 0, cache_creation_input_tokens: prompt, output_tokens: request.max_tokens },
    };
  };

  it.each([
    ['opus', 0.05],
    ['opus', 0.5],
    ['opus', 1],
    ['opus', 5],
    ['haiku', 0.05],
    ['haiku', 0.3],
    ['claude-unknown', 2],
  ])('holds for %s at $%d, and still leaves a diagnosis', async (model, max_cost_usd) => {
    const { run, events } = await setUp(mostExpensive, { spec: { model, max_cost_usd } });
    expect(await run()).toMatchObject({ ended: 'finished', wasLastTurn: true });
    for (const { cost_usd } of events('spend')) expect(cost_usd).toBeLessThanOrEqual(max_cost_usd);
  });

  it('ends as cost when the last turn is wasted', async () => {
    const { run } = await setUp([[echo('a')]], { spec: { max_cost_usd: 0.1 } });
    expect(await run()).toMatchObject({ ended: 'cost', spent: { turns: 1 }, wasLastTurn: true });
  });
});

describe('spend', () => {
  it('is reported as the worst case before a request and as billed after, on top of earlier attempts', async () => {
    const usage = { input_tokens: 1000, output_tokens: 100 };
    let beforeRequest: number[] = [];
    const { run, events } = await setUp(
      () => {
        beforeRequest = events('spend').map(({ cost_usd }) => cost_usd);
        return { parts: FINISH, usage };
      },
      { spec: { spent: { turns: 4, cost_usd: 1 } } },
    );
    const { spent } = await run();
    expect(beforeRequest[0]).toBeGreaterThan(1.32);
    expect(spent).toEqual({ turns: 5, cost_usd: 1.006 });
    expect(events('spend')).toMatchObject([{ turns: 5 }, spent]);
  });

  it.each([
    ['turns', { turns: 20, cost_usd: 0 }],
    ['cost', { turns: 1, cost_usd: 4.999 }],
  ])('allows no request once %s are used up', async (ended, spent) => {
    const { run, requests } = await setUp([FINISH], { spec: { spent } });
    expect(await run()).toMatchObject({ ended, spent, wasLastTurn: false });
    expect(requests).toEqual([]);
  });

  it('allows no request that the dispatcher did not count', async () => {
    const { run, requests } = await setUp([FINISH], {
      onEvent({ type }) {
        if (type === 'spend') throw new Error('refused');
      },
    });
    await expect(run()).rejects.toThrow('refused');
    expect(requests).toEqual([]);
  });
});

describe('models', () => {
  it('resolves aliases, and passes ids through', () => {
    expect(['opus', 'sonnet', 'haiku', 'claude-x', 'constructor'].map(modelId)).toEqual([
      'claude-opus-5-5',
      'claude-sonnet-5-5',
      'claude-haiku-5-5',
      'claude-x',
      'constructor',
    ]);
  });

  it.each([
    ['claude-sonnet-5-6', 2 + 10],
    ['claude-fable-5-2', 8 + 40],
    ['claude-haiku-4-5-20251001', 1 + 5],
    ['anthropic.claude-haiku-5-5', 0.5 + 2.5],
    ['us.anthropic.claude-haiku-4-5-20251001-v1:0', 1 + 5],
    ['arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1', 5 + 25],
    ['claude-opus-4-5@20251101', 5 + 25],
    ['claude-sonnet-5@default', 2 + 10],
    ['anthropic/Claude-Opus-5.5', 4 + 20],
    ['claude-sonnet-5-9', 10 + 50],
    ['claude-opus-5-5-fast', 10 + 50],
  ])('prices a million tokens each way on %s at $%d', (model, usd) => {
    expect(calculateCost(model, { input_tokens: 1e6, output_tokens: 1e6 })).toBe(usd);
  });

  it('prices each kind of token, long prompts and unknown models', () => {
    const plain = { input_tokens: 1e6, output_tokens: 1e6 };
    const cached = { ...plain, cache_creation_input_tokens: 1e6, cache_read_input_tokens: 1e6 };
    expect(calculateCost('claude-opus-5-5', cached)).toBeCloseTo(4 + 20 + 5 + 0.2);
    expect(calculateCost('claude-x', plain)).toBe(60);
    expect(calculateCost('claude-haiku-5-5', plain)).toBe(3);
    expect(calculateCost('claude-haiku-5-5', { input_tokens: 1e5, output_tokens: 0 })).toBeCloseTo(0.01);
  });
});
