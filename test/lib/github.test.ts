import { describe, expect, it } from 'vitest';
import { githubToken } from '../../lib/clients/github/auth.js';
import { githubPulls } from '../../lib/clients/github/pulls.js';
import { parseGithubRemote } from '../../lib/clients/github/repo.js';
import { APP_ID, secondaryLimit, startGithub, TOKEN } from '../support/github-server.js';

const pull = { head: 'midwatch/run1', base: 'main', title: 'Fix', body: 'Why' };

describe('opening a pull request', () => {
  it('returns the existing one on a 422 for a duplicate', async () => {
    const github = await startGithub();
    const pulls = githubPulls(github.repo, TOKEN);
    expect(await pulls.open(pull)).toEqual(await pulls.open(pull));
    expect(github.pulls).toHaveLength(1);
  });

  it('throws any other 422', async () => {
    const { repo } = await startGithub();
    await expect(githubPulls(repo, TOKEN).open({ ...pull, body: 'x'.repeat(70_000) })).rejects.toThrow(
      /too long/,
    );
  });

  it.each([403, 429])('waits out a secondary limit sent as %i', async (status) => {
    const github = await startGithub();
    github.failOpening(secondaryLimit(1, status));
    expect(await githubPulls(github.repo, TOKEN).open(pull)).toMatchObject({ number: 1 });
    expect(github.requests).toHaveLength(2);
  });

  it('gives up at once when asked to wait an hour', async () => {
    const github = await startGithub();
    github.failOpening(secondaryLimit(3600));
    await expect(githubPulls(github.repo, TOKEN).open(pull)).rejects.toThrow(/secondary rate limit/);
  });

  it('does not retry a bad token', async () => {
    const github = await startGithub();
    await expect(githubPulls(github.repo, 'wrong').open(pull)).rejects.toThrow(/Bad credentials/);
    expect(github.requests).toHaveLength(1);
  });
});

describe('an App', () => {
  it.each([
    ['read', { contents: 'read', pull_requests: 'read' }],
    ['write', { contents: 'write', pull_requests: 'write' }],
  ] as const)('gets a token for one repository and %s access', async (access, permissions) => {
    const { repo, appKey, requests } = await startGithub();
    const env = { GITHUB_APP_ID: APP_ID, GITHUB_APP_PRIVATE_KEY: appKey, GITHUB_TOKEN: 'unrelated' };
    expect(await githubToken(repo, access, env)).toBe(TOKEN);
    expect(requests.at(-1)?.body).toEqual({ repositories: ['analytics'], permissions });
  });

  it('says what is wrong with its key', async () => {
    const [{ repo }, other] = [await startGithub(), await startGithub()];
    const withKey = (key?: string) =>
      githubToken(repo, 'write', { GITHUB_APP_ID: APP_ID, GITHUB_APP_PRIVATE_KEY: key });
    await expect(withKey()).rejects.toThrow(/without a key/);
    await expect(withKey('hello')).rejects.toThrow(/whole \.pem/);
    await expect(withKey(other.appKey)).rejects.toThrow(/belongs to this App/);
  });
});

it.each([
  ['git@github.com:acme/analytics.git', 'https://api.github.com'],
  ['https://github.com/acme/analytics/', 'https://api.github.com'],
  ['ssh://git@git.example.com:2222/acme/analytics.git', 'https://git.example.com/api/v3'],
  ['/srv/acme/analytics', undefined],
])('finds the API for %s', (url, api) => {
  expect(parseGithubRemote(url)?.api_url).toBe(api);
});
