import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { recordSchema } from '../../../lib/contracts/record/record.js';
import { AUTHOR, pullRequestOf } from '../../support/action.js';
import { midwatch } from '../../support/cli.js';
import { startDatahub } from '../../support/datahub-server.js';
import { dataset, type Thing } from '../../support/datahub-things.js';
import { driftingProject } from '../../support/drifting.js';
import { BOT } from '../../support/github-pull-server.js';
import { TOKEN } from '../../support/github-server.js';
import { sqlPipeline } from '../../support/pipelines.js';
import type { Files } from '../../support/repo.js';
import { CHANNEL, startSlack } from '../../support/slack-server.js';

const GRACE = { id: 2, login: 'grace' };
const OWNERS = '.github/midwatch-owners.json';
const LOAD = 'create table raw.orders as select i as id, i * 10 as amount from range(1, 51) as t(i)';
const orders = (amount: string) => ({
  'sql/orders.sql': `create or replace table orders as select id, ${amount} as amount from raw.orders`,
});

/** A project in a subfolder, whose change doubles every amount. */
async function proposed(change: Files = orders('amount * 2'), extra: Files = {}) {
  const owners = { [OWNERS]: JSON.stringify({ default: [AUTHOR.id, GRACE.id] }) };
  const project = await sqlPipeline(orders('amount'), LOAD, '', { ...owners, ...extra });
  project.git('switch', '--create', 'change');
  project.commit(change);
  return { ...project, ...(await pullRequestOf(project, { project: 'sql', warehouse: project.warehouse })) };
}

test('a green dbt change that drifts in three ways gets one comment, which a second run updates', async () => {
  const project = await driftingProject();
  // dbt cannot parse the change if it is given this secret.
  const canary = "{{ exceptions.raise_compiler_error('Seen') if env_var('DEPLOY_PASSWORD', '') }}";
  project.commit({ 'models/canary.sql': `{{ config(enabled=false) }} ${canary} select 1` });
  const slack = await startSlack({ scopes: ['chat:write'] });
  const inputs = { warehouse: project.warehouse, 'slack-token': slack.token, 'slack-channel': CHANNEL.id };
  const { github, run, tip } = await pullRequestOf(project, inputs);
  const env = { SLACK_API_URL: slack.url, DEPLOY_PASSWORD: 'not-for-dbt' };

  const first = await run({ env });
  expect(first.commands, first.log).toEqual([]);
  expect(first.code).toBe(0);
  const body = github.comments[0]?.body ?? '';
  for (const named of [
    /customer_id.*client_id/,
    /revenue.*paid - refunded/,
    /Active Customer/,
    /crm_sync.*@grace/,
    /finance_board.*finance@example.com/,
    /customers_compat/,
    /`DEPLOY_PASSWORD`, which was withheld/,
  ]) {
    expect(body).toMatch(named);
  }
  expect(body).toMatch(/<summary>Compatibility[^]*crm_sync.*fail/);
  expect(body).toContain(first.summary.trim());
  expect(body + first.log).not.toMatch(new RegExp([TOKEN, slack.token, env.DEPLOY_PASSWORD].join('|')));
  expect(readFileSync(first.outputs['compat-file'] ?? '', 'utf8')).toContain('customers_compat');
  expect(first.status).toMatchObject({
    sha: tip(),
    context: 'midwatch',
    target_url: first.outputs['comment-url'],
  });
  expect(first.status?.state).not.toBe('success');
  expect(slack.messages.map(({ shown }) => shown)).toEqual([
    expect.stringMatching(/(HIGH|CRITICAL)[^]*crm_sync/),
  ]);

  // Without data, which is quicker, and shows in the comment.
  const second = await run({ env, inputs: { data: 'false' } });
  expect(second.outputs.severity).toMatch(/HIGH|CRITICAL/);
  expect(github.comments).toHaveLength(1);
  expect(github.comments[0]?.body).toContain(`sha256:${second.outputs.digest}`);
  expect(slack.messages).toHaveLength(1);
});

test("only a mapped owner's current approval of the head turns the status green", async () => {
  const stranger = { id: 3, login: 'mallory' };
  const { github, run, commit, tip } = await proposed({
    ...orders('amount * 2'),
    [OWNERS]: JSON.stringify({ default: [stranger.id] }),
  });
  const reviewed = () => run({ event: 'pull_request_review', inputs: { 'fail-on': 'needs_human' } });
  for (const user of [stranger, { ...GRACE, id: 4 }, AUTHOR]) github.review(user, 'APPROVED');
  github.review(GRACE, 'APPROVED');
  github.review(GRACE, 'DISMISSED');
  const refused = await reviewed();
  expect(refused).toMatchObject({ code: 1, status: { state: 'failure' }, outputs: { approved: 'false' } });
  expect(refused.summary).toContain('`ada` opened this pull request, `grace` had their review dismissed');

  github.review(GRACE, 'APPROVED');
  const { code, status, outputs } = await reviewed();
  expect({ code, ...status }).toMatchObject({ code: 0, state: 'success', context: 'midwatch/sql' });
  expect(status?.description).toMatch(new RegExp(`approved. sha256:${outputs.digest}$`));
  const file = outputs['record-file'] ?? '';
  expect(recordSchema.parse(JSON.parse(readFileSync(file, 'utf8'))).events.at(-1)).toMatchObject({
    type: 'approved',
    detail: { github_id: GRACE.id, commit: tip() },
  });
  expect((await midwatch(['verify', file, '--digest', outputs.digest ?? ''])).code).toBe(0);

  const head = commit(orders('amount * 3'));
  const pushed = await run();
  expect(pushed).toMatchObject({ code: 0, status: { sha: head, state: 'pending' } });
  expect(github.comments.map(({ body }) => body)).toEqual([
    expect.stringContaining('approved another commit'),
  ]);
});

test("it edits nobody else's comment, nor its own from an older head", async () => {
  const { github, run, commit, tip } = await proposed();
  const older = tip();
  commit(orders('amount * 3'));
  const inputs = { data: 'false' };
  await run({ inputs });
  const ours = github.comments.pop()?.body ?? '';
  github.comment(AUTHOR, ours);
  github.comment(BOT, `Another workflow quotes:\n${ours}`);
  github.comment(BOT, ours);
  const bodies = () => github.comments.map(({ body }) => body);
  const before = bodies();

  const late = await run({ inputs, head: older });
  expect(late.status?.sha).toBe(older);
  expect(bodies()).toEqual(before);

  // With no verdict, the previous one must be replaced.
  const broken = await run({ inputs: { warehouse: `gone\n::set-output name=verdict::pass ${TOKEN}` } });
  expect(broken).toMatchObject({ code: 2, status: { state: 'error' } });
  expect(broken.outputs).toEqual({});
  expect(broken.commands).toEqual([expect.stringMatching(/^::error .*gone%0A.*\[redacted\]/)]);
  expect(bodies()).toEqual([before[0], before[1], expect.stringMatching(/No verdict[^]*\[redacted\]/)]);
});

test('a fork gets a summary from the code alone, and nothing is written', async () => {
  const { github, run, commit, git } = await proposed();
  git('switch', 'main');
  commit({ 'sql/later.sql': 'create or replace table later as select 1 as id' });
  const { code, summary, outputs } = await run({ isFork: true, inputs: { 'fail-on': '', target: ' ' } });
  expect(code).toBe(0);
  expect(outputs).toMatchObject({ verdict: 'needs_human', 'data-checked': 'false', 'comment-url': '' });
  expect(summary).toMatch(/comes from a fork[^]*amount \* 2/);
  expect(summary).not.toContain('later');
  expect(github.routes.filter((route) => !route.startsWith('GET'))).toEqual([]);
});

test('with no credentials and a token that only reads, it says so, unless data is required', async () => {
  const { github, run } = await proposed();
  github.state.canWrite = false;
  const inputs = { warehouse: 'snowflake:PROD.MAIN', 'snowflake-key': '', 'fail-on-severity': 'low' };
  const { code, summary, commands } = await run({ inputs });
  expect(code).toBe(1);
  expect(summary).toContain('cannot access the warehouse: No Snowflake account');
  expect(commands.join('\n')).toMatch(
    /statuses: write.*\n.*pull-requests: write.*\n.*fail-on-severity is LOW/,
  );
  expect((await run({ inputs: { ...inputs, data: 'true' } })).code).toBe(2);
});

test('an approval does not release a block, and another base branch has its own status', async () => {
  const policy = 'version: 1\nrules:\n  - { name: ours, when: changed_values, then: block }\n';
  const { github, run } = await proposed(undefined, { 'sql/policy.yml': policy });
  github.review(GRACE, 'APPROVED');
  github.pull.base.ref = 'release';
  expect(await run()).toMatchObject({
    code: 0,
    status: { state: 'failure', context: 'midwatch/sql (into release)' },
    outputs: { verdict: 'block', approved: 'false' },
  });
});

test('it refuses pull_request_target and a mistyped input, and leaves a closed pull request alone', async () => {
  const { github, run } = await proposed();
  const [target, mistyped] = await Promise.all([
    run({ event: 'pull_request_target' }),
    run({ inputs: { 'fail-on': 'blok' } }),
  ]);
  expect([target.code, mistyped.code]).toEqual([2, 2]);
  expect(target.summary).toContain('does not run on pull_request_target');
  expect(mistyped.summary).toContain('"fail-on" must be one of warn, needs_human, block');
  expect(github.routes).toEqual([]);

  github.pull.state = 'closed';
  const closed = await run({ action: 'closed', inputs: { 'write-back': 'true' } });
  expect(closed).toMatchObject({ code: 0, summary: expect.stringContaining('is closed'), status: undefined });
});

test('DataHub gets a pending contract when write-back is on, and the decision only after the merge', async () => {
  const { github, run } = await proposed();
  const table: Thing = { urn: dataset('prod.main.orders') };
  const { url, env } = await startDatahub([table]);
  const given = { env: { DATAHUB_GMS_URL: url }, inputs: { 'datahub-token': env.DATAHUB_GMS_TOKEN } };
  const switchedOn = { ...given, inputs: { ...given.inputs, 'write-back': 'true' } };
  await run(given);
  expect(table.contract).toBeUndefined();

  const { submitted_at } = github.review(GRACE, 'APPROVED');
  await run(switchedOn);
  expect([table.contract?.state, table.links]).toEqual(['PENDING', undefined]);

  // A review after the merge is not part of the decision.
  github.review(GRACE, 'CHANGES_REQUESTED');
  Object.assign(github.pull, {
    state: 'closed',
    merged: true,
    merged_at: submitted_at,
    merge_commit_sha: 'c0ffee',
  });
  github.statuses.length = 0;
  const { code, outputs, status } = await run({ ...switchedOn, action: 'closed' });
  expect([code, status]).toEqual([0, undefined]);
  expect(table.links?.[0]?.label).toMatch(new RegExp(`c0ffee.*approved by grace \\(2\\).*${outputs.digest}`));
});
