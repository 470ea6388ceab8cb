import { describe, expect, test, vi } from 'vitest';
import { leaseNextNotice } from '../../../orchestrator/store/outbox.js';
import { pruneBefore } from '../../../orchestrator/store/prune.js';
import { STORES } from '../../support/postgres.js';
import { startSlack } from '../../support/slack-server.js';
import { startSmtp } from '../../support/smtp-server.js';
import { EMAIL, incident, outbox, REPORT, SLACK } from './harness.js';

const WAIT = { timeout: 8000 };

describe.each(STORES)('on %s', (store) => {
  test('only a changed notice makes a new version, for the channels that its audience has', async () => {
    const { db, enqueue } = await outbox({}, store);
    await enqueue(incident({ id: 'nobody', audience: { owner: 'Data team' } }));
    for (const count of [1, 1, 2, 2]) await enqueue(incident({ count, audience: { ...SLACK, ...EMAIL } }));
    expect(await db.selectFrom('outbox').select(['channel', 'version']).orderBy('channel').execute()).toEqual(
      [
        { channel: 'email', version: 2 },
        { channel: 'slack', version: 2 },
      ],
    );
  });

  test('a version that arrives during a delivery stays due', async () => {
    const { db, clock, enqueue, undelivered } = await outbox({}, store);
    await enqueue(incident());
    const claim = await leaseNextNotice(db, 'slack', () => clock.now, 1000);
    await enqueue(incident({ count: 2 }));
    await claim?.finish();
    expect(await undelivered()).toBe(1);
  });

  test('a worker that lost its lease can write nothing', async () => {
    const { db, clock, enqueue, undelivered } = await outbox({}, store);
    await enqueue(incident());
    const old = await leaseNextNotice(db, 'slack', () => clock.now, 1000);
    expect(await leaseNextNotice(db, 'slack', () => clock.now + 999, 1000)).toBeUndefined();
    expect(await leaseNextNotice(db, 'slack', () => clock.now + 1001, 1000)).toBeDefined();
    await expect(old?.remember({})).rejects.toThrow('taken');
    await old?.finish();
    expect(await undelivered()).toBe(1);
  });

  test('pruning keeps open incidents and what is undelivered', async () => {
    const box = await outbox((await startSlack()).env, store);
    await box.send(incident({ id: 'open' }));
    await box.send(incident({ id: 'closed', closed: 'cooldown' }));
    await box.enqueue(incident({ id: 'unsent', closed: 'cooldown' }));
    await pruneBefore(box.db, new Date(box.clock.now + 1).toISOString());
    const rows = await box.db.selectFrom('outbox').select('notice_id').orderBy('notice_id').execute();
    expect(rows.map((row) => row.notice_id)).toEqual(['open', 'unsent']);
  });

  test('replicas send each notice once', async () => {
    const slack = await startSlack();
    const box = await outbox(slack.env, store);
    for (let n = 0; n < 20; n++) await box.enqueue(incident({ id: `i${n}` }));
    await Promise.all([1, 2, 3].map(() => box.replica().deliverDue()));
    expect(slack.messages).toHaveLength(20);
    expect(await box.undelivered()).toBe(0);
  });

  test('an outage is waited out, and only the latest version is sent', async () => {
    const slack = await startSlack();
    const box = await outbox(slack.env, store);
    slack.setDown(true);
    await box.send(incident());
    await box.after(1000);
    await box.send(incident({ report: REPORT }));
    await box.after(1999);
    expect(slack.calls).toHaveLength(2);
    slack.setDown(false);
    await box.after(1);
    expect(slack.posts()).toMatchObject([{ edits: 0, text: 'Fix ready for review: shop / orders' }]);
  });
});

test('Retry-After pauses the whole channel', async () => {
  const slack = await startSlack();
  const box = await outbox(slack.env);
  slack.fail('chat.postMessage', { retryAfter: 30 });
  await box.send(incident());
  await box.send(incident({ id: 'i2' }));
  await box.after(29_999);
  expect(slack.calls).toHaveLength(1);
  await box.after(1);
  expect(slack.calls).toHaveLength(3);
  expect(slack.messages).toHaveLength(2);
});

test('email that arrives while Slack hangs is not held up', async () => {
  const [slack, smtp] = [await startSlack(), await startSmtp()];
  const box = await outbox({ ...slack.env, ...smtp.env });
  slack.fail('chat.postMessage', 'hang');
  const delivering = box.send(incident());
  await vi.waitFor(() => expect(slack.calls).toHaveLength(1), WAIT);
  await box.enqueue(incident({ id: 'i2', audience: EMAIL, report: REPORT }));
  await vi.waitFor(() => expect(smtp.mails).toHaveLength(1), WAIT);
  expect(box.logs).toEqual([]);
  slack.close();
  await delivering;
});

test('a missing credential is logged once, and the notices wait', async () => {
  const box = await outbox({});
  await box.after(0);
  expect(box.logs).toEqual([]);
  for (const id of ['a', 'b']) await box.send(incident({ id, audience: { ...SLACK, ...EMAIL } }));
  expect(box.logs).toEqual([expect.stringContaining('SLACK_BOT_TOKEN'), expect.stringContaining('SMTP_URL')]);
  expect(await box.undelivered()).toBe(4);
});

test('an alert goes once to both channels, without secrets', async () => {
  const [slack, smtp] = [await startSlack(), await startSmtp()];
  const box = await outbox({ ...slack.env, ...smtp.env });
  const text = `${slack.token} ${decodeURIComponent(new URL(smtp.url).password)}`;
  const alert = { kind: 'alert', id: 'a', audience: { ...SLACK, ...EMAIL }, title: 'Bad key', text } as const;
  await box.send(alert);
  await box.send(alert);
  expect(slack.messages).toMatchObject([{ shown: expect.stringContaining('[redacted] [redacted]') }]);
  expect(smtp.mails).toMatchObject([
    { subject: 'midwatch: Bad key', text: expect.stringContaining('[redacted] [redacted]') },
  ]);
});
