import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import type { Report } from '../../lib/contracts/run-report.js';
import { runHousekeeping } from '../../orchestrator/incidents/housekeeping.js';
import { buildWorkflowRequest, FIX_WORKFLOW } from '../../orchestrator/incidents/requests.js';
import { Follower } from '../../orchestrator/pull-requests/follower.js';
import { type IncidentNotice, noticeSchema } from '../../orchestrator/store/notice.js';
import { iso } from '../../orchestrator/store/tables.js';
import { deployment } from './service.js';

export const MINUTE = 60_000;
export const sha = (digit: string) => digit.repeat(40);
export const FAILURE = { failures: [{ node: 'orders', error: 'No column amount' }] };
const change = { materialization: 'table', added_columns: [], removed_columns: [], retyped_columns: [] };
export const OPENED = {
  outcome: 'pull_request',
  verdict: 'pass',
  symptom: { node: 'orders', error: 'No column amount' },
  branch: 'midwatch/1',
  pull_request_url: 'https://git.example.com/acme/etl/pull/1',
  base_commit: sha('a'),
  head_commit: sha('1'),
  patch_id: 'first patch',
  proof: {
    verdict: 'pass',
    findings: [],
    unchecked: [],
    baseline: 'production',
    steps: [],
    rollback: [],
    tables: ['orders', 'revenue'].map((name) => ({ ...change, name, rows_before: 1, rows_after: 1 })),
  },
} satisfies Partial<Report>;

const ADA = { id: 3, login: 'ada' };

type Remark = Record<string, unknown> & { id: number; body: string };

/** One pull request on a mock GitHub, with ETags. `ada` and `ci[bot]` have write access. */
async function startGithub(now: () => string) {
  const pull = {
    state: 'open',
    merged: false,
    updated_at: now(),
    head: { sha: sha('1') },
    base: { ref: 'main' },
  };
  const github = {
    pull,
    base: sha('a'),
    comments: [] as Remark[],
    reviews: [] as Remark[],
    inline: [] as Remark[],
    /** Commits that are older than the merge. */
    old: [sha('a')],
    /** A status for each request that matches. With `isApplied`, only the reply is lost. */
    fault: undefined as { route: RegExp; status: number; isApplied?: boolean } | undefined,
    /** Those that count against the quota. */
    charged: [] as string[],
    remark(login: string, body: string, more: object = {}): Remark {
      pull.updated_at = now();
      const times = { created_at: now(), updated_at: now(), submitted_at: now() };
      const id = github.comments.length + github.reviews.length + 1;
      return { id, user: { id: login.length, login }, body, ...times, ...more };
    },
    say: (login: string, body: string, more?: object) =>
      github.comments.push(github.remark(login, body, more)),
    answers: () => github.comments.map(({ body }) => body).filter((body) => body.startsWith('<!--')),
    end(merged: boolean) {
      const ending = { closed_at: now(), merged_at: merged ? now() : null, merge_commit_sha: sha('f') };
      Object.assign(pull, {
        state: 'closed',
        merged,
        merged_by: merged ? ADA : null,
        updated_at: now(),
        ...ending,
      });
    },
  };

  function answer(route: string, body: { body?: string }): unknown {
    if (route === 'POST /issues/1/comments') return github.say('midwatch', body.body ?? '');
    if (route === 'PATCH /pulls/1') return (github.end(false), {});
    const [, login] = /collaborators\/(.+)\/permission/.exec(route) ?? [];
    if (login) return { permission: /^(ada|ci)/.test(login) ? 'write' : 'read' };
    const [, commit] = /compare\/(\w+)/.exec(route) ?? [];
    if (commit) return { total_commits: github.old.includes(commit) ? 1 : 0 };
    if (/reviews\/\d+\/comments/.test(route)) return github.inline;
    return {
      'GET /pulls/1': pull,
      'GET /issues/1': { closed_by: ADA },
      'GET /branches/main': { commit: { sha: github.base } },
      'GET /issues/1/comments': github.comments,
      'GET /pulls/1/reviews': github.reviews,
      'GET /pulls/1/commits': [
        { sha: sha('1'), parents: [{ sha: sha('a') }], commit: { message: 'Fix\n\nWhy' } },
      ],
    }[route];
  }

  const server = createServer((request, response) => {
    void text(request).then((json) => {
      const route = `${request.method} ${request.url?.split('?')[0]?.replace('/repos/acme/etl', '')}`;
      const fault = github.fault?.route.test(route) ? github.fault : undefined;
      const found = fault && !fault.isApplied ? {} : answer(route, JSON.parse(json || '{}') as object);
      const body = JSON.stringify(found ?? {});
      const etag = `"${createHash('sha1').update(body).digest('hex')}"`;
      const isSame = request.headers['if-none-match'] === etag;
      const status = fault?.status ?? (found === undefined ? 404 : isSame ? 304 : 200);
      if (status !== 304) github.charged.push(route);
      response
        .writeHead(status, { 'content-type': 'application/json', etag })
        .end(status === 304 ? '' : body);
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { github, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

/** An incident, or a manual run, whose pull request has been seen open. PostgreSQL gets two replicas. */
export async function followed(
  store = 'SQLite',
  limits: object = {},
  { isManual = false, overrides = {} } = {},
) {
  let time = () => iso(0);
  const { github, url } = await startGithub(() => time());
  const service = await deployment(
    store,
    { github_api_url: url, limits },
    store === 'SQLite' ? 1 : 2,
    {},
    overrides,
  );
  const { clock, config, tick, send, finish } = service;
  time = () => iso(clock.now);
  const env = { GITHUB_COMMENT_TOKEN: 'a-token' };
  const followers = service.replicas.map(({ stores }) => new Follower(stores, config, () => {}, env));

  async function wait(minutes = 1.1) {
    clock.now += minutes * MINUTE;
    await Promise.all(followers.map((follower) => follower.pollDue()));
    await runHousekeeping(service.stores);
    await tick();
  }
  const id = isManual
    ? await service.dispatcher.submit(
        await buildWorkflowRequest(config, FIX_WORKFLOW, { pipeline_id: 'etl-shop' }, {}),
      )
    : await send({ ...FAILURE, invocation: { commit: sha('a') } });
  await tick();
  await finish(id, OPENED);
  await wait();
  return {
    ...service,
    id,
    github,
    wait,
    row: () => service.stores.db.selectFrom('pull_requests').selectAll().executeTakeFirstOrThrow(),
    /** The one Job that is running. */
    job: () => [...service.jobs.values()][0]?.spec,
    end: (report: Partial<Report>) => finish([...service.jobs.keys()][0] ?? '', report),
    thread: async (): Promise<IncidentNotice | undefined> => {
      const all = (await service.notices()).map((notice) => noticeSchema.parse(notice));
      return all.filter((notice) => notice.kind === 'incident').find(({ run_id }) => run_id === id);
    },
  };
}
