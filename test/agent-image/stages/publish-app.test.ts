import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, expect, it, vi } from 'vitest';
import { patchDigest } from '../../../lib/contracts/record/record.js';
import { openGit } from '../../../lib/util/git.js';
import { fastClock } from '../../support/fast-clock.js';
import { APP_ID, startGithub, TOKEN } from '../../support/github-server.js';
import { BRANCH, brokenRepo, FIXED, MODEL, proposed, published } from '../../support/proposal.js';
import { type Files, tempDir } from '../../support/repo.js';

// Octokit spaces its writes a second apart.
fastClock(20);
afterEach(() => vi.unstubAllEnvs());

const DENIED = { status: 403, body: { message: 'Forbidden' } };

/** Publishes as an App, by default to a repository that requires signed commits on every branch. */
async function setUp(options: Parameters<typeof startGithub>[0] = {}, files: Files = {}) {
  const repo = brokenRepo(files);
  const gitDir = join(tempDir(), 'remote.git');
  repo.git('clone', '--bare', repo.dir, gitDir);
  const server = await startGithub({ gitDir, signatures: { ruleset: /./ }, ...options });
  vi.stubEnv('GITHUB_APP_ID', APP_ID);
  vi.stubEnv('GITHUB_APP_PRIVATE_KEY', server.appKey);
  const github = { ...server.repo, git_url: pathToFileURL(gitDir).href };
  const remote = (...args: string[]) => repo.git('-C', gitDir, ...args);
  return {
    repo,
    server,
    gitDir,
    remote,
    tip: () => remote('rev-parse', BRANCH),
    isSigned: () => remote('cat-file', 'commit', BRANCH).includes('\ngpgsig '),
    /** Adds a person's commit to a branch on GitHub. */
    addCommit: (branch: string) => {
      const id = remote('commit-tree', '-p', branch, '-m', 'Mine', `${branch}^{tree}`);
      remote('update-ref', `refs/heads/${branch}`, id);
      return id;
    },
    run: (handed = proposed(repo), overrides = {}, source = repo.dir) =>
      published(
        handed,
        { repo: source, branch: 'main', owner: '@ada' },
        { github, publish: true, ...overrides },
      ),
  };
}

it('has GitHub sign a commit with the very files that were proven, and records that commit', async () => {
  const { repo, server, gitDir, remote, tip, isSigned, run } = await setUp(
    {},
    { 'models/old.sql': 'select 1' },
  );
  repo.git('update-index', '--chmod=+x', MODEL);
  repo.git('config', 'core.fileMode', 'false');
  repo.git('commit', '--message', 'Make it executable');
  remote('fetch', repo.dir, 'main:main');
  const changes = {
    [MODEL]: FIXED,
    'models/old.sql': null,
    'models/new folder/données.sql': '\uFEFFselect 2\r\n',
    'seeds/empty.csv': '',
  };

  const report = await run(proposed(repo, changes));

  expect(report).toMatchObject({
    outcome: 'pull_request',
    head_commit: tip(),
    record: { commits: { head: tip() } },
  });
  expect(isSigned()).toBe(true);
  expect(remote('ls-tree', BRANCH, MODEL)).toMatch(/^100755/);
  expect(remote('ls-tree', BRANCH, 'models/old.sql')).toBe('');
  expect(report?.record?.patch.sha256).toBe(await patchDigest(openGit(gitDir), 'main', BRANCH));
  expect(server.pulls[0]?.body).toContain(report?.record?.digest);
  expect([server.statuses, repo.git('rev-parse', BRANCH)]).toEqual([[tip()], tip()]);
});

it('keeps the bytes of a file with a BOM and CRLF', async () => {
  const legacy = (last: string) => Buffer.from(`\uFEFF-- café\r\n${'-- filler\r\n'.repeat(5)}${last}`);
  const { repo, isSigned, run } = await setUp({}, { 'seeds/legacy.csv': legacy('select 1') });
  const report = await run(proposed(repo, { 'seeds/legacy.csv': legacy('select 2') }));
  expect([report?.outcome, isSigned()]).toEqual(['pull_request', true]);
});

it('keeps the first signed commit, wherever an earlier attempt ended', async () => {
  const { repo, server, remote, tip, addCommit, run } = await setUp();
  const handed = proposed(repo);
  server.failOpening(DENIED);
  const first = await run(handed);
  expect(first).toMatchObject({ outcome: 'failed', head_commit: tip() });
  const same = { outcome: 'pull_request', head_commit: tip(), record: first?.record };

  const theirs = addCommit(BRANCH);
  expect(await run(handed)).toMatchObject(same);
  expect(tip()).toBe(theirs);

  remote('branch', '-D', BRANCH);
  expect(await run(handed)).toMatchObject(same);
  expect([server.pulls.length, remote('branch', '--list', BRANCH)]).toEqual([1, '']);
});

it("leaves someone else's branch of that name alone", async () => {
  const { remote, tip, addCommit, run } = await setUp();
  remote('branch', BRANCH, 'main');
  const theirs = addCommit(BRANCH);
  expect((await run())?.stopped?.message).toMatch(/already exists with other commits/);
  expect(tip()).toBe(theirs);
});

it('signs a follow-up that merges a newer base, once, and never over the commit of a person', async () => {
  const { repo, server, gitDir, remote, tip, isSigned, addCommit, run } = await setUp();
  const url = pathToFileURL(gitDir).href;
  const head_commit = (await run(undefined, {}, url))?.head_commit;
  const base = repo.commit({ 'README.md': 'Newer' });
  remote('fetch', repo.dir, 'main:main');
  const handed = proposed(repo, { [MODEL]: `-- Reviewed\n${FIXED}` }, { head_commit });
  const followUp = () => run(handed, { run_id: 'run2', pull_request_branch: BRANCH }, url);

  const report = await followUp();
  expect(report).toMatchObject({ outcome: 'pull_request', head_commit: tip() });
  expect([isSigned(), remote('log', '-1', '--format=%P', BRANCH)]).toEqual([true, `${head_commit} ${base}`]);
  expect(server.pulls[0]?.body).toContain(report?.record?.digest);
  expect(await followUp()).toMatchObject({ outcome: 'pull_request', record: report?.record });

  const theirs = addCommit(BRANCH);
  expect((await followUp())?.stopped?.message).toMatch(/Someone pushed/);
  expect(tip()).toBe(theirs);
});

it.each([
  ['POST /git/blobs', { status: 422, body: { message: 'The blob is too large' } }],
  ['POST /git/trees', { status: 201, body: { sha: 'a'.repeat(40) } }],
])('pushes the proven commit unsigned when %s answers %j', async (route, reply) => {
  const { server, tip, isSigned, run } = await setUp({ signatures: {} });
  server.script(route, reply);
  expect(await run()).toMatchObject({ outcome: 'pull_request', head_commit: tip() });
  expect(isSigned()).toBe(false);
});

it("says what to do when a token's push is refused for its signature", async () => {
  const { run } = await setUp();
  vi.stubEnv('GITHUB_APP_ID', '');
  vi.stubEnv('GITHUB_TOKEN', TOKEN);
  expect(await run()).toMatchObject({
    outcome: 'failed',
    branch: BRANCH,
    stopped: {
      reason: 'usage',
      message: expect.stringMatching(/only signed commits.*Publish as a GitHub App/),
    },
  });
});

it.each([
  [true, ['ada', 'acme/data']],
  [false, ['ada']],
])('asks teams for a review only if it may read members (%s)', async (readsMembers, asked) => {
  const options = { readsMembers, collaborators: ['ada', 'acme/data'] };
  const { server, run } = await setUp(options, { CODEOWNERS: '*.sql @acme/data' });
  expect((await run())?.outcome).toBe('pull_request');
  expect(server.reviewers).toEqual(asked);
});
