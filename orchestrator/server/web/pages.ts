import { resolve } from 'node:path';
import { getConnInfo } from '@hono/node-server/conninfo';
import { type Context, Hono, type MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Kysely } from 'kysely';
import type { z } from 'zod';
import { clip, count } from '../../../lib/util/text.js';
import { isSameSecret, readBearerToken } from '../../http/auth.js';
import { readBody, validateInput } from '../../http/body.js';
import { HttpError } from '../../http/http-error.js';
import { listOpenWork, workQuerySchema } from '../../store/open-work.js';
import { RunStore } from '../../store/run-store.js';
import { findRuns, loadRunView, readPause, runFilterSchema } from '../../store/run-views.js';
import { hashParts, type Tables } from '../../store/tables.js';
import { parseSince } from '../scorecard/periods.js';
import { buildScorecard } from '../scorecard/scorecard.js';
import { endSession, hasSession, loginPage, refuseOtherSites, returnPath, startSession } from './access.js';
import { LoginAttempts } from './attempts.js';
import { errorPage, findErrorStatus } from './error-page.js';
import { homePage } from './home-page.js';
import { HEADERS, type Page, render } from './layout.js';
import type { ServerAddress } from './run/commands.js';
import { findDiff } from './run/diff.js';
import { transcriptText } from './run/events.js';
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
      ...(status === 503 && { 'Retry-After': '5' }),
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

  const listRuns = async (c: Context) => {
    const filter = parseQuery(c, runFilterSchema);
    return send(c, runsPage(base, filter, await findRuns(db, filter, now())));
  };
  const loadView = async (id: string) => {
    const view = /^[0-9a-z]+$/.test(id) && (await loadRunView(db, id, now()));
    if (!view) throw new HttpError(404, `There is no run "${clip(id, 60)}".`);
    return view;
  };
  const addressFor = (c: Context): ServerAddress => ({
    base,
    url: publicUrl?.replace(/\/+$/, '') || readOrigin(c),
    needsToken: token !== undefined,
    home: process.env.MIDWATCH_HOME && resolve(process.env.MIDWATCH_HOME),
  });
  const runs = new RunStore(db);

  const app = new Hono()
    .use(async (c, next) => {
      await next();
      // The API answers a path that nobody has, in JSON.
      const isUnknown = c.res.status === 404 && !c.error && !c.req.path.startsWith('/v1/');
      if (isUnknown && c.req.header('accept')?.includes('text/html'))
        c.res = await send(c, errorPage(base, 404, `There is no page ${clip(c.req.path, 200)}.`), 404);
    })
    .get('/', readers, async (c) => {
      // Links from when this was the list of runs.
      if (runFilterSchema.keyof().options.some((name) => c.req.query(name))) return listRuns(c);
      const query = parseQuery(c, workQuerySchema);
      const view = { lists: await listOpenWork(db, query, now()), pause: await readPause(db), now: now() };
      const page = await homePage(base, query, view);
      return page.version === c.req.query('seen') ? c.body(null, 204, HEADERS) : send(c, page);
    })
    .get('/runs', readers, listRuns)
    .get('/runs/:id', readers, async (c) => {
      const view = await loadView(c.req.param('id'));
      // The events are read after their count: one in between then costs one more request, and is not missed.
      const version = hashParts(view);
      if (version === c.req.query('seen')) return c.body(null, 204, HEADERS);
      return send(c, { ...runPage(addressFor(c), view, await runs.events(view.run.id)), version });
    })
    .get('/runs/:id/transcript', readers, async (c) => {
      const { run } = await loadView(c.req.param('id'));
      return c.text(transcriptText(await runs.events(run.id)), 200, HEADERS);
    })
    .get('/runs/:id/diff', readers, async (c) => {
      const diff = findDiff(await loadView(c.req.param('id')));
      if (!diff || diff.is_truncated) throw new HttpError(404, 'The store has no whole diff of this run.');
      return c.text(diff.text.replace(/\n?$/, '\n'), 200, HEADERS);
    })
    .get('/scorecard', readers, async (c) => {
      const query = parseQuery(c, scorecardQuerySchema);
      const since = query.since === 'all' ? undefined : parseSince(query.since, now());
      return send(c, scorecardPage(base, query, await buildScorecard(db, { ...query, since })));
    })
    .get('/login', anyone, (c) => c.redirect(`${base}/`))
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
      return c.redirect(`${base}/`, 303);
    })
    .onError(async (error, c) => {
      const status = await findErrorStatus(db, error);
      return send(c, errorPage(base, status, error.message), status);
    });
  // A proxy may strip the prefix, or pass it on.
  return base ? new Hono().route(base, app).route('/', app) : app;
}

/** As the browser asked for it. A proxy may have ended TLS. */
function readOrigin(c: Context): string {
  const { protocol, host } = new URL(c.req.url);
  return `${c.req.header('x-forwarded-proto') === 'https' ? 'https:' : protocol}//${host}`;
}

/** A form sends its empty fields too. */
function parseQuery<T extends z.ZodType>(c: Context, schema: T): z.output<T> {
  const filled = Object.entries(c.req.query()).filter(([, value]) => value.trim());
  return validateInput(schema, Object.fromEntries(filled));
}
