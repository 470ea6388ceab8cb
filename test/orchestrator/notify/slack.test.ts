import { expect, test, vi } from 'vitest';
import { GROUP, startSlack, USER } from '../../support/slack-server.js';
import { incident, outbox, REPORT, SLACK } from './harness.js';

async function setUp(options?: Parameters<typeof startSlack>[0]) {
  const slack = await startSlack(options);
  return { slack, box: await outbox(slack.env), head: () => slack.posts()[0]?.shown };
}

test('one message goes from waiting to resolved, with one reply', async () => {
  const { slack, box, head } = await setUp();
  await box.send(incident({ waiting: 'the budget is spent' }));
  expect(head()).toContain('the budget is spent');
  await box.send(incident());
  expect(head()).toContain('Investigating: shop / orders');
  await box.send(
    incident({
      report: REPORT,
      findings: ['3 rows changed'],
      exposures: [{ name: 'revenue', owner: 'finance', state: 'stale' }],
    }),
  );
  for (const text of [
    REPORT.root_cause,
    'pass',
    REPORT.pull_request_url,
    REPORT.next_step,
    'Stale: revenue (finance)',
  ]) {
    expect(head()).toContain(text);
  }
  await box.send(incident({ report: REPORT, closed: 'success' }));
  expect(head()).toContain('Resolved');
  expect(head()).not.toContain('Stale');
  expect(slack.posts()).toMatchObject([{ edits: 3 }]);
  expect(slack.replies()).toMatchObject([
    { shown: expect.stringMatching(`<@${USER.id}>[^]*not found[^]*3 rows changed`) },
  ]);
});

test.each([
  ['LOW', false],
  ['HIGH', true],
] as const)('a %s fix is broadcast to the channel: %s', async (severity, isLoud) => {
  const { slack, box, head } = await setUp();
  await box.send(incident({ report: REPORT, severity }));
  expect(head()?.includes(`[${severity}] Fix ready`)).toBe(isLoud);
  expect(slack.replies()).toMatchObject([{ isBroadcast: isLoud }]);
});

test('repeats are batched into few edits, and never delay the outcome', async () => {
  const { slack, box, head } = await setUp();
  for (let count = 1; count <= 50; count++) await box.send(incident({ count }));
  expect(slack.calls).toHaveLength(1);
  await box.after(5000);
  expect(head()).toContain('50 alerts');
  await box.send(incident({ count: 51 }));
  await box.send(incident({ count: 51, report: REPORT }));
  expect(head()).toContain('Fix ready');
  expect(await box.undelivered()).toBe(0);
});

test.each([
  [{ on_call: `@${GROUP.handle}`, owner: USER.email }, `<!subteam^${GROUP.id}>`],
  [{ owner: USER.email }, `<@${USER.id}>`],
  [{ on_call: 'gone@example.com' }, 'For gone@example.com'],
  [{ owner: '<!channel>' }, 'For &lt;!channel&gt;'],
])('%j is mentioned as %s', async (who, mention) => {
  const { slack, box } = await setUp();
  await box.send(incident({ audience: { slack: SLACK.slack, ...who }, report: REPORT }));
  expect(slack.replies()[0]?.text).toContain(mention);
});

test('an outbox worker that hangs after each post causes no second message or reply', async () => {
  const { slack, box, head } = await setUp();
  for (let n = 0; n < 20; n++) await box.send(incident({ id: `earlier ${n}` }));
  slack.fail('chat.postMessage', 'hang after', 'hang after');
  const silent = [box.send(incident())];
  await vi.waitFor(() => expect(slack.messages).toHaveLength(21), { timeout: 8000 });
  await box.enqueue(incident({ report: REPORT }));
  box.clock.now += 31_000;
  silent.push(box.replica().deliverDue());
  await vi.waitFor(() => expect(slack.replies()).toHaveLength(1), { timeout: 8000 });
  box.clock.now += 31_000;
  await box.replica().deliverDue();
  expect(slack.messages).toHaveLength(22);
  expect(slack.posts().at(-1)?.shown).toContain('Fix ready');
  expect(head()).toContain('Investigating');
  slack.close();
  await Promise.all(silent);
  expect(await box.undelivered()).toBe(0);
});

test('a post is found again when Slack has dropped its metadata', async () => {
  const { slack, box } = await setUp();
  slack.fail('chat.postMessage', 'lost reply');
  await box.send(incident());
  for (const message of slack.messages) message.metadata = undefined;
  await box.after(1000);
  expect(slack.messages).toHaveLength(1);
  expect(await box.undelivered()).toBe(0);
});

test('with chat:write alone, an unconfirmed post is repeated and the reply still goes', async () => {
  const { slack, box } = await setUp({ scopes: ['chat:write'] });
  slack.fail('chat.postMessage', 'lost reply');
  await box.send(incident({ report: REPORT }));
  await box.after(1000);
  expect([slack.posts().length, slack.replies().length]).toEqual([2, 1]);
  expect(box.logs.join()).toContain('missing_scope');
});

test('a deleted message is posted again when there is an update', async () => {
  const { slack, box, head } = await setUp();
  await box.send(incident());
  slack.messages.pop();
  await box.send(incident({ report: REPORT }));
  expect(head()).toContain('Fix ready');
  expect(slack.replies()).toHaveLength(1);
});

test.each(['<!channel> & 😀 *x*\n', '&', ' ', ''])(
  'every field full of %j stays text, within the limits',
  async (unit) => {
    const { slack, box } = await setUp();
    const text = unit.repeat(20_000);
    const many = Array.from({ length: 60 }, () => unit.repeat(400));
    const stale = many.map((name) => ({ name, kind: name, owner: name }));
    const report = {
      ...REPORT,
      title: text,
      root_cause: text,
      next_step: text,
      owner: text,
      command: text,
      patch: text,
      branch: text,
      pull_request_url: 'javascript:alert(1)',
      evidence: many,
      tried: many,
      extent: { ...REPORT.extent, stale },
    };
    const base = { pipeline_id: text, node: text, error: unit.padEnd(1_000_000, unit), waiting: text };
    await box.send(incident(base));
    await box.send(incident({ ...base, report, findings: many }));
    await box.send({ kind: 'alert', id: 'a', audience: SLACK, title: text, text });
    expect(box.logs).toEqual([]);
    expect(slack.posts()).toHaveLength(2);
    for (const message of slack.messages) {
      expect(message.text).not.toContain('<!');
      expect(message.shown).not.toContain('javascript:');
      expect(JSON.stringify(message.blocks).replace(`"mrkdwn","text":"<@${USER.id}>"`, '')).not.toContain(
        'mrkdwn',
      );
    }
  },
);

test('posts each update once in the thread, and mentions the on-call only for an urgent one', async () => {
  const slack = await startSlack();
  const { send } = await outbox(slack.env);
  const merged = { id: 'merged', text: 'Merged by <!channel>.' };
  const worse = { id: 'worse', text: 'It fails again.', command: 'midwatch revert r1', is_urgent: true };
  const url = 'https://midwatch.example.com/runs/r1';
  await send(incident({ report: REPORT, url, pull_request: 'merged', updates: [merged] }));
  await send(incident({ report: REPORT, url, pull_request: 'worse', updates: [merged, worse] }));
  expect(slack.posts().map(({ shown }) => shown)).toEqual([expect.stringMatching(/^Reopened[^]*runs\/r1/)]);
  expect(slack.replies().slice(1)).toMatchObject([
    { text: 'Merged by &lt;!channel&gt;.', isBroadcast: false },
    { shown: expect.stringMatching(/<@U0ONCALL01>[^]*midwatch revert r1/), isBroadcast: true },
  ]);
});

test('an approval has a command that reaches the server, and a long patch in its thread', async () => {
  const { slack, box, head } = await setUp();
  const approval = {
    id: 'a',
    audience: SLACK,
    pipeline_id: 'shop',
    run_id: 'r1',
    root_cause: 'Renamed.',
    next: 'fix',
    needs_feedback: false,
    approvers: ['ada'],
    expires_at: '2030-01-01T00:00:00Z',
  };
  const patch = '+select a, b from c\n'.repeat(30).trim();
  await box.send({ ...approval, kind: 'approval', patch, url: 'https://example.com/midwatch/runs/r1' });
  expect(head()).toContain('midwatch approve r1 --url https://example.com/midwatch');
  expect(head()).not.toMatch(/select|runs show/);
  expect(slack.replies()).toMatchObject([{ shown: expect.stringContaining(patch) }]);
});
