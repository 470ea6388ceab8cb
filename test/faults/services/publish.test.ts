import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { fastClock } from '../../support/fast-clock.js';
import { type Fault, faultProxy, FAULTS } from '../../support/fault-proxy.js';
import { startGitServer } from '../../support/git-server.js';
import { startGithub, TOKEN } from '../../support/github-server.js';
import { BRANCH, brokenRepo, diagnosis, FIXED, proposed, published } from '../../support/proposal.js';
import { tempDir } from '../../support/repo.js';

const FETCH = /POST .*upload-pack/;
const PUSH = /POST .*receive-pack/;

fastClock(20);
afterEach(() => vi.unstubAllEnvs());

/** The publish stage, for a repository that is only on GitHub. */
async function behindProxies() {
  const [repo, root] = [brokenRepo(), tempDir()];
  const remote = join(root, 'analytics.git');
  repo.git('clone', '--bare', repo.dir, remote);
  const server = await startGithub();
  const [git, api] = [await faultProxy(await startGitServer(root)), await faultProxy(server.repo.api_url)];
  const github = { ...server.repo, api_url: api.url, git_url: `${git.url}/analytics.git` };
  const workDir = tempDir(proposed(repo));
  vi.stubEnv('GITHUB_TOKEN', TOKEN);
  return {
    git,
    api,
    server,
    run: () => published(workDir, { repo: github.git_url, branch: 'main' }, { github, publish: true }),
    pushed: () => repo.git('-C', remote, 'for-each-ref', '--format=%(objectname)', `refs/heads/${BRANCH}`),
    leftovers: () => readdirSync(workDir).filter((name) => name.startsWith('publish-')),
  };
}

// Git takes seconds to notice a silence, and notices both kinds alike.
it.each(FAULTS.filter((fault) => fault !== 'hang'))(
  'opens one pull request through a %s of the fetch and of the push',
  async (fault) => {
    const { git, server, run, pushed, leftovers } = await behindProxies();
    if (fault === 'hang mid-body') vi.stubEnv('GIT_HTTP_LOW_SPEED_TIME', '1');
    git.fail(FETCH, fault);
    git.fail(PUSH, fault);
    expect(await run()).toMatchObject({ outcome: 'pull_request', head_commit: pushed() });
    expect([git.injected(), server.pulls.length, git.hung()]).toEqual([2, 1, 0]);
    expect(leftovers()).toEqual([]);
  },
);

it.each<[RegExp, Fault]>([
  [FETCH, 'cut before'],
  [PUSH, '503'],
])('keeps the whole fix when %s keeps meeting a %s', async (route, fault) => {
  const { git, server, run, leftovers } = await behindProxies();
  git.keepFailing(route, fault);
  expect(await run()).toMatchObject({
    outcome: 'failed',
    root_cause: diagnosis.root_cause,
    pull_request_body: expect.stringContaining(`+${FIXED}`),
    stopped: { message: expect.stringMatching(/git (fetch|push) failed 3 times/) },
    next_step: expect.stringContaining('git apply'),
  });
  expect([git.injected(), server.pulls.length]).toEqual([3, 0]);
  expect(leftovers()).toEqual([]);
});

it('points to the pushed branch when the API stays down', async () => {
  const { api, run, pushed } = await behindProxies();
  api.keepFailing(/POST/, '503');
  expect(await run()).toMatchObject({
    outcome: 'failed',
    head_commit: pushed(),
    branch: BRANCH,
    stopped: { message: expect.stringMatching(/GitHub .*503/) },
    next_step: expect.stringContaining(`${BRANCH} of acme/analytics`),
  });
});

it('tries again to put the digest on the commit', async () => {
  const { api, server, run } = await behindProxies();
  api.fail(/statuses/, '503');
  await run();
  expect(server.requests.at(-1)).toMatchObject({
    route: expect.stringContaining('/statuses/'),
    body: { context: 'midwatch/proof', description: expect.stringMatching(/^pass\. sha256:\w{64}$/) },
  });
});
