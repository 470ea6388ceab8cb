import { expect, it } from 'vitest';
import { slowModel } from './model.js';
import { releases } from './release.js';

const install = releases();
type Release = Awaited<ReturnType<typeof install>>;
const IMPATIENT = { start_timeout_seconds: 5 };

async function expectEnding(release: Release, id: string, cause: RegExp) {
  const run = await release.ended(id);
  expect(run.outcome).toBe('failed');
  expect(run.stopped?.message).toMatch(cause);
  await expect.poll(() => release.slack.posts().at(-1)?.shown, { timeout: 20_000 }).toMatch(cause);
  await expect.poll(() => release.list('jobs')).toEqual([]);
}

it('names a missing image', async () => {
  const release = await install({ kubernetes: { image: 'localhost/no-such-image:1' } });
  await expectEnding(release, await release.post(), /no-such-image.*ErrImageNeverPull/);
});

it('names a stage that ran out of memory', async () => {
  const release = await install({ kubernetes: { resources: { limits: { cpu: '500m', memory: '24Mi' } } } });
  await expectEnding(release, await release.post(), /ran out of memory/);
});

it('names a pod that no node will take', async () => {
  const release = await install({ values: { jobs: { ...IMPATIENT, node_selector: { pool: 'none' } } } });
  await expectEnding(release, await release.post(), /unschedulable.*selector/);
});

it('names a full quota, of pods or of Jobs', async () => {
  const release = await install({ values: { jobs: IMPATIENT } });
  for (const [name, resource] of Object.entries({ pods: 'pods', jobs: 'count/jobs.batch' })) {
    await release.create({ kind: 'ResourceQuota', metadata: { name }, spec: { hard: { [resource]: '0' } } });
    await release.kubectl('wait', `quota/${name}`, '--for=jsonpath={.status.used}');
    const id = await release.post({ pipeline_id: `bikes-${name}` });
    await expectEnding(release, id, new RegExp(`exceeded quota: ${name}`));
  }
});

it('names a deleted Job, and does not make it again', async () => {
  const { plan, requests } = await slowModel();
  const release = await install(plan);
  const id = await release.post();
  await expect.poll(requests).toBe(2);
  await release.kubectl('delete', 'job', `midwatch-${id}`);
  await expectEnding(release, id, /Job was deleted/);
  expect(await release.pulls()).toEqual([]);
});
