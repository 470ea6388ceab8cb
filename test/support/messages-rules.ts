import { isDeepStrictEqual } from 'node:util';
import type Anthropic from '@anthropic-ai/sdk';

export type MessagesRequest = Omit<Anthropic.MessageCreateParams, 'tools'> & { tools?: Anthropic.Tool[] };

/** A request that was answered, and its answer. */
export interface Exchange {
  request: MessagesRequest;
  content: object[];
  stop_reason: string;
}

export function blocksOf(message: Anthropic.MessageParam | undefined): Anthropic.ContentBlockParam[] {
  const content = message?.content ?? [];
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

type Block = { type: string; text?: string };
const isThinking = ({ type }: Block) => type.endsWith('thinking');
const isBlank = ({ text }: Block) => text?.trim() === '';
const precedesThinking = (blocks: Block[], index: number) => blocks.slice(index).some(isThinking);

/** Blank text may not come back, except as white space that keeps a later thinking block in its place. */
export function expectedBack(blocks: Block[]): Block[] {
  return blocks.flatMap((block, index) => {
    if (!isBlank(block)) return [block];
    return precedesThinking(blocks, index) ? [{ ...block, text: block.text || ' ' }] : [];
  });
}

/** The first documented rule of the Messages API that the request breaks. */
export function brokenRule(request: MessagesRequest, past: Exchange[]): string | undefined {
  const [first] = [
    ...parameterRules(request),
    ...cacheRules(request),
    ...toolRules(request),
    ...messageRules(request),
    ...historyRules(request, past),
  ];
  return first;
}

function* parameterRules(request: MessagesRequest) {
  const { model, max_tokens, tool_choice } = request;
  if (!model) yield 'model is required';
  if (!Number.isInteger(max_tokens) || max_tokens < 1 || max_tokens > 128_000) yield 'max_tokens is invalid';
  if (!request.stream) yield 'this server only streams';
  for (const name of ['temperature', 'top_p', 'top_k']) if (name in request) yield `${name} is not supported`;
  if (tool_choice?.type === 'any' || tool_choice?.type === 'tool') yield 'tool_choice cannot be forced';
  const json = JSON.stringify(request);
  if (json.split('"cache_control":{').length - 1 > 4) yield 'at most 4 cache breakpoints are allowed';
  if (/(?<!\\)(\\\\)*\\ud[89a-f]/.test(json)) yield 'the body holds a lone surrogate';
}

function* cacheRules({ messages }: MessagesRequest) {
  for (const block of messages.flatMap(blocksOf).filter((each) => 'cache_control' in each)) {
    if (isThinking(block)) yield 'cache_control cannot be set on a thinking block';
    if (isBlank(block) || (block.type === 'tool_result' && !block.content?.length)) {
      yield 'cache_control cannot be set on an empty block';
    }
  }
}

function* toolRules({ tools = [] }: MessagesRequest) {
  if (new Set(tools.map((tool) => tool.name)).size < tools.length) yield 'tool names must be unique';
  for (const { name, input_schema: schema, strict } of tools) {
    if (!/^[\w-]{1,64}$/.test(name)) yield `tool name "${name}" is invalid`;
    if (schema.type !== 'object') yield `${name}: input_schema must have type "object"`;
    if (schema.oneOf || schema.anyOf || schema.allOf) yield `${name}: input_schema cannot be a union`;
    if (/"nullable":(true|false)/.test(JSON.stringify(schema))) yield `${name}: "nullable" is not supported`;
    if (strict && schema.additionalProperties !== false) yield `${name}: a strict schema must be closed`;
  }
}

function* messageRules({ messages }: MessagesRequest) {
  if (messages[0]?.role !== 'user') yield 'the first message must be from the user';
  // One step past the end, to catch calls in the final message.
  for (let index = 0; index <= messages.length; index++) {
    const blocks = blocksOf(messages[index]);
    if (index < messages.length && blocks.length === 0) yield `messages.${index} is empty`;
    if (
      blocks.some(
        (block: Block, at) => block.text === '' || (isBlank(block) && !precedesThinking(blocks, at)),
      )
    ) {
      yield `messages.${index} has an empty text block`;
    }
    const calls = blocksOf(messages[index - 1]).filter((block) => block.type === 'tool_use');
    const results = blocks.filter((block) => block.type === 'tool_result');
    const answered = results.map((result) => result.tool_use_id).sort();
    if (!isDeepStrictEqual(calls.map((call) => call.id).sort(), answered)) {
      yield `messages.${index}: each tool_use needs exactly one tool_result in the next message`;
    }
    if (blocks.slice(0, results.length).some((block) => block.type !== 'tool_result')) {
      yield `messages.${index}: tool_result blocks must come first`;
    }
    if (results.some((result) => result.is_error && !result.content?.length)) {
      yield `messages.${index}: an error result cannot be empty`;
    }
  }
}

/** Each reply is unique by its signature, so several conversations can share one server. */
function* historyRules({ system, tools, messages }: MessagesRequest, past: Exchange[]) {
  for (const [index, { role, content }] of messages.entries()) {
    if (role !== 'assistant') continue;
    const source = past.find((exchange) => isDeepStrictEqual(exchange.content, content));
    if (!source) {
      yield `messages.${index}: a reply must come back unchanged, thinking blocks included`;
      continue;
    }
    const before = [source.request.system, source.request.tools, source.request.messages];
    if (!isDeepStrictEqual(unmarked(before), unmarked([system, tools, messages.slice(0, index)]))) {
      yield `messages.${index}: history is append-only, but what preceded this reply has changed`;
    }
    if (index === messages.length - 1 && source.stop_reason !== 'pause_turn') {
      yield 'the final message must be from the user';
    }
  }
}

/** Cache breakpoints may move. */
function unmarked(data: unknown): unknown {
  return JSON.parse(
    JSON.stringify(data, (key, value: unknown) => (key === 'cache_control' ? undefined : value)),
  );
}
