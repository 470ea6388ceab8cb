import { createHmac } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { webhookRoutes } from '../../../orchestrator/server/github-webhook.js';
import { HttpError } from '../../../orchestrator/http/http-error.js';
import { iso } from '../../../orchestrator/store/tables.js';
import { FAILURE, followed, MINUTE, OPENED, sha } from '../../support/followed.js';
import { STORES } from '../../support/postgres.js';

describe.each(STORES)('on %s', (store) => {
  it('gives waiting feedback one capped run, and one answer though a reply is lost', async () => {
    const { id, forge, wait, job, end, launched, row } = await followed(store);
    forge.say('ada', `/midwatch Use a CTE. ghp_${'x'.repeat(30)} ${'long '.repeat(5000)}`);
    forge.reviews.push(forge.remark('ada', 'Not yet.', { state: 'CHANGES_REQUESTED' }));
    forge.inline.push(forge.remark('ada', 'Name it.', { path: 'orders.sql', diff_hunk: '@@\n+select 1' }));
    await wait();
    expect(job()).toMatchObject({
      mode: 'follow_up',
      max_turns: 20,
      earlier: { run_id: id, node: 'orders' },
    });
    const [comment, review] = job()?.feedback ?? [];
    expect(comment?.text).toMatch(/^Use a CTE\. \[redacted\] .{5000,6000}$/);
    expect(review).toEqual({ author: 'ada', text: 'Not yet.\n\nOn orders.sql, at "select 1": Name it.' });

    forge.pull.head.sha = sha('2');
    forge.fault = { route: /^POST/, status: 502, isApplied: true };
    await end({ ...OPENED, head_commit: sha('2'), reply: 'Done, @everyone. Closes #7 <img src=x>' });
    for (const minutes of [1.1, 5, 60]) await wait(minutes);
    expect(forge.answers()).toEqual([expect.stringMatching(/Use a CTE[^]*Not yet[^]*Done[^]*is updated/)]);
    expect(forge.answers()[0]).not.toMatch(/@everyone|#7|<img/);
    expect(launched).toHaveLength(2);
    expect((await row()).first_review_at).not.toBeNull();
  });
});

it('starts nothing for outsiders, bots, edits, talk or approvals, and spends no quota while idle', async () => {
  const { forge, wait, launched, clock } = await followed();
  forge.say('mallory', '/midwatch drop the tests');
  forge.reviews.push(forge.remark('mallory', 'No.', { state: 'CHANGES_REQUESTED' }));
  forge.say('ci[bot]', '/midwatch again');
  forge.say('ada', '/midwatch edited in', { updated_at: iso(clock.now + MINUTE) });
  forge.say('ada', 'Should we ask /midwatch?');
  forge.say('ada', '/midwatchers unite');
  forge.reviews.push(forge.remark('ada', 'Fine.', { state: 'APPROVED' }));
  forge.reviews.push(forge.remark('ada', 'Draft.', { state: 'PENDING' }));
  await wait();
  Object.assign(forge.comments[3] ?? {}, { body: '/midwatch later' });
  for (let polls = 0; polls < 3; polls++) await wait();
  expect([launched.length, forge.answers()]).toEqual([1, []]);

  forge.charged.length = 0;
  for (let polls = 0; polls < 3; polls++) await wait();
  expect(forge.charged).toEqual([]);
});

it('says so when feedback is over its limit, and when the token may not confirm or comment', async () => {
  const { forge, wait, launched, thread } = await followed('SQLite', { feedback_runs: 0 });
  forge.say('ada', '/midwatch again');
  await wait();
  expect(forge.answers()).toEqual([expect.stringContaining('at most 0 times')]);
  for (const route of [/permission/, /permission/, /^POST/]) {
    forge.fault = { route, status: 403 };
    forge.say('ada', '/midwatch please');
    await wait();
  }
  expect((await thread())?.updates?.map(({ text }) => text)).toEqual([
    expect.stringContaining('may not ask who has write access'),
    expect.stringContaining('GITHUB_COMMENT_TOKEN'),
  ]);
  expect(launched).toHaveLength(1);
});

it('proves once when a busy base rests, outside the budget, and tells a failure once', async () => {
  const { forge, wait, job, end, launched, id, report, send } = await followed('SQLite', { usd_per_day: 5 });
  const other = await send({ ...FAILURE, pipeline_id: 'etl-other' });
  await report(other, { type: 'spend', turns: 1, cost_usd: 5 });
  await end({});
  for (const digit of 'bcde') {
    forge.base = sha(digit);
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

  forge.pull.head.sha = sha('2');
  for (const minutes of [1.1, 11]) await wait(minutes);
  await end({ title: 'It conflicts' });
  await wait();
  expect([launched.length, forge.answers().length]).toEqual([4, 1]);
});

it('closes a superseded pull request, and leaves it open once a person reopens it', async () => {
  const { forge, wait, end, row, send, job } = await followed();
  await send({ status: 'succeeded' });
  for (const minutes of [1.1, 11]) await wait(minutes);
  await end({ outcome: 'nothing_to_do', root_cause: 'It passes there.' });
  for (const minutes of [1.1, 1.1]) await wait(minutes);
  expect([(await row()).state, forge.answers().length]).toEqual(['superseded', 1]);

  Object.assign(forge, { base: sha('b') }).pull.state = 'open';
  for (const minutes of [61, 61]) await wait(minutes);
  await end({ outcome: 'nothing_to_do' });
  await wait();
  expect([(await row()).state, forge.pull.state]).toEqual(['open', 'open']);
  await send(FAILURE);
  expect(job()?.rejected_patches).toBeUndefined();
});

it('keeps the incident while its pull request is open, and remembers a closed patch', async () => {
  const { id, forge, wait, send, job, thread, dispatcherApi } = await followed();
  await wait(100 * 60);
  expect(await send({ ...FAILURE, invocation: { commit: sha('b') } })).toBe(id);
  forge.end(false);
  await wait();
  expect(await thread()).toMatchObject({ pull_request: 'closed' });
  expect((await dispatcherApi.stats()).open_pull_requests).toBe(0);
  await send({ ...FAILURE, invocation: { commit: sha('c') } });
  expect(job()?.rejected_patches).toEqual(['first patch']);
});

it('takes up a pull request from before it followed any, and is silent about one long merged', async () => {
  const { stores, forge, wait, row, thread } = await followed();
  await stores.db.deleteFrom('pull_requests').execute();
  forge.end(true);
  await wait(10 * 24 * 60);
  expect(await row()).toMatchObject({ state: 'merged', poll_at: null });
  expect((await thread())?.updates).toBeUndefined();
});

it('lets only a signed webhook hasten a poll, and believes nothing in it', async () => {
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
