import { afterAll, beforeAll, expect, it } from 'vitest';
import { type Gitea, startGitea } from '../support/gitea.js';
import { PATIENCE, served } from '../support/served.js';
import { USER } from '../support/slack-server.js';

const FAILURE = {
  pipeline_id: 'etl-parcels',
  node: 'parcels',
  error: 'Referenced column "weight" not found',
};
let gitea: Gitea;
beforeAll(async () => {
  gitea = await startGitea();
});
afterAll(() => gitea.stop());

it('turns 200 alerts into one run, one pull request and one thread, though it is killed in the middle', async () => {
  const { start, pulls, slack, smtp } = await served(gitea, 'storm');
  const hundred = (server: { post(params: object): Promise<string> }) =>
    Promise.all(Array.from({ length: 100 }, () => server.post(FAILURE)));
  const first = await start();
  const ids = await hundred(first);
  await expect.poll(() => first.output.stdout, { ...PATIENCE, interval: 10 }).toContain('Reproducing');
  await first.stop('SIGKILL');
  const second = await start();
  ids.push(...(await hundred(second)));

  const run = await second.ended(ids[0] ?? '');
  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass' });
  expect(new Set(ids).size).toBe(1);
  expect(await second.runs()).toHaveLength(1);
  expect(await pulls()).toEqual([run.branch]);
  const digest = /Proof digest: `(\w+)`/.exec(run.pull_request_body ?? '')?.[1];
  const repo = new URL(run.pull_request_url ?? '').pathname.replace(/\/pulls\/1$/, '');
  expect(
    await gitea.api('GET', `/repos${repo}/commits/${encodeURIComponent(run.branch ?? '')}/statuses`),
  ).toMatchObject([{ context: 'midwatch/proof', status: 'success', description: `pass. sha256:${digest}` }]);
  await expect.poll(() => slack.posts()[0]?.shown, PATIENCE).toMatch(/^(?=.*pulls\/1)(?=.*\b200\b)/s);
  await expect.poll(() => smtp.mails[0]?.text, PATIENCE).toContain(run.pull_request_url);
  expect(smtp.mails[0]?.recipients.sort()).toEqual(['owner@example.com', 'team@example.com']);

  await second.post({ pipeline_id: FAILURE.pipeline_id, status: 'succeeded' });
  await expect.poll(() => slack.posts()[0]?.shown, PATIENCE).toMatch(/resolved/i);
  expect(slack.posts()).toHaveLength(1);
  expect(slack.replies()[0]?.shown).toContain(`<@${USER.id}>`);
  const { code, stdout } = await second.stop('SIGTERM');
  expect(code).toBe(0);
  expect(
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).message)
      .at(-1),
  ).toBe('Stopped');
  expect(stdout).not.toContain(gitea.token);
});

it('explains without a pull request in diagnose mode, and resumes after a graceful stop', async () => {
  const { start, pulls } = await served(gitea, 'diagnose', {
    mode: 'diagnose',
    limits: { failover_seconds: 3600 },
  });
  const first = await start();
  const id = await first.post(FAILURE);
  await expect.poll(() => first.output.stdout, { ...PATIENCE, interval: 10 }).toContain('Reproducing');
  await first.stop('SIGTERM');
  const run = await (await start()).ended(id);
  expect(run).toMatchObject({
    outcome: 'escalate',
    verdict: 'pass',
    patch: expect.stringContaining('grams as weight'),
  });
  expect(await pulls()).toEqual([]);
});
