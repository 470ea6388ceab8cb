import Anthropic from '@anthropic-ai/sdk';
import { expect, it, onTestFinished } from 'vitest';
import { messagesServer } from '../../support/messages-server.js';

/** A valid second request, for each case to break. A server that accepted anything would prove nothing. */
async function secondTurn() {
  const server = await messagesServer(() => [{ tool: 'look' }]);
  onTestFinished(server.close);
  const client = new Anthropic({ apiKey: server.key, baseURL: server.url, maxRetries: 0 });
  const ask = { role: 'user', content: 'Hello' } as const;
  const send = (change: object, headers = {}) =>
    client.messages
      .stream({ model: 'claude-opus-5-5', max_tokens: 100, messages: [ask], ...change }, { headers })
      .finalMessage();
  const { content } = await send({});
  const call = content.find((block) => block.type === 'tool_use');
  const result = { type: 'tool_result', tool_use_id: call?.id, content: 'ok' };
  const history = (answer: unknown, reply: unknown = content) => ({
    messages: [ask, { role: 'assistant', content: reply }, { role: 'user', content: answer }],
  });
  return { send, history, call, result };
}

it('accepts a valid conversation and rejects each broken rule', async () => {
  const { send, history, call, result } = await secondTurn();
  await send(history([result]));
  const cases: [object, string][] = [
    [history('no result'), 'exactly one tool_result'],
    [history([result, result]), 'exactly one tool_result'],
    [history([{ type: 'text', text: 'first' }, result]), 'must come first'],
    [history([result], [call]), 'thinking blocks included'],
    [{ ...history([result]), system: 'new' }, 'append-only'],
    [{ messages: [{ role: 'user', content: ' ' }] }, 'empty text'],
    [history([{ ...result, content: '', cache_control: { type: 'ephemeral' } }]), 'on an empty block'],
    [{ system: '\uD83D' }, 'lone surrogate'],
    [{ temperature: 0 }, 'temperature'],
    [{ tool_choice: { type: 'any' } }, 'cannot be forced'],
    [{ tools: [{ name: 'a b', input_schema: { type: 'object' } }] }, 'tool name'],
    [{ tools: [{ name: 'a', input_schema: { type: 'string' } }] }, 'type "object"'],
    [{ model: 'opus' }, '404'],
  ];
  for (const [change, error] of cases) await expect(send(change)).rejects.toThrow(error);
  await expect(send({}, { 'anthropic-version': null })).rejects.toThrow('anthropic-version');
});
