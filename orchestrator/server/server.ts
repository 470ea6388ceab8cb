import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { routePath } from 'hono/route';
import { errorMessage, UsageError } from '../../lib/util/errors.js';
import { redact } from '../../lib/util/secrets.js';
import { clip, didYouMean } from '../../lib/util/text.js';
import { isLoopback, localCallersOnly } from '../http/auth.js';
import { HttpError } from '../http/http-error.js';
import { Counter } from './metrics.js';
import { createApi } from './openapi.js';
import { routes, type Services } from './routes.js';

const DRAIN_MS = 10_000;
const PROBES = ['/healthz', '/readyz', '/metrics'];

export interface ListenOptions extends Services {
  host: string;
  /** 0 takes any free port. */
  port: number;
  /** More apps, by path prefix. They share the logs, metrics and errors, and bring their own authentication. */
  mounts?: Record<string, Hono>;
  /** For browsers. They have their own access check, which allows links from other sites. */
  pages?: (token: string | undefined) => Hono;
}

export async function listen(options: ListenOptions): Promise<{ url: string; close(): Promise<void> }> {
  const { host, port, env } = options;
  const token = env.MIDWATCH_TOKEN?.trim() || undefined;
  if (!token && !isLoopback(host)) {
    throw new UsageError(`Other machines could reach "${host}". Set MIDWATCH_TOKEN, or listen on 127.0.0.1.`);
  }
  const app = createApp(options, token, () => !server.listening);
  // The adapter would otherwise replace Request and Response for every SDK in the process.
  const handle = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server: Server = createServer(
    // A proxy must close an idle connection before we do, or it sends a trigger into a closing one.
    { headersTimeout: 10_000, requestTimeout: 60_000, keepAliveTimeout: 65_000 },
    (request, response) => void handle(request, response),
  );
  try {
    await once(server.listen(port, host.replace(/^\[(.*)\]$/, '$1')), 'listening');
  } catch (error) {
    throw new UsageError(
      (error as NodeJS.ErrnoException).code === 'EADDRINUSE'
        ? `Port ${port} is in use on ${host}. Stop what listens there, or give another --port.`
        : `Cannot listen on ${host}, port ${port}: ${errorMessage(error)}`,
    );
  }
  const bound = server.address() as AddressInfo;
  const address = bound.family === 'IPv6' ? `[${bound.address}]` : bound.address;
  let closed: Promise<void> | undefined;
  return { url: `http://${address}:${bound.port}`, close: () => (closed ??= drain(server)) };
}

async function drain(server: Server): Promise<void> {
  const timer = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
  await once(server.close(), 'close');
  clearTimeout(timer);
}

function createApp(options: ListenOptions, token: string | undefined, isClosing: () => boolean): Hono {
  const counters = { requests: new Counter(), triggers: new Counter() };
  const app = new Hono({ strict: false });

  app.use(async (c, next) => {
    const start = performance.now();
    await next();
    const { method, path } = c.req;
    const { status } = c.res;
    // An idle connection would delay the shutdown.
    if (isClosing()) c.header('Connection', 'close');
    counters.requests.add({ route: routePath(c, -1), status });
    // An open page asks every few seconds whether it has changed.
    if (status < 400 && (PROBES.includes(path) || c.req.query('seen'))) return;
    const error = c.error && clip(errorMessage(c.error.cause ?? c.error), 1000);
    const ms = Math.round(performance.now() - start);
    const level = status >= 500 ? 'error' : status >= 400 ? 'warn' : 'info';
    options.log(level, 'request', { method, path: clip(path, 200), status, ms, error });
  });
  if (options.pages) app.route('/', options.pages(token));
  if (!token) app.use(localCallersOnly);
  const api = routes(options, token, counters);
  app.route('/', createApi(api, options.mounts));

  app.notFound((c) => noRoute(c, api));
  return app.onError((error, c) => {
    if (!(error instanceof HttpError)) return c.json({ error: 'midwatch failed. Its log says why.' }, 500);
    if (error.status === 503) c.header('Retry-After', '5');
    return c.json({ error: redact(error.message) }, error.status);
  });
}

function noRoute(c: Context, api: Hono): Response {
  const { method, path } = c.req;
  const allowed = ['GET', 'POST'].find((other) => api.router.match(other, path)[0].length > 0);
  if (allowed) return c.json({ error: `Use ${allowed} here, not ${method}.` }, 405, { Allow: allowed });
  const paths = api.routes.map((route) => route.path);
  const advice = didYouMean(path, paths) || ' /openapi.json lists the routes.';
  return c.json({ error: `There is no route ${clip(path, 200)}.${advice}` }, 404);
}
