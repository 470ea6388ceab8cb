import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, vi } from 'vitest';
import { z } from 'zod';
import { declareTool, type Tool } from '../../../agent-image/agent/tool.js';
import { toolResults, toolResultText } from '../../support/messages-server.js';
import { echo, FINISH, setUp } from './harness.js';

const tool = (name: string, run: Tool['run']): Tool => ({
  name,
  description: name,
  input: z.object({}),
  run,
});

it('runs calls one after another, and none after the finish', async () => {
  const slow = tool('slow', async () => {
    await sleep(30);
    return String(echoed.push('slow'));
  });
  const calls = [echo('before'), { tool: 'slow' }, echo('after'), ...FINISH, echo('too late')];
  const { run, echoed } = await setUp([calls], { extraTools: [slow] });
  expect((await run()).ended).toBe('finished');
  expect(echoed).toEqual(['before', 'slow', 'after']);
});

it('returns bad input, unknown tools and thrown errors to the model', async () => {
  const broken = tool('broken', () => Promise.reject(new Error('No such file.')));
  const calls = [{ tool: 'echo', input: { text: 1 } }, { tool: 'ecko' }, { tool: 'broken' }, echo('')];
  const { run, requests } = await setUp([calls, FINISH], { extraTools: [broken] });
  await run();
  expect(toolResults(requests[1])).toEqual([
    { isError: true, text: expect.stringMatching(/expected string[^]*at text/) },
    { isError: true, text: 'There is no tool "ecko". Did you mean "echo"?' },
    { isError: true, text: 'No such file.' },
    { isError: false, text: '(no output)' },
  ]);
});

it('keeps secrets from the model, even where a result is truncated', async () => {
  const secret = `hunter2-${'z'.repeat(200)}`;
  const extraTools = [
    tool('long', async () => 'x'.repeat(29_900) + secret + 'y'.repeat(500)),
    tool('throws', () => Promise.reject(new Error(`login with ${secret} failed`))),
  ];
  const { run, requests } = await setUp([[{ tool: 'long' }, { tool: 'throws' }], FINISH], {
    extraTools,
    conversation: { system: `a ${secret}`, briefing: `b ${secret}` },
  });
  vi.stubEnv('WAREHOUSE_PASSWORD', secret);
  await run();
  expect(JSON.stringify(requests)).not.toContain('hunter2');
  expect(toolResults(requests[1])[0]?.text).toHaveLength(30_000);
  expect(toolResultText(requests[1])).toContain('Ask for less');
});

it('replaces half of a surrogate pair', async () => {
  const extraTools = [tool('half', async () => '😀'.slice(0, 1))];
  const { run, requests } = await setUp([[{ tool: 'half' }], FINISH], { extraTools });
  await run();
  expect(toolResultText(requests[1])).toBe('\uFFFD');
});

it('shows each call as one short line, without control characters', async () => {
  const { run, events } = await setUp([[echo(`select\n\u001B[2J ${'x'.repeat(500)}`)], FINISH]);
  await run();
  expect(events('progress')[1]?.message).toMatch(/^echo select \[2J x{83}…$/);
});

it('stops when the signal fires during a tool', async () => {
  const cut = tool('cut', () => {
    controller.abort(new Error('time is up'));
    return Promise.reject(new Error('killed'));
  });
  const { run, controller, echoed, requests } = await setUp([[{ tool: 'cut' }, echo('a')]], {
    extraTools: [cut],
  });
  await expect(run()).rejects.toThrow('time is up');
  expect(echoed).toEqual([]);
  expect(requests).toHaveLength(1);
});

it('declares fields with defaults as optional, and only objects as input', () => {
  const base = tool('t', async () => '');
  const input = z.object({ path: z.string(), from: z.number().default(1) });
  expect(declareTool({ ...base, input }).input_schema.required).toEqual(['path']);
  expect(() => declareTool({ ...base, input: z.string() })).toThrow('must be an object');
});
