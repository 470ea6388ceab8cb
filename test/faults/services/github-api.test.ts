import { expect, it } from 'vitest';
import { githubToken } from '../../../lib/clients/github/auth.js';
import { githubPulls } from '../../../lib/clients/github/pulls.js';
import { Outage } from '../../../lib/util/errors.js';
import { fastClock } from '../../support/fast-clock.js';
import { type Fault, faultProxy, FAULTS } from '../../support/fault-proxy.js';
import { APP_ID, startGithub, TOKEN } from '../../support/github-server.js';

const PULL = { head: 'midwatch/run1', base: 'main', title: 'Fix', body: 'Why' };
const clock = fastClock(40);

async function behindProxy() {
  const github = await startGithub();
  const proxy = await faultProxy(github.repo.api_url, () => clock.skip(30_000));
  const repo = { ...github.repo, api_url: proxy.url };
  return { github, proxy, repo, pulls: githubPulls(repo, TOKEN) };
}

it.each(FAULTS)('opens one pull request, and finds it again, through a %s of each', async (fault) => {
  const { github, proxy, pulls } = await behindProxy();
  proxy.fail(/POST/, fault);
  expect(await pulls.open(PULL)).toMatchObject({ number: 1 });
  proxy.fail(/GET/, fault);
  expect(await pulls.find(PULL.head)).toMatchObject({ number: 1 });
  expect([proxy.injected(), github.pulls.length]).toEqual([2, 1]);
  await expect.poll(proxy.hung).toBe(0);
});

it('finds the pull request that an earlier attempt opened before its response was lost', async () => {
  const { proxy, pulls } = await behindProxy();
  proxy.fail(/POST/, '503', '503', 'cut after');
  expect(await pulls.open(PULL)).toMatchObject({ number: 1 });
});

it.each<[Fault, RegExp]>([
  ['429', /answered 429 .*: Too Many Requests/],
  ['503', /answered 503 .*: Service Unavailable/],
  ['hang', /did not answer .* timed out/],
  ['cut mid-body', /closed/],
])('gives up on a lasting %s after three tries, and names GitHub', async (fault, cause) => {
  const { proxy, pulls } = await behindProxy();
  proxy.keepFailing(/GET/, fault);
  const error = await pulls.find(PULL.head).catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(Outage);
  expect(String(error)).toMatch(/GitHub .* GET \/repos\/acme\/analytics\/pulls/);
  expect(String(error)).toMatch(cause);
  expect(proxy.requests).toHaveLength(3);
});

it("does not blame an App's key for an outage", async () => {
  const { github, proxy, repo } = await behindProxy();
  proxy.keepFailing(/access_tokens/, '503');
  const env = { GITHUB_APP_ID: APP_ID, GITHUB_APP_PRIVATE_KEY: github.appKey };
  await expect(githubToken(repo, 'write', env)).rejects.toBeInstanceOf(Outage);
});
