import { join } from 'node:path';
import { afterEach, expect, it, vi } from 'vitest';
import { errorMessage } from '../../../lib/util/errors.js';
import { kubernetesSchema } from '../../../orchestrator/config/kubernetes-schema.js';
import { KubernetesLauncher } from '../../../orchestrator/launchers/kubernetes/kubernetes-launcher.js';
import { openSqlite } from '../../../orchestrator/store/sqlite.js';
import { fastClock } from '../../support/fast-clock.js';
import { type Fault, faultProxy, FAULTS } from '../../support/fault-proxy.js';
import { kubeconfigFor, startKubernetes } from '../../support/kubernetes-server.js';
import { tempDir } from '../../support/repo.js';
import { DIAGNOSIS } from '../../support/runs.js';
import { alert } from '../../support/service.js';
import { replicaOn } from './harness.js';

const SETTINGS = kubernetesSchema.parse({
  namespace: 'jobs',
  dispatcher_url: 'http://127.0.0.1:1',
  image: 'agent',
});
const clock = fastClock(0);

afterEach(() => {
  vi.unstubAllEnvs();
  clock.setSpeed(0);
});

/** A dispatcher with one alert, and the real client. */
async function behindProxy() {
  const cluster = await startKubernetes();
  const proxy = await faultProxy(cluster.url, () => clock.skip(10_000));
  vi.stubEnv('KUBERNETES_SERVICE_HOST', undefined);
  vi.stubEnv('KUBECONFIG', kubeconfigFor(proxy.url));
  const db = await openSqlite(join(tempDir(), 'store.db'));
  const service = await replicaOn(
    db,
    (config) => () => new KubernetesLauncher(SETTINGS, config, () => 'token'),
  );
  const [id = ''] = (await service.dispatcherApi.accept(alert())).run_ids;
  const errors: string[] = [];
  return {
    ...service,
    cluster,
    proxy,
    id,
    errors,
    /** Reconciles after each of these numbers of seconds. */
    after: async (...pauses: number[]) => {
      for (const seconds of pauses) {
        vi.advanceTimersByTime(seconds * 1000);
        await service.dispatcher.reconcile().catch((error: unknown) => errors.push(errorMessage(error)));
      }
    },
    finish: () =>
      service.dispatcher.report(id, 'repair', {
        type: 'finished',
        report: { ...DIAGNOSIS, outcome: 'retry' },
      }),
  };
}

it.each(FAULTS)(
  'runs one Job, and leaves none, through a %s of creating, reading and deleting',
  async (fault) => {
    const { cluster, proxy, after, finish, notices } = await behindProxy();
    // The client does not notice this cut, and waits for the rest.
    clock.setSpeed(fault === 'cut mid-body' ? 15 : 0);
    for (const route of [/POST/, /GET .*jobs/, /DELETE/]) proxy.fail(route, fault);
    await after(0, 3, 3, 3);
    expect(await finish()).toBe(true);
    await after(0, 3, 0);
    expect([proxy.injected(), cluster.created.length, cluster.jobs.size]).toEqual([3, 1, 0]);
    expect(await notices()).toMatchObject([{ report: { outcome: 'retry' } }]);
    await expect.poll(proxy.hung).toBe(0);
  },
);

it('does not bring back a deleted Job whose creation it never heard of', async () => {
  const { cluster, proxy, after, store, id } = await behindProxy();
  proxy.fail(/POST/, 'cut after');
  await after(0, 3);
  cluster.jobs.clear();
  await after(3);
  expect(cluster.created).toHaveLength(1);
  expect(await store.get(id)).toMatchObject({ report: { stopped: { reason: 'cancel' } } });
});

it('sends nothing until Retry-After has passed', async () => {
  const { proxy, after, finish } = await behindProxy();
  proxy.fail(/POST/, '429');
  await after(0);
  await finish();
  await after(0.9);
  expect(proxy.requests).toHaveLength(1);
});

it.each<[Fault, RegExp]>([
  ['503', /did not accept the Job.*answered 503/],
  ['hang', /did not accept the Job.*did not answer/],
])('fails the run, and tells people, while a %s lasts', async (fault, cause) => {
  const { proxy, after, notices, errors } = await behindProxy();
  proxy.keepFailing(/./, fault);
  await after(0, 3, SETTINGS.start_timeout_seconds, 0, 60, 0);
  expect(await notices()).toMatchObject([
    { report: { outcome: 'failed', root_cause: expect.stringMatching(cause) } },
  ]);
  expect(errors).toEqual([expect.stringContaining('Cannot delete the Job')]);
});

it('lets a pod that reports work on, though the API server is gone', async () => {
  const { proxy, after, store, id, finish } = await behindProxy();
  proxy.fail(/POST/, 'cut after');
  await after(0);
  proxy.keepFailing(/./, 'cut before');
  await store.assignPod(id, 'a-pod');
  await after(SETTINGS.start_timeout_seconds + 1, 0);
  expect(await finish()).toBe(true);
});
