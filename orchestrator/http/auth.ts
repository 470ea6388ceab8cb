import { createHash, timingSafeEqual } from 'node:crypto';
import { isIPv4 } from 'node:net';
import type { Context, MiddlewareHandler } from 'hono';
import { HttpError } from './http-error.js';

/** In constant time. Hashing first hides the length too. */
export function isSameSecret(given: string, expected: string): boolean {
  const hash = (text: string) => createHash('sha256').update(text).digest();
  return timingSafeEqual(hash(given), hash(expected));
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|\[::1\])$/i.test(host) || (isIPv4(host) && host.startsWith('127.'));
}

export function readBearerToken(c: Context): string | undefined {
  return /^Bearer +(.+)$/i.exec(c.req.header('authorization') ?? '')?.[1];
}

export function bearer(token: string | undefined): MiddlewareHandler {
  return (c, next) => {
    const given = readBearerToken(c);
    if (!token || (given && isSameSecret(given, token))) return next();
    c.header('WWW-Authenticate', 'Bearer');
    if (given) throw new HttpError(401, "The token is not this server's MIDWATCH_TOKEN.");
    throw new HttpError(401, 'Send "Authorization: Bearer MIDWATCH_TOKEN".');
  };
}

/** With no token, a web page could reach loopback through the user's browser, or by rebinding its own name. */
export const localCallersOnly: MiddlewareHandler = (c, next) => {
  const url = new URL(c.req.url);
  if (!isLoopback(url.hostname)) {
    throw new HttpError(403, 'Without MIDWATCH_TOKEN, the Host header must name loopback.');
  }
  const isSameOrigin = (c.req.header('origin') ?? url.origin) === url.origin;
  if (!isSameOrigin || !['none', 'same-origin'].includes(c.req.header('sec-fetch-site') ?? 'none')) {
    throw new HttpError(403, 'Without MIDWATCH_TOKEN, requests from other sites are refused.');
  }
  return next();
};
