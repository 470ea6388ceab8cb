import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, it, onTestFinished, vi } from 'vitest';
import { httpChannel } from '../../../agent-image/stages/http-channel.js';
import { fastClock } from '../../support/fast-clock.js';
import { faultProxy, FAULTS } from '../../support/fault-proxy.js';
import { REQUEST } from '../../support/runs.js';

const clock = fastClock(30);

async function behindProxy() {
  const started_at = new Date().toISOString();
  const spec = { ...REQUEST, version: 1, run_id: 'run1', started_at, spent: { turns: 0, cost_usd: 0 } };
  const assignment = JSON.stringify({ stage: 'repair', spec, work_dir: '/work' });
  const server = createServer((_, response) => response.end(assignment)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const proxy = await faultProxy(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const env = { MIDWATCH_JOB_URL: proxy.url, MIDWATCH_JOB_TOKEN: 'a-token', MIDWATCH_POD: 'a-pod' };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void (vi.unstubAllEnvs(), server.close()));
  return proxy;
}

it('a pod reaches its dispatcher through every fault in a row', async () => {
  const proxy = await behindProxy();
  proxy.fail(/start/, ...FAULTS);
  expect((await httpChannel('repair'))?.assignment.spec.run_id).toBe('run1');
  expect(proxy.injected()).toBe(FAULTS.length);
});

it('a pod gives up on a dispatcher that stays away', async () => {
  const proxy = await behindProxy();
  proxy.keepFailing(/start/, '503');
  const starting = httpChannel('repair');
  clock.skip(5 * 60_000);
  await expect(starting).rejects.toThrow(/The dispatcher at .* gave 503/);
});
