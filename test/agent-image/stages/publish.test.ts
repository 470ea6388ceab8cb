import { chmodSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { followUpShape } from '../../../lib/contracts/follow-up.js';
import { secondaryLimit, startGithub, TOKEN } from '../../support/github-server.js';
import {
  BRANCH,
  brokenRepo,
  diagnosis,
  FIXED,
  MODEL,
  proof,
  proposed,
  published,
} from '../../support/proposal.js';
import { type Files, type Repo, tempDir } from '../../support/repo.js';

afterEach(() => vi.unstubAllEnvs());

describe('to a local checkout', () => {
  it('does nothing without a proposal', async () => {
    expect(await published({}, { repo: brokenRepo().dir })).toBeUndefined();
  });

  it('adds a branch, and leaves the rest alone without running a hook', async () => {
    const repo = brokenRepo();
    const handed = proposed(repo);
    repo.write({ [MODEL]: 'work in progress', 'staged.sql': 'select 1' });
    repo.git('add', 'staged.sql');
    const marker = join(tempDir(), 'ran');
    for (const hook of ['reference-transaction', 'pre-receive', 'post-update', 'post-checkout']) {
      repo.write({ [`.git/hooks/${hook}`]: `#!/bin/sh\ntouch ${marker}\n` });
      chmodSync(join(repo.dir, '.git/hooks', hook), 0o755);
    }
    const state = () => ['.git/index', '.git/HEAD', MODEL].map((file) => readFileSync(join(repo.dir, file)));
    const before = state();

    const report = await published(handed, { repo: repo.dir, branch: 'main' });

    expect(report).toMatchObject({ outcome: 'pull_request', verdict: 'pass', branch: BRANCH, proof });
    expect(report?.pull_request_body).toContain(`+${FIXED}`);
    expect(repo.git('show', `${BRANCH}:${MODEL}`)).toBe(FIXED.trim());
    expect(state()).toEqual(before);
    expect([marker, join(repo.dir, '.git/FETCH_HEAD')].filter(existsSync)).toEqual([]);
  });

  it('makes the same commit again, and keeps what a person put on the branch', async () => {
    const repo = brokenRepo();
    const handed = proposed(repo);
    const again = () => published(handed, { repo: repo.dir, branch: 'main' });
    await again();
    const first = repo.git('rev-parse', BRANCH);
    repo.git('branch', '-D', BRANCH);
    await again();
    expect(repo.git('rev-parse', BRANCH)).toBe(first);

    repo.git('switch', BRANCH);
    const theirs = repo.commit({ 'notes.md': 'Mine.' });
    expect(await again()).toMatchObject({ outcome: 'pull_request' });
    expect(repo.git('rev-parse', BRANCH)).toBe(theirs);

    repo.git('reset', '--hard', 'main');
    const rewritten = repo.commit({ [MODEL]: 'select 1' });
    expect(await again()).toMatchObject({
      outcome: 'failed',
      pull_request_body: expect.stringContaining(FIXED),
    });
    expect(repo.git('rev-parse', BRANCH)).toBe(rewritten);
  });

  it.each(['heads/midwatch', 'heads/Midwatch', `heads/${BRANCH}/mine`, 'remotes/origin/midwatch'])(
    'takes another name beside refs/%s, and keeps it',
    async (ref) => {
      const repo = brokenRepo();
      const handed = proposed(repo);
      const expected = { outcome: 'pull_request', branch: BRANCH.replace('/', '-') };
      repo.git('update-ref', `refs/${ref}`, 'HEAD');
      expect(await published(handed, { repo: repo.dir })).toMatchObject(expected);
      expect(repo.git('show', `${expected.branch}:${MODEL}`)).toBe(FIXED.trim());
      repo.git('update-ref', '-d', `refs/${ref}`);
      expect(await published(handed, { repo: repo.dir })).toMatchObject(expected);
    },
  );

  it('works in a shallow clone with a detached HEAD', async () => {
    const origin = brokenRepo();
    origin.commit({ 'README.md': 'Hello' });
    const clone = join(tempDir(), 'clone');
    origin.git('clone', '--depth=1', pathToFileURL(origin.dir).href, clone);
    origin.git('-C', clone, 'switch', '--detach');
    expect(await published(proposed(origin), { repo: clone })).toMatchObject({ outcome: 'pull_request' });
    expect(origin.git('-C', clone, 'show', `${BRANCH}:${MODEL}`)).toBe(FIXED.trim());
  });

  it('keeps mentions and closing words out of the commit message', async () => {
    const repo = brokenRepo();
    const loud = { ...diagnosis, title: 'Fixes #12 [skip ci]', root_cause: 'Ask @ada.\n\nCloses #3' };
    await published(proposed(repo, undefined, { diagnosis: loud }), { repo: repo.dir });
    expect(repo.git('log', '-1', '--format=%B', BRANCH)).not.toMatch(/#\d|@ada|\[skip ci/);
  });
});

describe('refuses', () => {
  const blocking = [{ rule: 'null-column', verdict: 'block' as const, message: 'All NULL.' }];
  const cases: [string, (repo: Repo) => Files, RegExp][] = [
    [
      'a blocked fix',
      (repo) => proposed(repo, undefined, { proof: { ...proof, verdict: 'block' } }),
      /blocks/,
    ],
    [
      'a pass with a blocking finding',
      (repo) => proposed(repo, undefined, { proof: { ...proof, findings: blocking } }),
      /blocks/,
    ],
    ['a protected file', (repo) => proposed(repo, { '.github/workflows/ci.yml': 'on: push' }), /hidden/],
    ['new Jinja', (repo) => proposed(repo, { [MODEL]: "select '{{ env_var('KEY') }}'" }), /env_var/],
    ['a secret', (repo) => proposed(repo, { [MODEL]: `select 'ghp_${'a'.repeat(30)}'` }), /secret/],
    ['a huge patch', (repo) => proposed(repo, { 'seeds/a.csv': 'a\n'.repeat(340_000) }), /over 1 MB/],
    ['a patch that does not apply', (repo) => ({ ...proposed(repo), 'fix.patch': 'hello\n' }), /not apply/],
    ['an empty patch', (repo) => ({ ...proposed(repo), 'fix.patch': '' }), /no patch/],
    ['a proposal that is not JSON', (repo) => ({ ...proposed(repo), 'proposal.json': '{' }), /not JSON/],
    ['a malformed proposal', (repo) => proposed(repo, undefined, { base_commit: '--all' }), /malformed/],
    [
      'a base from another branch',
      (repo) => {
        repo.git('switch', '--create', 'other');
        repo.commit({ 'run.sh': 'true' });
        return proposed(repo);
      },
      /is not on main/,
    ],
  ];
  it.each(cases)('%s', async (_name, hand, reason) => {
    const repo = brokenRepo();
    await expect(published(hand(repo), { repo: repo.dir, branch: 'main' })).rejects.toThrow(reason);
    expect(repo.git('branch', '--list', BRANCH)).toBe('');
  });

  it('a patch that is a link', async () => {
    const repo = brokenRepo();
    const { 'fix.patch': patch = '', ...rest } = proposed(repo);
    const workDir = tempDir({ ...rest, elsewhere: patch });
    symlinkSync('elsewhere', join(workDir, 'fix.patch'));
    await expect(published(workDir, { repo: repo.dir })).rejects.toThrow(/not a regular file/);
  });
});

it('gives the whole diff, ready to apply, for a remote repository that it may not push to', async () => {
  const repo = brokenRepo();
  const handed = proposed(repo, { [MODEL]: FIXED, 'seeds/a.csv': 'some,row\n'.repeat(10_000) });
  const report = await published(handed, { repo: pathToFileURL(repo.dir).href });
  expect(report).toMatchObject({ outcome: 'pull_request', branch: undefined });
  expect(repo.git('branch', '--list', BRANCH)).toBe('');
  const diff = /```diff\n([^]*?)```/.exec(report?.pull_request_body ?? '')?.[1] ?? '';
  repo.git('apply', join(tempDir({ diff }), 'diff'));
  expect(readFileSync(join(repo.dir, 'seeds/a.csv'), 'utf8')).toHaveLength(90_000);
});

describe('to GitHub', () => {
  async function setUp(files: Files = {}) {
    const repo = brokenRepo(files);
    const server = await startGithub({ collaborators: ['ada', 'acme/data'] });
    const remote = join(tempDir(), 'remote.git');
    repo.git('clone', '--bare', repo.dir, remote);
    vi.stubEnv('GITHUB_TOKEN', TOKEN);
    const github = { ...server.repo, git_url: pathToFileURL(remote).href };
    const run = (handed = proposed(repo), signal?: AbortSignal) =>
      published(handed, { repo: repo.dir, owner: '@ada' }, { github, publish: true }, signal);
    return {
      repo,
      remote,
      server,
      run,
      pushed: () => repo.git('-C', remote, 'branch', '--list', BRANCH) !== '',
    };
  }

  it('asks the owner and the code owners, and sends no secret', async () => {
    const { repo, server, run } = await setUp({ CODEOWNERS: '*.sql @acme/data @gone @midwatch-bot' });
    const report = await run(
      proposed(repo, undefined, { diagnosis: { ...diagnosis, root_cause: `Used ${TOKEN}` } }),
    );
    expect(report?.pull_request_url).toMatch(/pull\/1$/);
    expect(server.pulls).toMatchObject([
      { base: 'main', head: BRANCH, body: expect.stringContaining('redacted') },
    ]);
    expect(server.reviewers).toEqual(['ada', 'acme/data']);
  });

  it('opens one pull request, which can be followed up, beside a remote branch named midwatch', async () => {
    const { repo, remote, server, run } = await setUp();
    repo.git('-C', remote, 'branch', 'midwatch', 'main');
    const branch = BRANCH.replace('/', '-');
    const handed = proposed(repo);
    for (const report of [await run(handed), await run(handed)])
      expect(report).toMatchObject({ outcome: 'pull_request', branch });
    expect(server.pulls).toMatchObject([{ head: branch }]);
    expect(repo.git('-C', remote, 'show', `${branch}:${MODEL}`)).toBe(FIXED.trim());
    expect(followUpShape.pull_request_branch.parse(branch)).toBe(branch);
  });

  it('does not publish commits that the user has not pushed', async () => {
    const { repo, run, pushed } = await setUp();
    repo.commit({ 'private.md': 'Not ready.' });
    expect(await run()).toMatchObject({
      branch: BRANCH,
      stopped: { message: expect.stringMatching(/Push main/) },
    });
    expect(pushed()).toBe(false);
  });

  it.each([
    ['', /needs GITHUB_TOKEN/],
    ['wrong-token', /Bad credentials/],
  ])('keeps the fix on a local branch with the token "%s"', async (token, message) => {
    const { repo, run } = await setUp();
    vi.stubEnv('GITHUB_TOKEN', token);
    const report = await run();
    expect(report).toMatchObject({ outcome: 'failed', branch: BRANCH, verdict: 'pass' });
    expect(report?.stopped?.message).toMatch(message);
    expect(repo.git('show', `${BRANCH}:${MODEL}`)).toBe(FIXED.trim());
  });

  it('keeps the fix when time runs out after the push', async () => {
    const { server, run, pushed } = await setUp();
    server.failOpening(secondaryLimit(100));
    const controller = new AbortController();
    const late = run(undefined, controller.signal);
    await vi.waitUntil(() => server.requests.some(({ route }) => route.startsWith('POST')), 60_000);
    controller.abort(new DOMException('Out of time', 'TimeoutError'));
    expect(await late).toMatchObject({ outcome: 'capped', branch: BRANCH });
    expect(pushed()).toBe(true);
  });
});
