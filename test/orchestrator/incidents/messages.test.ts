// What the person on call sees in Slack, from the alerts to the posts.
import { expect, it } from 'vitest';
import { OutboxWorker } from '../../../orchestrator/notify/outbox-worker.js';
import { DIAGNOSIS } from '../../support/runs.js';
import { deployment } from '../../support/service.js';
import { CHANNEL, startSlack, USER } from '../../support/slack-server.js';

const MINUTE = 60_000;
const ORDERS = { failures: [{ node: 'orders', error: 'No column "total"' }] };
const TASK = { failures: [{ node: 'load_orders', error: 'The task exited with code 1' }] };
const FOUND = {
  ...DIAGNOSIS,
  symptom: ORDERS.failures[0],
  extent: { commit: 'aaa', stale: [], covers: ['orders'], others: [] },
};

async function start() {
  const slack = await startSlack();
  const notifications = { slack: CHANNEL.id, on_call: USER.email };
  const site = await deployment('SQLite', {}, 1, {
    'workflows/fix-broken-pipeline.json': JSON.stringify({ notifications }),
  });
  const { db, now } = site.stores;
  const worker = new OutboxWorker({ db, log: () => {}, env: slack.env, leaseMs: 30_000, now });
  async function deliver(minutes = 0) {
    site.clock.now += minutes * MINUTE;
    await site.tick();
    await worker.deliverDue();
    return slack.posts().map(({ shown }) => shown);
  }
  const mentions = () => slack.replies().filter(({ shown }) => shown.includes(USER.id));
  return { ...site, slack, deliver, mentions };
}

it('is one message and one mention for a cause under two names', async () => {
  const { send, finish, report, deliver, slack, mentions } = await start();
  await finish(await send(ORDERS), FOUND);
  const second = await send(TASK);
  expect(await deliver()).toHaveLength(1);
  await report(second, { type: 'checkpoint', diagnosis: FOUND });
  expect(await deliver(5)).toEqual([expect.stringContaining('2 alerts')]);
  expect(slack.replies().at(-1)?.shown).toContain('Another alert came, for etl-shop / load_orders');
  expect(mentions()).toHaveLength(1);
});

it('announces a second incident within two minutes, or as soon as its run ends', async () => {
  const { send, finish, deliver } = await start();
  await finish(await send(ORDERS), FOUND);
  await finish(await send(TASK));
  expect(await deliver()).toHaveLength(2);
  await send({ failures: [{ node: 'users', error: 'No column "email"' }] });
  expect([(await deliver(1)).length, (await deliver(1)).length]).toEqual([2, 3]);
});

it("mentions nobody again for another pipeline's failure of the same cause", async () => {
  const { send, finish, report, deliver, mentions } = await start();
  await finish(await send(ORDERS), FOUND);
  await report(await send({ ...ORDERS, pipeline_id: 'etl-hourly' }), {
    type: 'checkpoint',
    diagnosis: FOUND,
  });
  expect((await deliver())[1]).toContain('Same cause as another failure: etl-hourly');
  expect(mentions()).toHaveLength(1);
});

it('counts the models of an outage', async () => {
  const { send, deliver } = await start();
  await send({ failures: ['a', 'b', 'c'].map((node) => ({ node, error: 'The file is locked' })) });
  expect(await deliver()).toEqual([expect.stringContaining('etl-shop / a and 2 others')]);
});

it('says when it will try again, and mentions the on-call for the first failure and for the answer', async () => {
  const { send, finish, report, launched, deliver, slack, mentions } = await start();
  await send(ORDERS);
  const latest = () => launched.at(-1)?.run_id ?? '';
  for (const [minutes, time] of [
    [1, '01:01'],
    [2, '01:03'],
  ] as const) {
    await report(latest(), { type: 'stopped', reason: 'outage', message: 'Anthropic is overloaded.' });
    expect(await deliver()).toEqual([expect.stringContaining(`midwatch will try again at ${time} UTC`)]);
    await deliver(minutes);
  }
  expect(slack.replies().map(({ shown }) => shown.includes('will try again in a minute'))).toEqual([
    false,
    true,
  ]);
  await finish(latest(), FOUND);
  expect(await deliver()).toEqual([expect.stringContaining(DIAGNOSIS.root_cause)]);
  expect(mentions()).toHaveLength(2);
});

it('looks again when a failure that had passed comes back, and mentions nobody for the same answer', async () => {
  const { send, finish, deliver, mentions, launched } = await start();
  for (const outcome of ['retry', 'retry', 'escalate'] as const) {
    await finish(await send(TASK), { outcome });
    await deliver(31);
  }
  expect([launched.length, mentions().length]).toEqual([3, 2]);
});
