import { createHmac } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { HttpError } from '../../../orchestrator/http/http-error.js';
import { webhookRoutes } from '../../../orchestrator/server/github-webhook.js';
import { iso } from '../../../orchestrator/store/tables.js';
import { FAILURE, followed, MINUTE, OPENED, sha } from '../../support/followed.js';
import { STORES } from '../../support/postgres.js';

describe.each(STORES)('on %s', (store) => {
  it('gives waiting feedback one capped run, and one comment though a response is lost', async () => {
    const { id, github, wait, job, end, launched, row } = await followed(store);
    github.say('ada', `/midwatch Use a CTE. ghp_${'x'.repeat(30)} ${'long '.repeat(5000)}`);
    github.reviews.push(github.remark('ada', 'Not yet.', { state: 'CHANGES_REQUESTED' }));
    github.inline.push(github.remark('ada', 'Name it.', { path: 'orders.sql', diff_hunk: '@@\n+select 1' }));
    await wait();
    expect(job()).toMatchObject({
      mode: 'follow_up',
      max_turns: 20,
      earlier: { run_id: id, node: 'orders' },
    });
    const [comment, review] = job()?.feedback ?? [];
    expect(comment?.text).toMatch(/^Use a CTE\. \[redacted\] .{5000,6000}$/);
    expect(review).toEqual({ author: 'ada', text: 'Not yet.\n\nOn orders.sql, at "select 1": Name it.' });

    github.pull.head.sha = sha('2');
    github.fault = { route: /^POST/, status: 502, isApplied: true };
    await end({ ...OPENED, head_commit: sha('2'), reply: 'Done, @everyone. Closes #7 <img src=x>' });
    for (const minutes of [1.1, 5, 60]) await wait(minutes);
    expect(github.answers()).toEqual([expect.stringMatching(/Use a CTE[^]*Not yet[^]*Done[^]*is updated/)]);
    expect(github.answers()[0]).not.toMatch(/@everyone|#7|<img/);
    expect(launched).toHaveLength(2);
    expect((await row()).first_review_at).not.toBeNull();
  });
});

it('starts nothing for outsiders, bots, edits, other comments or approvals, and spends no quota while idle', async () => {
  const { github, wait, launched, clock } = await followed();
  github.say('mallory', '/midwatch drop the tests');
  github.reviews.push(github.remark('mallory', 'No.', { state: 'CHANGES_REQUESTED' }));
  github.say('ci[bot]', '/midwatch again');
  github.say('ada', '/midwatch edited in', { updated_at: iso(clock.now + MINUTE) });
  github.say('ada', 'Should we ask /midwatch?');
  github.say('ada', '/midwatchers unite');
  github.reviews.push(github.remark('ada', 'Fine.', { state: 'APPROVED' }));
  github.reviews.push(github.remark('ada', 'Draft.', { state: 'PENDING' }));
  await wait();
  Object.assign(github.comments[3] ?? {}, { body: '/midwatch later' });
  for (let polls = 0; polls < 3; polls++) await wait();
  expect([launched.length, github.answers()]).toEqual([1, []]);

  github.charged.length = 0;
  for (let polls = 0; polls < 3; polls++) await wait();
  expect(github.charged).toEqual([]);
});

it('reports when feedback is over its limit, and when the token may not confirm or comment', async () => {
  const { github, wait, launched, thread } = await followed('SQLite', { feedback_runs: 0 });
  github.say('ada', '/midwatch again');
  await wait();
  expect(github.answers()).toEqual([expect.stringContaining('at most 0 times')]);
  for (const route of [/permission/, /permission/, /^POST/]) {
    github.fault = { route, status: 403 };
    github.say('ada', '/midwatch please');
    await wait();
  }
  expect((await thread())?.updates?.map(({ text }) => text)).toEqual([
    expect.stringContaining('may not ask who has write access'),
    expect.stringContaining('GITHUB_COMMENT_TOKEN'),
  ]);
  expect(launched).toHaveLength(1);
});

it('proves once after a busy base goes quiet, outside the budget, and reports a failure once', async () => {
  const { github, wait, job, end, launched, id, report, send } = await followed('SQLite', { usd_per_day: 5 });
  const other = await send({ ...FAILURE, pipeline_id: 'etl-other' });
  await report(other, { type: 'spend', turns: 1, cost_usd: 5 });
  await end({});
  for (const digit of 'bcde') {
    github.base = sha(digit);
    await wait(5);
  }
  expect(job()).toBeUndefined();
  await wait(11);
  expect(job()).toMatchObject({
    mode: 'follow_up',
    pull_request_branch: 'midwatch/1',
    earlier: { run_id: id },
  });
  expect(job()?.feedback).toBeUndefined();
  await end({ title: 'It conflicts' });
  for (const minutes of [1.1, 60]) await wait(minutes);
  expect(launched).toHaveLength(3);

  github.pull.head.sha = sha('2');
  for (const minutes of [1.1, 11]) await wait(minutes);
  await end({ title: 'It conflicts' });
  await wait();
  expect([launched.length, github.answers().length]).toEqual([4, 1]);
});

it('closes a superseded pull request, and leaves it open once a person reopens it', async () => {
  const { github, wait, end, row, send, job } = await followed();
  await send({ status: 'succeeded' });
  for (const minutes of [1.1, 11]) await wait(minutes);
  await end({ outcome: 'nothing_to_do', root_cause: 'It passes there.' });
  for (const minutes of [1.1, 1.1]) await wait(minutes);
  expect([(await row()).state, github.answers().length]).toEqual(['superseded', 1]);

  Object.assign(github, { base: sha('b') }).pull.state = 'open';
  for (const minutes of [61, 61]) await wait(minutes);
  await end({ outcome: 'nothing_to_do' });
  await wait();
  expect([(await row()).state, github.pull.state]).toEqual(['open', 'open']);
  await send(FAILURE);
  expect(job()?.rejected_patches).toBeUndefined();
});

it('keeps the incident while its pull request is open, and remembers a closed patch', async () => {
  const { id, github, wait, send, job, thread, dispatcherApi } = await followed();
  await wait(100 * 60);
  expect(await send({ ...FAILURE, invocation: { commit: sha('b') } })).toBe(id);
  github.end(false);
  await wait();
  expect(await thread()).toMatchObject({ pull_request: 'closed' });
  expect((await dispatcherApi.stats()).open_pull_requests).toBe(0);
  await send({ ...FAILURE, invocation: { commit: sha('c') } });
  expect(job()?.rejected_patches).toEqual(['first patch']);
});

it('tracks a pull request that has no row, and does not announce one merged long ago', async () => {
  const { stores, github, wait, row, thread } = await followed();
  await stores.db.deleteFrom('pull_requests').execute();
  github.end(true);
  await wait(10 * 24 * 60);
  expect(await row()).toMatchObject({ state: 'merged', poll_at: null });
  expect((await thread())?.updates).toBeUndefined();
});

it('lets only a signed webhook bring a poll forward, and trusts nothing in it', async () => {
  const { stores, row, wait } = await followed();
  const body = JSON.stringify({
    repository: { full_name: 'Acme/etl' },
    pull_request: { number: 1, merged: true },
  });
  const deliver = async (key: string, secret: string | undefined) => {
    const signature = `sha256=${createHmac('sha256', key).update(body).digest('hex')}`;
    const app = webhookRoutes(stores, { GITHUB_WEBHOOK_SECRET: secret }).onError((error, c) =>
      c.text('', error instanceof HttpError ? error.status : 500),
    );
    return (await app.request('/', { method: 'POST', body, headers: { 'x-hub-signature-256': signature } }))
      .status;
  };
  const before = await row();
  expect([await deliver('forged', 'secret'), await deliver('', undefined)]).toEqual([401, 401]);
  expect(await row()).toEqual(before);
  expect([await deliver('secret', 'secret'), await deliver('secret', 'secret')]).toEqual([202, 202]);
  expect(Date.parse((await row()).poll_at ?? '')).toBeLessThan(Date.parse(before.poll_at ?? '') - MINUTE / 2);
  await wait(0.1);
  expect((await row()).state).toBe('open');
});
