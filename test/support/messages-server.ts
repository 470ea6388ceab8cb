import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type Anthropic from '@anthropic-ai/sdk';
import { errorMessage } from '../../lib/util/errors.js';
import { blocksOf, brokenRule, type Exchange, expectedBack, type MessagesRequest } from './messages-rules.js';

export type { MessagesRequest };
export type Part = { text: string } | { thinking: true } | { tool: string; input?: unknown };

interface Answer {
  parts: Part[];
  stop_reason?: string;
  stop_details?: Anthropic.RefusalStopDetails;
  /** By default, four characters a token. */
  usage?: Partial<Anthropic.Usage>;
  /** Silence after the stream's first event. */
  stallMs?: number;
}

interface HttpError {
  status: number;
  message?: string;
  /** `error.details.error_code` */
  code?: string;
  headers?: Record<string, string>;
}

export type Reply =
  | Part[]
  | Answer
  | HttpError
  | { hang: 'before headers' | 'mid-stream' }
  | { breaks: 'reset' | 'early end' | 'error event' };

export type Script = (request: MessagesRequest, index: number) => Reply | Promise<Reply>;

export interface ServerOptions {
  host?: string;
  /** The key spans workspaces, and may use this one. */
  workspace?: string;
  /** As Bedrock or Vertex AI behind a gateway: prefixed ids, no Models API and no top-level `cache_control`. */
  gateway?: { countsTokens: boolean };
}

const ERROR_TYPES: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  529: 'overloaded_error',
};

/**
 * A loopback Messages API that plays a script. A request that breaks one of the API's rules gets
 * the API's error instead, and so does a script that throws. `requests` holds them all.
 */
export async function messagesServer(
  script: Script,
  { host = '127.0.0.1', workspace, gateway }: ServerOptions = {},
) {
  const key = `sk-ant-test-${randomUUID()}`;
  const requests: MessagesRequest[] = [];
  const past: Exchange[] = [];

  function accessError({ headers }: IncomingMessage, model: string): HttpError | undefined {
    const given = headers['anthropic-workspace-id']?.toString();
    if (headers['x-api-key'] !== key && headers.authorization !== `Bearer ${key}`) {
      return { status: 401, message: 'invalid API key' };
    }
    if (workspace && given === undefined) {
      const message =
        'anthropic-workspace-id is required when authenticating with an identity-linked API key';
      return { status: 400, message };
    }
    if (given !== undefined && !given.startsWith('wrkspc_')) {
      return { status: 400, message: 'anthropic-workspace-id header must be a valid workspace ID.' };
    }
    if (given !== workspace) return { status: 404, message: `Workspace ${given} not found.` };
    const isKnown = gateway ? model.includes('claude-') : model.startsWith('claude-');
    return isKnown ? undefined : { status: 404, message: `model: ${model}` };
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const route = `${incoming.method} ${incoming.url?.split('?')[0]}`;
    const lookUp = (model: string, body: object) => {
      const error = accessError(incoming, model);
      if (error) return refuse(response, error);
      response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    };
    const id = /^GET \/v1\/models\/(.+)/.exec(route)?.[1];
    if (id && !gateway) return lookUp(id, { type: 'model', id });
    if (route === 'POST /v1/messages/count_tokens' && gateway?.countsTokens !== false) {
      return lookUp(((await json(incoming)) as MessagesRequest).model, { input_tokens: 8 });
    }
    if (route !== 'POST /v1/messages') return refuse(response, { status: 404, message: `Cannot ${route}` });
    const request = (await json(incoming)) as MessagesRequest;
    const index = requests.push(request) - 1;
    const denied = accessError(incoming, request.model);
    if (denied) return refuse(response, denied);
    const broken = incoming.headers['anthropic-version']
      ? brokenRule(request, past)
      : 'anthropic-version is required';
    if (broken) return refuse(response, { status: 400, message: broken });
    if (gateway && 'cache_control' in request) {
      return refuse(response, { status: 400, message: 'cache_control: Extra inputs are not permitted' });
    }

    const reply = await script(request, index);
    if ('status' in reply) return refuse(response, reply);
    if ('hang' in reply) return reply.hang === 'mid-stream' ? begin(response, request) : undefined;
    if ('breaks' in reply) return breakStream(response, request, reply.breaks);
    return answer(response, request, Array.isArray(reply) ? { parts: reply } : reply, past);
  }

  const server = createServer((incoming, response) => {
    serve(incoming, response).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else refuse(response, { status: 400, message: `The test's script threw: ${errorMessage(error)}` });
    });
  });
  await once(server.listen(0, host), 'listening');

  async function close(): Promise<void> {
    const closed = once(server.close(), 'close');
    server.closeAllConnections();
    await closed;
  }
  return { url: `http://${host}:${(server.address() as AddressInfo).port}`, key, requests, close };
}

/** What the client has added since the model last spoke. */
function latestBlocks(request: MessagesRequest | undefined): Anthropic.ContentBlockParam[] {
  const messages = request?.messages ?? [];
  return messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1).flatMap(blocksOf);
}

export function toolResults(request: MessagesRequest | undefined): { text: string; isError: boolean }[] {
  return latestBlocks(request)
    .filter((block) => block.type === 'tool_result')
    .map(({ content = '', is_error = false }) => ({
      text: typeof content === 'string' ? content : JSON.stringify(content),
      isError: is_error,
    }));
}

/** The text of the request's latest tool results. */
export function toolResultText(request: MessagesRequest | undefined): string {
  return toolResults(request)
    .map(({ text }) => text)
    .join('\n');
}

/** The latest text beside tool results: the briefing, a nudge or the notice of the last turn. */
export function userText(request: MessagesRequest | undefined): string {
  return latestBlocks(request)
    .flatMap((block) => (block.type === 'text' ? [block.text] : []))
    .join('\n');
}

function errorOf({ status, message = 'scripted error', code }: HttpError) {
  return { type: ERROR_TYPES[status] ?? 'api_error', message, details: code && { error_code: code } };
}

function refuse(response: ServerResponse, error: HttpError): void {
  response.writeHead(error.status, { 'content-type': 'application/json', ...error.headers });
  response.end(JSON.stringify({ type: 'error', error: errorOf(error) }));
}

function send(response: ServerResponse, type: string, data: object = {}): void {
  response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
}

const tokensIn = (data: unknown) => Math.ceil(JSON.stringify(data).length / 4);

function begin(response: ServerResponse, request: MessagesRequest): void {
  const usage = { input_tokens: tokensIn(request), output_tokens: 1 };
  const message = { id: `msg_${randomUUID()}`, type: 'message', role: 'assistant', model: request.model };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  send(response, 'message_start', { message: { ...message, content: [], stop_reason: null, usage } });
  send(response, 'ping');
}

async function breakStream(response: ServerResponse, request: MessagesRequest, how: string): Promise<void> {
  begin(response, request);
  await sleep(20);
  if (how === 'error event') send(response, 'error', { error: errorOf({ status: 529 }) });
  if (how === 'reset') response.destroy();
  else response.end();
}

/** A block as the client should assemble it, and the pieces that it is streamed in. */
function streamed(part: Part) {
  if ('thinking' in part) return thinking();
  if ('text' in part) {
    const block = { type: 'text', text: part.text };
    return { block, start: { ...block, text: '' }, deltas: [{ type: 'text_delta', text: part.text }] };
  }
  const input = JSON.stringify(part.input ?? {});
  const start = { type: 'tool_use', id: `toolu_${randomUUID()}`, name: part.tool, input: {} };
  const pieces = [input.slice(0, input.length >> 1), input.slice(input.length >> 1)];
  const deltas = pieces.map((partial_json) => ({ type: 'input_json_delta', partial_json }));
  return { block: { ...start, input: JSON.parse(input) as unknown }, start, deltas };
}

/** Thinking is always on and its text is empty by default, so only the signature arrives. */
function thinking() {
  const start = { type: 'thinking', thinking: '', signature: '' };
  const signature = randomUUID();
  return { block: { ...start, signature }, start, deltas: [{ type: 'signature_delta', signature }] };
}

async function answer(response: ServerResponse, request: MessagesRequest, reply: Answer, past: Exchange[]) {
  const { parts, stop_details = null } = reply;
  const stop_reason = reply.stop_reason ?? (parts.some((part) => 'tool' in part) ? 'tool_use' : 'end_turn');
  const blocks = parts.length > 0 ? [thinking(), ...parts.map(streamed)] : [];
  const content = expectedBack(blocks.map(({ block }) => block));
  past.push({ request, content, stop_reason });

  begin(response, request);
  if (reply.stallMs) await sleep(reply.stallMs);
  for (const [index, { start, deltas }] of blocks.entries()) {
    send(response, 'content_block_start', { index, content_block: start });
    for (const delta of deltas) send(response, 'content_block_delta', { index, delta });
    send(response, 'content_block_stop', { index });
  }
  const usage = { output_tokens: Math.min(tokensIn(parts), request.max_tokens), ...reply.usage };
  send(response, 'message_delta', { delta: { stop_reason, stop_sequence: null, stop_details }, usage });
  send(response, 'message_stop');
  response.end();
}
