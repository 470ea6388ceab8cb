import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { onTestFinished } from 'vitest';
import { loadConfig } from '../../orchestrator/config/config.js';
import { type DispatcherApi, KeyReusedError } from '../../orchestrator/incidents/dispatcher-api.js';
import { listen, type ListenOptions } from '../../orchestrator/server/server.js';
import type { Run } from '../../orchestrator/store/run.js';
import { type Trigger, triggerSchema } from '../../orchestrator/incidents/trigger.js';
import { REQUEST } from './runs.js';

export const TOKEN = 'the-test-token';

/** It groups nothing: each new failed trigger is a run. */
class MemoryApi implements DispatcherApi {
  readonly triggers: Trigger[] = [];

  async accept(given: Trigger) {
    const trigger = triggerSchema.parse(given);
    const same = this.triggers.find(
      ({ source, key }) => key && key === trigger.key && source === trigger.source,
    );
    if (same?.source === 'api' && !isDeepStrictEqual(same, trigger)) throw new KeyReusedError();
    const index = same ? this.triggers.indexOf(same) : this.triggers.push(trigger) - 1;
    return { run_ids: trigger.status === 'failed' ? [`run${index}`] : [] };
  }

  async runs({ limit, before = '~' }: { limit: number; before?: string }): Promise<Run[]> {
    const run = {
      state: 'queued',
      request: REQUEST,
      created_at: '2026-01-31T02:00:00.000Z',
      spent: { turns: 0, cost_usd: 0 },
    } as const;
    const all = this.triggers.map((_, index) => ({ ...run, id: `run${index}` })).reverse();
    return all.filter(({ id }) => id < before).slice(0, limit);
  }

  async run(id: string) {
    return (await this.runs({ limit: Infinity })).find((run) => run.id === id);
  }

  async ping() {}

  async stats() {
    return {
      runs: [{ state: 'queued' as const, outcome: null, count: this.triggers.length }],
      open_incidents: 1,
      open_pull_requests: 0,
      oldest_queued_seconds: 0,
      spent_today_usd: 0.25,
      breaker_open: true,
      undelivered_notices: 0,
    };
  }
}

/** The real HTTP API over a MemoryApi, until the test ends. */
export async function startApi(options: Partial<ListenOptions> = {}) {
  const dispatcherApi = new MemoryApi();
  const logs: Record<string, unknown>[] = [];
  const server = await listen({
    dispatcherApi,
    config: await loadConfig(),
    host: '127.0.0.1',
    port: 0,
    log: (level, message, fields) => logs.push({ level, message, ...fields }),
    env: { MIDWATCH_TOKEN: TOKEN },
    ...options,
  });
  onTestFinished(() => server.close());
  async function send(path: string, init: RequestInit, headers?: Record<string, string>) {
    const response = await fetch(server.url + path, {
      ...init,
      headers: { authorization: `Bearer ${TOKEN}`, ...headers },
    });
    return { status: response.status, body: (await response.json()) as Record<string, unknown> };
  }
  return {
    ...server,
    dispatcherApi,
    logs,
    /** What a client needs in its environment. */
    env: { MIDWATCH_URL: server.url, MIDWATCH_TOKEN: TOKEN },
    get: (path: string, headers?: Record<string, string>) => send(path, {}, headers),
    post: (path: string, data: unknown, headers?: Record<string, string>) =>
      send(
        path,
        {
          method: 'POST',
          body: typeof data === 'string' || Buffer.isBuffer(data) ? data : JSON.stringify(data),
        },
        headers,
      ),
  };
}

/** Returns the URL of a loopback server that lasts until the test ends. */
export async function startStub(listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
