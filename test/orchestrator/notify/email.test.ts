import { expect, test } from 'vitest';
import { smtpTransport } from '../../../orchestrator/notify/email/email-notifier.js';
import { startSmtp } from '../../support/smtp-server.js';
import { EMAIL, incident, outbox, REPORT } from './harness.js';

const ended = { audience: EMAIL, report: REPORT };

async function setUp() {
  const smtp = await startSmtp();
  return { smtp, box: await outbox(smtp.env) };
}

test.each([
  ['MEDIUM', undefined],
  ['CRITICAL', 'high'],
] as const)('a %s fix is mailed with priority %s', async (severity, priority) => {
  const { smtp, box } = await setUp();
  await box.send(incident({ ...ended, severity }));
  expect(smtp.mails[0]?.text).toContain(severity);
  expect(smtp.mails[0]?.headers.get('priority')).toBe(priority);
});

test('one mail at the outcome, none for repeats, and a reply at resolution', async () => {
  const { smtp, box } = await setUp();
  await box.send(incident({ audience: EMAIL }));
  expect(smtp.mails).toEqual([]);
  for (const count of [1, 2, 3]) await box.send(incident({ ...ended, count }));
  await box.send(incident({ ...ended, closed: 'success' }));
  const subject = '[midwatch] Fix ready for review: shop / orders';
  expect(smtp.mails).toMatchObject([
    {
      subject,
      recipients: ['team@example.com', 'owner@example.com'],
      text: expect.stringContaining(REPORT.pull_request_url),
    },
    {
      subject: `Re: ${subject}`,
      inReplyTo: smtp.mails[0]?.messageId,
      text: expect.stringMatching(/^Resolved/),
    },
  ]);

  const other = await setUp();
  await other.box.send(incident({ ...ended, closed: 'success' }));
  expect(other.smtp.mails.map((mail) => mail.messageId)).toEqual(smtp.mails.map((mail) => mail.messageId));
});

test('other closings, and the outcome of a merged incident, send nothing', async () => {
  const { smtp, box } = await setUp();
  await box.send(incident(ended));
  await box.send(incident({ ...ended, closed: 'cooldown' }));
  await box.send(incident({ ...ended, id: 'i2', closed: 'merged' }));
  expect(smtp.mails).toHaveLength(1);
});

test('an outage delays the mail', async () => {
  const { smtp, box } = await setUp();
  smtp.setDown(true);
  await box.send(incident(ended));
  smtp.setDown(false);
  await box.after(1000);
  expect(smtp.mails).toHaveLength(1);
});

test('only an address that was deferred is retried', async () => {
  const { smtp, box } = await setUp();
  smtp.refused.set('owner@example.com', 450).set('gone@example.com', 550);
  await box.send(
    incident({ ...ended, audience: { ...EMAIL, email: ['team@example.com', 'gone@example.com'] } }),
  );
  smtp.refused.clear();
  await box.after(1000);
  expect(smtp.mails.map((mail) => mail.recipients)).toEqual([['team@example.com'], ['owner@example.com']]);
  expect(await box.undelivered()).toBe(0);
});

test('untrusted text adds no header and no HTML, and is truncated', async () => {
  const { smtp, box } = await setUp();
  await box.send(incident({ ...ended, node: 'x\r\nBcc: other@example.com', error: '<b>'.repeat(350_000) }));
  expect(smtp.mails).toMatchObject([{ html: false, recipients: ['team@example.com', 'owner@example.com'] }]);
  expect(smtp.mails[0]?.bcc).toBeUndefined();
  expect(smtp.mails[0]?.text?.length).toBeLessThan(5000);
});

test('timeouts are set, unless the URL has its own', () => {
  const { options } = smtpTransport({ SMTP_URL: 'smtp://127.0.0.1:25?socketTimeout=500' });
  expect(options).toMatchObject({ greetingTimeout: 10_000, socketTimeout: 500 });
});
