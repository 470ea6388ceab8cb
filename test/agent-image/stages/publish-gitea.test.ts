import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import { type Gitea, startGitea } from '../../support/gitea.js';
import { BRANCH, brokenRepo, diagnosis, FIXED, MODEL, proposed, published } from '../../support/proposal.js';

interface Pull {
  html_url: string;
  title: string;
  body: string;
  requested_reviewers: { login: string }[] | null;
}

let gitea: Gitea;
beforeAll(async () => {
  gitea = await startGitea();
  vi.stubEnv('GITHUB_TOKEN', gitea.token);
});
afterAll(() => gitea?.stop());

async function setUp(name: string) {
  const repo = brokenRepo({ '.github/CODEOWNERS': '* @nobody\n/models/ @grace\n' });
  const { github, pushUrl } = await gitea.createRepo(name);
  repo.git('push', pushUrl, 'main');
  // Gitea takes in a push in the background, and has no pull requests for a repository it thinks is empty.
  await vi.waitUntil(
    async () => !(await gitea.api<{ empty: boolean }>('GET', `/repos/acme/${name}`)).empty,
    60_000,
  );
  const handed = proposed(repo);
  return {
    repo,
    pushUrl,
    run: (run_id = 'run1', files = handed) =>
      published(files, { repo: github.git_url }, { github, publish: true, run_id }),
    pulls: () => gitea.api<Pull[]>('GET', `/repos/acme/${name}/pulls?state=all`),
    tip: () => repo.git('ls-remote', pushUrl, BRANCH).split('\t')[0],
  };
}

it("pushes, opens one pull request however often it runs, and keeps a person's commit", async () => {
  const { repo, pushUrl, run, pulls, tip } = await setUp('analytics');
  await gitea.addCollaborator('analytics', 'grace');

  const report = await run();
  expect(report).toMatchObject({ outcome: 'pull_request', branch: BRANCH });
  expect(await pulls()).toMatchObject([
    {
      html_url: report?.pull_request_url,
      title: diagnosis.title,
      body: expect.stringContaining(FIXED),
      requested_reviewers: [{ login: 'grace' }],
    },
  ]);
  repo.git('pull', pushUrl, BRANCH);
  expect(repo.git('show', `HEAD:${MODEL}`)).toBe(FIXED.trim());

  const theirs = repo.commit({ 'notes.md': 'Mine.' });
  repo.git('push', pushUrl, `HEAD:${BRANCH}`);
  expect((await run())?.pull_request_url).toBe(report?.pull_request_url);
  expect(await pulls()).toHaveLength(1);
  expect(tip()).toBe(theirs);
});

it("opens no second pull request for another run's open patch, even from a newer base", async () => {
  const { repo, pushUrl, run, pulls } = await setUp('twice');
  const first = await run();
  repo.commit({ 'notes.md': 'Later.' });
  repo.git('push', pushUrl, 'main');
  expect(await run('run2', proposed(repo))).toMatchObject({
    outcome: 'nothing_to_do',
    same_as: { run_id: 'run1', pull_request_url: first?.pull_request_url },
  });
  expect(repo.git('ls-remote', pushUrl, 'midwatch/run2')).toBe('');
  const other = proposed(repo, { [MODEL]: 'select id from raw.customers\n' });
  expect(await run('run3', other)).toMatchObject({ outcome: 'pull_request' });
  expect(await pulls()).toHaveLength(2);
});

it('does not bring back a pull request that a person closed', async () => {
  const { repo, pushUrl, run, pulls, tip } = await setUp('closed');
  await run();
  await gitea.api('PATCH', '/repos/acme/closed/pulls/1', { state: 'closed' });
  repo.git('push', pushUrl, `:${BRANCH}`);
  await run();
  expect(await pulls()).toHaveLength(1);
  expect(tip()).toBe('');
});

it("leaves someone else's branch of the same name alone, and still reports the fix", async () => {
  const { repo, pushUrl, run, pulls, tip } = await setUp('taken');
  const theirs = repo.commit({ 'notes.md': 'Mine.' });
  repo.git('push', pushUrl, `HEAD:refs/heads/${BRANCH}`);
  expect(await run()).toMatchObject({
    outcome: 'failed',
    stopped: { message: expect.stringContaining('was not changed') },
    pull_request_body: expect.stringContaining(FIXED),
  });
  expect(await pulls()).toEqual([]);
  expect(tip()).toBe(theirs);
});
