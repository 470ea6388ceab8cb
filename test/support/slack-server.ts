import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { brokenLimit, textsIn } from './slack-rules.js';

export const CHANNEL = { id: 'C0ALERTS01', name: 'data-eng-alerts' };
export const USER = { id: 'U0ONCALL01', email: 'oncall@example.com' };
export const GROUP = { id: 'S0DATAENG1', handle: 'data-oncall' };

const SCOPE_OF: Record<string, string> = {
  'chat.postMessage': 'chat:write',
  'chat.update': 'chat:write',
  'chat.postEphemeral': 'chat:write',
  'conversations.list': 'channels:read',
  'conversations.info': 'channels:read',
  'conversations.history': 'channels:history',
  'conversations.replies': 'channels:history',
  'users.lookupByEmail': 'users:read.email',
  'usergroups.list': 'usergroups:read',
};

export interface SlackMessage {
  channel: string;
  ts: string;
  thread_ts?: string;
  isBroadcast?: boolean;
  text: string;
  blocks: unknown[];
  metadata?: unknown;
  /** All the text in its blocks. */
  shown: string;
  edits: number;
}

/** After `lost reply` and `hang after`, Slack has done what was asked. */
export type Fault = 'outage' | 'lost reply' | 'hang' | 'hang after' | { retryAfter: number };
type Params = Record<string, string | undefined>;

/** Slack's Web API with one public channel, one user and one group, until the test ends. */
export async function startSlack({
  host = '127.0.0.1',
  scopes = [...new Set(Object.values(SCOPE_OF))],
  isMember = true,
} = {}) {
  const token = `xoxb-${randomUUID()}`;
  const messages: SlackMessage[] = [];
  const calls: { method: string; error?: string }[] = [];
  const faults = new Map<string, Fault[]>();
  const state = { down: false };
  const channel = { ...CHANNEL, is_member: isMember, is_private: false, is_archived: false };

  function write(params: Params, existing?: SlackMessage): object | string {
    const blocks = JSON.parse(params.blocks ?? '[]') as unknown[];
    const content = { text: params.text ?? '', blocks, shown: textsIn(blocks).join('\n') };
    const broken = brokenLimit(content);
    if (broken) return broken;
    const ts = existing?.ts ?? `${Math.floor(Date.now() / 1000)}.${String(calls.length).padStart(6, '0')}`;
    const metadata: unknown = params.metadata && JSON.parse(params.metadata);
    if (existing) Object.assign(existing, content, { edits: existing.edits + 1 });
    else
      messages.push({
        ...content,
        channel: CHANNEL.id,
        ts,
        thread_ts: params.thread_ts,
        isBroadcast: params.reply_broadcast === 'true',
        metadata,
        edits: 0,
      });
    return { channel: CHANNEL.id, ts };
  }

  function read(params: Params, matches: (message: SlackMessage) => boolean): object | string {
    if (!isMember) return 'not_in_channel';
    const found = messages.filter((one) => matches(one) && Number(one.ts) > Number(params.oldest ?? 0));
    const withMetadata = params.include_all_metadata === 'true';
    const [start, end] = [Number(params.cursor ?? 0), Number(params.cursor ?? 0) + 15];
    return {
      messages: found.slice(start, end).map((one) => (withMetadata ? one : { ...one, metadata: undefined })),
      response_metadata: { next_cursor: end < found.length ? String(end) : '' },
    };
  }

  /** A string is an error code. */
  function answer(method: string, params: Params): object | string {
    const scope = SCOPE_OF[method];
    if (scope && !scopes.includes(scope)) return 'missing_scope';
    if (params.types?.includes('private') && !scopes.includes('groups:read')) return 'missing_scope';
    const names = method === 'chat.postMessage' ? [CHANNEL.name, `#${CHANNEL.name}`] : [];
    if (params.channel && ![CHANNEL.id, ...names].includes(params.channel)) return 'channel_not_found';
    const existing = messages.find(({ ts }) => ts === params.ts);
    switch (method) {
      case 'auth.test':
        return { team: 'Acme', user: 'midwatch' };
      case 'chat.postMessage':
        return isMember || scopes.includes('chat:write.public') ? write(params) : 'not_in_channel';
      case 'chat.update':
        return existing ? write(params, existing) : 'message_not_found';
      case 'chat.postEphemeral':
        return params.user ? {} : 'user_not_in_channel';
      case 'conversations.list':
        return { channels: [channel] };
      case 'conversations.info':
        return { channel };
      case 'conversations.history':
        return read(params, (one) => !one.thread_ts);
      case 'conversations.replies':
        return existing
          ? read(params, (one) => [one.ts, one.thread_ts].includes(params.ts))
          : 'thread_not_found';
      case 'users.lookupByEmail':
        return params.email === USER.email ? { user: { id: USER.id } } : 'users_not_found';
      case 'usergroups.list':
        return { usergroups: [GROUP] };
      default:
        return 'unknown_method';
    }
  }

  function serve(method: string, params: Params, credential: string | undefined, response: ServerResponse) {
    const call: (typeof calls)[number] = { method };
    calls.push(call);
    const fault = state.down ? 'outage' : faults.get(method)?.shift();
    if (fault === 'hang') return;
    if (fault === 'outage') return response.writeHead(503).end();
    if (typeof fault === 'object') return response.writeHead(429, { 'retry-after': fault.retryAfter }).end();
    const result = credential === `Bearer ${token}` ? answer(method, params) : 'invalid_auth';
    if (typeof result === 'string') call.error = result;
    if (fault === 'hang after') return;
    if (fault === 'lost reply') return response.destroy();
    response.writeHead(200, { 'content-type': 'application/json', 'x-oauth-scopes': scopes.join(',') });
    return response.end(
      JSON.stringify(typeof result === 'string' ? { ok: false, error: result } : { ok: true, ...result }),
    );
  }

  const server = createServer((request, response) => {
    const method = request.url?.split('/').at(-1) ?? '';
    text(request).then(
      (body) =>
        serve(method, Object.fromEntries(new URLSearchParams(body)), request.headers.authorization, response),
      () => response.destroy(),
    );
  }).listen(0, host);
  await once(server, 'listening');
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);

  const { port } = server.address() as AddressInfo;
  const url = `http://${host}:${port}/api/`;
  return {
    url,
    port,
    token,
    env: { SLACK_BOT_TOKEN: token, SLACK_API_URL: url },
    /** Replies too, oldest first. */
    messages,
    posts: () => messages.filter((one) => !one.thread_ts),
    replies: () => messages.filter((one) => one.thread_ts),
    calls,
    /** The next calls of this method meet these. */
    fail: (method: string, ...next: Fault[]) => void faults.set(method, next),
    setDown: (down: boolean) => void (state.down = down),
    close,
  };
}
