import { getConnInfo } from '@hono/node-server/conninfo';
import { type Context, Hono, type MiddlewareHandler } from 'hono';
import { html } from 'hono/html';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Kysely } from 'kysely';
import type { z } from 'zod';
import { UsageError } from '../../../lib/util/errors.js';
import { clip, count } from '../../../lib/util/text.js';
import { isSameSecret, readBearerToken } from '../../http/auth.js';
import { readBody, validateInput } from '../../http/body.js';
import { HttpError } from '../../http/http-error.js';
import { findRuns, loadRunView, queryPageVersion, runFilterSchema } from '../../store/run-views.js';
import type { Tables } from '../../store/tables.js';
import { parseSince } from '../scorecard/periods.js';
import { buildScorecard } from '../scorecard/scorecard.js';
import { endSession, hasSession, loginPage, refuseOtherSites, returnPath, startSession } from './access.js';
import { LoginAttempts } from './attempts.js';
import { HEADERS, type Page, render } from './layout.js';
import { runPage } from './run/page.js';
import { runsPage } from './runs-page.js';
import { scorecardPage, scorecardQuerySchema } from './scorecard-page.js';

interface PagesOptions {
  db: Kysely<Tables>;
  publicUrl?: string;
  now?: () => number;
}

/** They only read. Each route names its own guard, so that none leaks onto the API beside them. */
export function pages({ db, publicUrl, now = Date.now }: PagesOptions, token: string | undefined): Hono {
  const base = (URL.parse(publicUrl ?? '')?.pathname ?? '').replace(/\/+/g, '/').replace(/\/$/, '');
  const attempts = new LoginAttempts();
  const isSignedIn = (c: Context) => token !== undefined && hasSession(c, token, now());
  const send = async (c: Context, page: Page, status: ContentfulStatusCode = 200) =>
    c.html(await render({ base, isSignedIn: isSignedIn(c) }, page), status, {
      ...HEADERS,
      ...(status === 401 && { 'WWW-Authenticate': 'Bearer' }),
    });
  const anyone: MiddlewareHandler = (c, next) => {
    refuseOtherSites(c, token);
    return next();
  };
  const readers: MiddlewareHandler = async (c, next) => {
    refuseOtherSites(c, token);
    if (!token || isSignedIn(c) || isSameSecret(readBearerToken(c) ?? '', token)) return next();
    const { pathname, search } = new URL(c.req.url);
    const path = pathname.startsWith(`${base}/`) ? pathname.slice(base.length) : pathname;
    return send(c, loginPage(base, returnPath(path + search)), 401);
  };

  const app = new Hono()
    .on('GET', ['/', '/runs'], readers, async (c) => {
      const filter = parseQuery(c, runFilterSchema);
      return send(c, runsPage(base, filter, await findRuns(db, filter)));
    })
    .get('/runs/:id', readers, async (c) => {
      const id = c.req.param('id');
      const missing = new HttpError(404, `There is no run "${clip(id, 60)}".`);
      if (!/^[0-9a-z]+$/.test(id)) throw missing;
      // Read first: a change in between then costs one more request, and is not missed.
      const version = await queryPageVersion(db, id);
      if (version && version === c.req.query('seen')) return c.body(null, 204, HEADERS);
      const view = await loadRunView(db, id);
      if (!view) throw missing;
      return send(c, runPage(base, view, version));
    })
    .get('/scorecard', readers, async (c) => {
      const query = parseQuery(c, scorecardQuerySchema);
      const since = query.since === 'all' ? undefined : parseSince(query.since, now());
      return send(c, scorecardPage(base, query, await buildScorecard(db, { ...query, since })));
    })
    .get('/login', anyone, (c) => c.redirect(`${base}/runs`))
    .post('/login', anyone, async (c) => {
      const form = new URLSearchParams((await readBody(c)).toString());
      const next = returnPath(form.get('next'));
      // The peer's own address, since any caller can write X-Forwarded-For.
      const { address = '' } = getConnInfo(c).remote;
      const seconds = attempts.secondsToWait(address, now());
      if (seconds > 0) {
        c.header('Retry-After', String(seconds));
        const problem = `Too many wrong tokens. Try again in ${count(seconds, 'second')}.`;
        return send(c, loginPage(base, next, problem), 429);
      }
      if (token && !isSameSecret(form.get('token')?.trim() ?? '', token)) {
        attempts.recordFailure(address, now());
        return send(c, loginPage(base, next, 'That is not the token.'), 401);
      }
      if (token) startSession(c, token, base, now());
      return c.redirect(base + next, 303);
    })
    .post('/logout', anyone, (c) => {
      endSession(c, base);
      return c.redirect(`${base}/runs`, 303);
    })
    .onError((error, c) => {
      const status = error instanceof HttpError ? error.status : error instanceof UsageError ? 400 : 500;
      const title = 'This page cannot be shown';
      const why = status === 500 ? 'midwatch failed. Its log says why.' : error.message;
      const body = html`<h1>${title}</h1>
        <p>${why}</p>`;
      return send(c, { title, body }, status);
    });
  // A proxy may strip the prefix, or pass it on.
  return base ? new Hono().route(base, app).route('/', app) : app;
}

/** A form sends its empty fields too. */
function parseQuery<T extends z.ZodType>(c: Context, schema: T): z.output<T> {
  const filled = Object.entries(c.req.query()).filter(([, value]) => value.trim());
  return validateInput(schema, Object.fromEntries(filled));
}
