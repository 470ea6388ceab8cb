import { createHmac } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { OutboxWorker } from '../../../orchestrator/notify/outbox-worker.js';
import { chainRoutes } from '../../../orchestrator/server/chain-routes.js';
import { listen } from '../../../orchestrator/server/server.js';
import { processClicks } from '../../../orchestrator/server/slack-actions.js';
import { deployment } from '../../support/service.js';
import { CHANNEL, startSlack, USER } from '../../support/slack-server.js';

const [SECRET, TOKEN] = ['a-signing-secret', 'a-token'];
const FIRST = 'diagnose-then-fix';
const FOUND = { root_cause: 'A <b>column</b> was renamed.', patch: '-weight\n+grams' };

/** A run of the shipped example that has ended, with these changes to its step. */
async function diagnosed(step: object = {}, store = 'SQLite') {
  const next = { escalate: { workflow: 'fix-broken-pipeline', after: 'approval', ...step } };
  const workflow = { owner: USER.email, notifications: { slack: CHANNEL.id }, next };
  const service = await deployment(store, {}, store === 'SQLite' ? 1 : 2, {
    [`workflows/${FIRST}.json`]: JSON.stringify(workflow),
  });
  const { stores, chains, clock, dispatcherApi, config } = service;
  const slack = await startSlack();
  const env = { ...slack.env, SLACK_SIGNING_SECRET: SECRET, MIDWATCH_TOKEN: TOKEN };
  const log = () => {};
  const server = await listen({
    dispatcherApi,
    config,
    log,
    env,
    host: '127.0.0.1',
    port: 0,
    mounts: { '/v1': chainRoutes(stores, chains, env) },
  });
  onTestFinished(() => server.close());
  const outboxWorker = new OutboxWorker({ db: stores.db, log, env, leaseMs: 30_000, now: stores.now });
  async function advance() {
    await Promise.all(service.replicas.map((replica) => replica.chains.advance()));
    await processClicks(stores, chains, env);
    await service.tick();
    await outboxWorker.deliverDue();
  }
  const id = await service.send({ workflow: FIRST, failures: [{ node: 'parcels', error: 'boom' }] });
  await service.finish(id, FOUND);
  await advance();

  async function click({
    user = USER.id,
    action = 'approve',
    feedback = '',
    secret = SECRET,
    at = clock.now,
  } = {}) {
    const state = {
      values: { feedback: { feedback: { type: 'plain_text_input', value: feedback || null } } },
    };
    const payload = {
      type: 'block_actions',
      user: { id: user },
      channel: CHANNEL,
      actions: [{ action_id: action, value: id }],
      state,
    };
    const body = new URLSearchParams({ payload: JSON.stringify(payload) }).toString();
    const timestamp = String(Math.floor(at / 1000));
    const signature = `v0=${createHmac('sha256', secret).update(`v0:${timestamp}:${body}`).digest('hex')}`;
    const headers = { 'x-slack-request-timestamp': timestamp, 'x-slack-signature': signature };
    const { status } = await fetch(`${server.url}/v1/slack/actions`, { method: 'POST', headers, body });
    await advance();
    return status;
  }
  async function decide(body: object, token = TOKEN) {
    const options = {
      method: 'POST',
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
    };
    const { status } = await fetch(`${server.url}/v1/approvals/${id}`, options);
    await advance();
    return status;
  }
  const request = () => slack.posts().find(({ shown }) => /Approval needed|No longer waiting/.test(shown));
  const hints = () => slack.calls.filter(({ method }) => method === 'chat.postEphemeral');
  return { ...service, id, slack, advance, click, decide, request, hints };
}

it.each(['SQLite', 'PostgreSQL'])(
  "on %s, waits with no Job, then passes the diagnosis and the owner's feedback on",
  async (store) => {
    const { id, jobs, launched, click, request, slack, finish, advance } = await diagnosed({}, store);
    expect(jobs.size).toBe(0);
    expect(request()?.shown).toMatch(/^(?=.*<@U0ONCALL01>)(?=.*\+grams)(?=.*Approve)/s);

    expect(await click({ feedback: 'Keep the old name.' })).toBe(200);
    await click({ action: 'reject' });
    expect(launched.slice(1)).toMatchObject([
      {
        workflow: 'fix-broken-pipeline',
        failure: { node: 'parcels' },
        earlier: { run_id: id, ...FOUND },
        feedback: [{ author: USER.email, text: 'Keep the old name.' }],
      },
    ]);
    expect(launched[1]?.mode).toBeUndefined();
    expect(request()?.shown).toContain(`${USER.email} approved it.`);
    expect(JSON.stringify(request()?.blocks)).not.toContain('button');
    await finish(launched[1]?.run_id ?? '', { outcome: 'pull_request', branch: 'midwatch/x' });
    await advance();
    expect(slack.posts().map(({ shown }) => shown.split(':')[0])).toEqual(
      expect.arrayContaining(['Fix ready for review']),
    );
    expect(slack.posts()).toHaveLength(2);
  },
);

it("does nothing for a forged, stale or replayed click, or a non-approver's", async () => {
  const { click, decide, launched, clock, hints, chains } = await diagnosed({
    after: 'feedback',
    approvers: ['U0APPROVER', 'ada@example.com'],
  });
  const approver = { user: 'U0APPROVER', feedback: 'Go.' };
  expect(await click({ ...approver, secret: 'a-guess' })).toBe(401);
  expect(await click({ ...approver, at: clock.now - 301_000 })).toBe(401);
  expect(await click({ ...approver, at: Number.NaN })).toBe(401);
  // The owner, who does not count once others are listed.
  expect(await click({ feedback: 'Go.' })).toBe(200);
  await click({ feedback: 'Go.' });
  expect(hints()).toHaveLength(1);
  expect(await decide({ by: USER.email, decision: 'approve', feedback: 'Go.' })).toBe(403);
  expect(await decide({ by: 'ada@example.com', decision: 'approve', feedback: 'Go.' }, 'a-guess')).toBe(401);
  expect(await decide({ by: 'ada@example.com', decision: 'approve' })).toBe(422);
  expect(launched).toHaveLength(1);
  expect(await chains.waiting()).toHaveLength(1);

  expect(await decide({ by: 'ADA@example.com', decision: 'approve', feedback: 'Go.' })).toBe(200);
  expect(await decide({ by: 'ada@example.com', decision: 'approve', feedback: 'Go.' })).toBe(409);
  expect(launched).toHaveLength(2);
});

it('acknowledges a click while Slack is down, and acts on it afterwards', async () => {
  const { click, slack, advance, launched } = await diagnosed();
  slack.fail('users.lookupByEmail', 'outage');
  await expect(click()).rejects.toThrow('503');
  expect(launched).toHaveLength(1);
  await advance();
  expect(launched).toHaveLength(2);
});

it.each([
  ['expires', 'Nobody decided in time'],
  ['is rejected', 'rejected it'],
  ['sees the pipeline pass', 'Its incident has closed'],
])('ends when it %s', async (how, fate) => {
  const { clock, click, send, advance, request, launched } = await diagnosed({ expires_hours: 2 });
  if (how === 'expires') clock.now += 2 * 3_600_000;
  else if (how === 'is rejected') await click({ action: 'reject' });
  else await send({ workflow: FIRST, status: 'succeeded' });
  await advance();
  expect(request()?.shown).toContain(fate);
  await click();
  expect(launched).toHaveLength(1);
});

it('continues at once when the step needs no approval', async () => {
  const { launched, request } = await diagnosed({ after: undefined });
  expect(launched.map(({ workflow }) => workflow)).toEqual([FIRST, 'fix-broken-pipeline']);
  expect(request()).toBeUndefined();
});

it.each([
  [{ failed: { workflow: FIRST } }, `cycle: ${FIRST} > fix-broken-pipeline > ${FIRST}`],
  [{ failed: { workflow: 'code-smell' } }, 'Did you mean "code-smells"?'],
  [{ failed: { workflow: 'code-smells', approvers: ['a@example.com'] } }, 'does not wait for approval'],
  [{ faild: { workflow: 'code-smells' } }, 'faild'],
])('refuses %j at load', async (next, problem) => {
  const files = { 'workflows/fix-broken-pipeline.json': JSON.stringify({ next }) };
  await expect(deployment('SQLite', {}, 1, files)).rejects.toThrow(problem);
});
