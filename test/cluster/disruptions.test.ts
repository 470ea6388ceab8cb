import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import type { V1Pod } from '@kubernetes/client-node';
import { expect, it, onTestFinished } from 'vitest';
import { newDatabase } from '../support/postgres.js';
import { HOST, LOCAL_NODE } from './kube.js';
import { slowModel } from './model.js';
import { type Plan, releases } from './release.js';

const install = releases();

it('opens one pull request when the pod is deleted mid-run, and counts the turns of both pods', async () => {
  const { plan, answer, requests } = await slowModel();
  const release = await install(plan);
  const id = await release.post();
  await expect.poll(requests).toBe(2);
  await release.kubectl('delete', 'pod', '--selector', `midwatch/run-id=${id}`);
  await expect.poll(requests).toBe(3);
  answer();

  const run = await release.ended(id);
  expect(run).toMatchObject({ outcome: 'pull_request', turns: 3 });
  expect(await release.pulls()).toEqual([run.branch]);
  expect(release.slack.posts()).toHaveLength(1);
});

async function upgradeMidRun(more: Plan = {}) {
  const { plan, answer, requests } = await slowModel();
  const release = await install({ ...plan, ...more });
  const dispatchers = async () =>
    (await release.list<V1Pod>('pods', 'app.kubernetes.io/component=dispatcher')).map(
      (pod) => pod.metadata?.uid,
    );
  const id = await release.post();
  await expect.poll(requests).toBe(2);
  const [old] = await dispatchers();

  // The pod then has its result ready while the dispatcher is being replaced.
  const upgraded = release.upgrade({ ...more.values, instructions: { 'notes.md': 'New.' } });
  await expect.poll(dispatchers, { interval: 100 }).not.toContain(old);
  answer();
  await upgraded;

  const run = await release.ended(id);
  expect(run).toMatchObject({ outcome: 'pull_request', turns: 2 });
  expect(await release.pulls()).toEqual([run.branch]);
  await expect.poll(() => release.slack.posts()[0]?.shown).toContain(run.pull_request_url);
  expect(release.slack.posts()).toHaveLength(1);
  await expect.poll(() => release.list('jobs')).toEqual([]);
}

it('loses nothing to a helm upgrade mid-run', () => upgradeMidRun());

// The test's PostgreSQL takes no password, so it is offered to no network but the private one.
it.runIf(LOCAL_NODE && process.env.TEST_POSTGRES_URL)('nor with two replicas on PostgreSQL', async () => {
  const url = new URL(await newDatabase());
  const [port, host] = [Number(url.port), url.hostname];
  const relay = createServer((socket) => pipeline(socket, connect(port, host), socket, () => {}));
  await once(relay.listen(0, HOST), 'listening');
  onTestFinished(() => void relay.close());
  url.host = `${HOST}:${(relay.address() as AddressInfo).port}`;
  await upgradeMidRun({
    secrets: { postgres: { MIDWATCH_DATABASE_URL: url.href } },
    values: { replicas: 2, postgres: { secret: 'postgres' } },
  });
});
