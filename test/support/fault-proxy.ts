import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** The server never sees a request that meets one of the first four. With the rest, it has acted. */
export const FAULTS = [
  '429',
  '503',
  'hang',
  'cut before',
  'cut after',
  'cut mid-body',
  'hang mid-body',
] as const;
export type Fault = (typeof FAULTS)[number];

/** Stands between a client and the loopback server at `target`, until the test ends. */
export async function faultProxy(target: string, onHang = () => {}) {
  /** Such as `POST /pulls?page=1`. */
  const requests: string[] = [];
  const hung = new Set<Socket>();
  const plans = new Map<RegExp, () => Fault | undefined>();
  let injected = 0;

  function hang({ socket }: IncomingMessage): void {
    hung.add(socket.once('close', () => hung.delete(socket)));
    onHang();
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { method, url = '', headers, socket } = incoming;
    const sent = await buffer(incoming);
    requests.push(`${method} ${url}`);
    let fault: Fault | undefined;
    for (const [route, next] of plans) if (route.test(`${method} ${url}`)) fault ??= next();
    if (fault) injected++;
    if (fault === '429') return response.writeHead(429, { 'retry-after': 1 }).end('Too Many Requests');
    if (fault === '503') return response.writeHead(503).end('Service Unavailable');
    if (fault === 'hang') return hang(incoming);
    if (fault === 'cut before') return socket.resetAndDestroy();

    const forwarded = request(new URL(url, target), { method, headers, agent: false }).end(sent);
    const [answer] = (await once(forwarded, 'response')) as [IncomingMessage];
    const body = await buffer(answer);
    if (fault === 'cut after') return socket.resetAndDestroy();
    const { 'transfer-encoding': _, ...kept } = answer.headers;
    response.writeHead(answer.statusCode ?? 502, { ...kept, 'content-length': body.length });
    if (!fault) return response.end(body);
    const stop = () => (fault === 'cut mid-body' ? socket.end() : hang(incoming));
    return response.write(body.subarray(0, body.length >> 1), stop);
  }

  const server = createServer((incoming, response) => {
    serve(incoming, response).catch(() => response.destroy());
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    /** The next requests that match meet these, one each. `undefined` lets one through. */
    fail: (route: RegExp, ...faults: (Fault | undefined)[]) => void plans.set(route, () => faults.shift()),
    /** Every request that matches meets it, until `recover`. */
    keepFailing: (route: RegExp, fault: Fault) => void plans.set(route, () => fault),
    recover: () => plans.clear(),
    injected: () => injected,
    /** Hung connections that their client has not closed. */
    hung: () => hung.size,
  };
}
