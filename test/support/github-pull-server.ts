import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { TOKEN } from './github-server.js';

export const BOT = { id: 41_898_282, login: 'github-actions[bot]' };
const REPO = '/repos/acme/analytics';
/** Small, so that every list has a second page. */
const PAGE = 2;

export type User = typeof BOT;
type Body = Record<string, string>;
type Reply = [status: number, body: unknown];

/** Pull request 7 with its comments, reviews and statuses, as a workflow's token sees them, until the test ends. */
export async function startPullServer() {
  const state = { canWrite: true };
  const pull = {
    state: 'open',
    merged: false,
    merged_at: null as string | null,
    merge_commit_sha: null as string | null,
    head: { sha: '' },
    base: { ref: 'main' },
  };
  const comments: { id: number; user: User; body: string; html_url: string }[] = [];
  const reviews: { id: number; user: User; state: string; commit_id: string; submitted_at: string }[] = [];
  const statuses: Body[] = [];
  const routes: string[] = [];

  function comment(user: User, body: string) {
    const id = comments.length + 1;
    comments.push({ id, user, body, html_url: `https://github.example/pull/7#issuecomment-${id}` });
    return comments.at(-1);
  }

  function answer(route: string, body: Body): Reply {
    if (route === 'GET /user' || (!route.startsWith('GET') && !state.canWrite)) {
      return [403, { message: 'Resource not accessible by integration' }];
    }
    if ((body.body ?? '').length > 65_536 || (body.description ?? '').length > 140) {
      return [422, { message: 'Validation Failed' }];
    }
    if (route === `GET ${REPO}/pulls/7`) return [200, pull];
    if (route === `GET ${REPO}/pulls/7/reviews`) return [200, reviews];
    if (route === `GET ${REPO}/issues/7/comments`) return [200, comments];
    if (route === `POST ${REPO}/issues/7/comments`) return [201, comment(BOT, body.body ?? '')];
    const edited = comments.find(({ id }) => route === `PATCH ${REPO}/issues/comments/${id}`);
    if (edited) return [200, Object.assign(edited, { body: body.body })];
    if (!route.startsWith(`POST ${REPO}/statuses/`)) return [404, { message: 'Not Found' }];
    statuses.push({ ...body, sha: route.slice(-40) });
    return [201, {}];
  }

  const server = createServer((request, response) => {
    void text(request).then((json) => {
      const address = new URL(request.url ?? '', url);
      const route = `${request.method} ${address.pathname}`;
      routes.push(route);
      const [status, body]: Reply =
        request.headers.authorization === `token ${TOKEN}`
          ? answer(route, JSON.parse(json || '{}') as Body)
          : [401, { message: 'Bad credentials' }];
      const page = Number(address.searchParams.get('page') ?? 1);
      address.searchParams.set('page', String(page + 1));
      const isList = Array.isArray(body);
      if (isList && body.length > page * PAGE) response.setHeader('link', `<${address.href}>; rel="next"`);
      response.writeHead(status, { 'content-type': 'application/json' });
      response.end(JSON.stringify(isList ? body.slice((page - 1) * PAGE, page * PAGE) : body));
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  function review(user: User, decision: string, commit_id = pull.head.sha) {
    const id = reviews.length + 1;
    const submitted_at = new Date(Date.UTC(2026, 0, 1, 0, id)).toISOString();
    const submitted = { id, user, state: decision, commit_id, submitted_at };
    reviews.push(submitted);
    return submitted;
  }
  return { url, state, pull, comments, statuses, routes, comment, review };
}
