// These mostly wait for the clock, so they have a file, and with it a worker, of their own.
import type { V1Job } from '@kubernetes/client-node';
import { expect, it } from 'vitest';
import { slowModel } from './model.js';
import { releases } from './release.js';

const install = releases();

it('starts a run from a CronJob, and only one when it fires twice', async () => {
  const often = { workflow: 'fix-broken-pipeline', cron: '* * * * *', params: { pipeline_id: 'bikes-1' } };
  const release = await install({ values: { schedules: { often } } });
  await expect.poll(release.runs).toHaveLength(1);
  await release.kubectl('patch', 'cronjob/midwatch-often', '--patch', '{"spec": {"suspend": true}}');
  const run = await release.ended((await release.runs())[0]?.run_id ?? '');
  expect(run.outcome).toBe('pull_request');

  // With the incident closed, only the key can keep the second fire from starting a run.
  await release.post({ pipeline_id: 'bikes-1', status: 'succeeded' });
  await expect.poll(() => release.slack.posts()[0]?.shown).toMatch(/resolved/i);
  const [fired] = await release.list<V1Job>('jobs', 'app.kubernetes.io/component=schedule');
  const name = fired?.metadata?.name ?? '';
  await release.kubectl('delete', 'job', name);
  await release.kubectl('create', 'job', name, '--from=cronjob/midwatch-often');
  await release.kubectl('wait', `job/${name}`, '--for=condition=Complete', '--timeout=90s');
  expect(await release.runs()).toHaveLength(1);
});

it('ends capped, with its diagnosis, when time runs out', async () => {
  const { plan, requests } = await slowModel();
  const release = await install({ ...plan, workflow: { timeout_minutes: 0.75 } });
  const run = await release.ended(await release.post());

  expect(requests()).toBeGreaterThan(0);
  expect(run).toMatchObject({
    outcome: 'capped',
    symptom: { node: expect.stringContaining('each_ride_once') },
  });
  await expect
    .poll(() => release.slack.posts()[0]?.shown)
    .toContain('Out of time: raw.stations has duplicate rows');
  await expect.poll(() => release.list('jobs,pods')).toEqual([]);
});
