// Who may see the pages. The API never reads this cookie.
import { createHmac } from 'node:crypto';
import type { Context } from 'hono';
import { deleteCookie, getCookie, setCookie } from 'hono/cookie';
import { html } from 'hono/html';
import { isLoopback, isSameSecret } from '../../http/auth.js';
import { HttpError } from '../../http/http-error.js';
import type { Page } from './layout.js';
import { mark } from './parts.js';

const COOKIE = 'midwatch_session';
const SESSION_SECONDS = 7 * 86_400;
const OWN_PAGE = /^\/((runs(\/[0-9a-z]+(\/(diff|transcript))?)?|scorecard)\/?)?(\?[!-~]*)?$/;

/** Nothing is stored, so every replica accepts it. Changing the token ends every session. */
function sessionUntil(expiry: number, token: string): string {
  return `${expiry}.${createHmac('sha256', token).update(`session until ${expiry}`).digest('hex')}`;
}

export function hasSession(c: Context, token: string, now: number): boolean {
  const cookie = getCookie(c, COOKIE) ?? '';
  const expiry = Number.parseInt(cookie);
  return expiry > now && isSameSecret(cookie, sessionUntil(expiry, token));
}

export function startSession(c: Context, token: string, base: string, now: number): void {
  setCookie(c, COOKIE, sessionUntil(now + SESSION_SECONDS * 1000, token), {
    path: base || '/',
    maxAge: SESSION_SECONDS,
    httpOnly: true,
    // Strict would not send it with a link from Slack.
    sameSite: 'Lax',
    // A proxy ends TLS before us, but the browser says where its form was.
    secure: c.req.header('origin')?.startsWith('https:') || c.req.header('x-forwarded-proto') === 'https',
  });
}

export function endSession(c: Context, base: string): void {
  deleteCookie(c, COOKIE, { path: base || '/' });
}

/** Another site may send a person here by a link. It may not read a page, frame it, or post to it. */
export function refuseOtherSites(c: Context, token: string | undefined): void {
  if (!token && !isLoopback(new URL(c.req.url).hostname)) {
    throw new HttpError(403, 'Without MIDWATCH_TOKEN, the Host header must name loopback.');
  }
  const isOwn = ['none', 'same-origin'].includes(c.req.header('sec-fetch-site') ?? 'none');
  const isLink = c.req.method === 'GET' && c.req.header('sec-fetch-dest') === 'document';
  if (!isOwn && !isLink) throw new HttpError(403, 'Requests from other sites are refused.');
}

/** Where to go after signing in: one of these pages, and never elsewhere. */
export function returnPath(asked: string | null): string {
  return asked && OWN_PAGE.test(asked) ? asked : '/';
}

export function loginPage(base: string, next: string, problem?: string): Page {
  const body = html`<h1>Sign in</h1>
    <p>Enter this server's <code>MIDWATCH_TOKEN</code>. This browser then stays signed in for 7 days.</p>
    ${problem && html`<p role="alert">${mark('bad', problem)}</p>`}
    <form class="fields login" method="post" action="${base}/login">
      <input type="hidden" name="next" value="${next}" />
      <label
        >Token<input type="password" name="token" autocomplete="current-password" required autofocus
      /></label>
      <button>Sign in</button>
    </form>`;
  return { title: 'Sign in', body };
}
