import type { V1Job, V1Pod } from '@kubernetes/client-node';
import { expect, it } from 'vitest';
import { brokenExample, sqlPipeline } from '../support/pipelines.js';
import { slowModel } from './model.js';
import { releases } from './release.js';

const install = releases();

it('repairs a dbt failure in a pod, opens the pull request, and tells Slack and email', async () => {
  const example = await brokenExample('dbt', 'rename-fare');
  const profile = await example.git('show', 'HEAD:profiles.yml');
  await example.git('rm', 'profiles.yml');
  await example.git('commit', '--message', 'Keep the profile out of git');
  const release = await install({
    example,
    pipeline: { warehouse: undefined, variables: ['BIKES_FILE'] },
    kubernetes: { profiles_secret: 'profiles', variables_secret: 'variables' },
    secrets: {
      profiles: { 'profiles.yml': profile.replace(/path: .*/, `path: "{{ env_var('BIKES_FILE') }}"`) },
      variables: { BIKES_FILE: '/warehouse/warehouse.duckdb' },
    },
  });
  await release.helm(['test', 'midwatch']);

  const run = await release.ended(await release.post({ pipeline_id: 'bikes-1', node: 'stg_rides' }));
  expect(run).toMatchObject({ outcome: 'pull_request', verdict: 'pass', turns: 0 });
  expect(await release.pulls()).toEqual([run.branch]);
  await expect.poll(() => release.slack.posts()[0]?.shown).toContain(run.pull_request_url);
  await expect.poll(() => release.smtp.mails[0]?.text).toContain(run.pull_request_url);
  await expect.poll(() => release.list('jobs,pods')).toEqual([]);
});

it('runs the agent in a pod whose repair stage holds no token but its own', async () => {
  const { plan, answer, requests } = await slowModel();
  const instructions = { 'investigate.md': 'Stations move in ${pipeline_id}.' };
  const jobs = { labels: { team: 'data' }, annotations: { note: 'nightly' } };
  const release = await install({ ...plan, values: { instructions, jobs } });
  const id = await release.post();
  await expect.poll(requests).toBe(2);

  const [pod] = await release.list<V1Pod>('pods');
  expect(pod?.metadata).toMatchObject(jobs);
  const inside = (target: string, script: string) =>
    release.kubectl('exec', ...target.split(' '), '--', 'sh', '-c', script);
  const repair = `${pod?.metadata?.name} --container=repair`;
  const { checkout, publish, dispatcher } = release.secrets;
  const tokens = [checkout.GITHUB_READ_TOKEN, publish.GITHUB_TOKEN, dispatcher.MIDWATCH_TOKEN];
  // git is given a token in this form.
  const forms = tokens.flatMap((token) => [token, btoa(`x-access-token:${token}`)]);
  const environment = await inside(repair, 'env');
  expect(environment).toContain(release.model?.key);
  for (const form of forms) expect(environment).not.toContain(form);
  const patterns = forms.map((form) => `-e '${form}'`).join(' ');
  expect(await inside(repair, `grep -rlF ${patterns} /work /tmp; echo $?`)).toBe('1\n');
  await inside(repair, 'test ! -e /var/run/secrets/kubernetes.io && test ! -w /app && test ! -w /warehouse');
  const ofDispatcher = await inside('deployment/midwatch', 'env');
  for (const secret of [publish.GITHUB_TOKEN, release.model?.key]) expect(ofDispatcher).not.toContain(secret);

  answer();
  const run = await release.ended(id);
  expect(run).toMatchObject({ outcome: 'pull_request', turns: 2, root_cause: 'raw.stations keeps history.' });
  expect(await release.pulls()).toEqual([run.branch]);
  expect(JSON.stringify(release.model?.requests[0])).toContain('Stations move in bikes-1.');
});

it('runs five pipelines as five Jobs at once, and opens one pull request for their one cause', async () => {
  const example = await sqlPipeline(
    { 'parcels.sql': 'create or replace table parcels as select id, weight from raw.parcels' },
    'create table raw.parcels as select n as id, n * 31 % 97 as weight from range(200) as t (n)',
    'alter table raw.parcels rename weight to grams',
  );
  const release = await install({ example });
  const ids = await Promise.all([1, 2, 3, 4, 5].map((n) => release.post({ pipeline_id: `bikes-${n}` })));

  const active = async () =>
    (await release.list<V1Job>('jobs')).filter((job) => job.status?.active).map((job) => job.metadata?.name);
  await expect.poll(active).toEqual(ids.map((id) => `midwatch-${id}`).toSorted());
  const runs = await Promise.all(ids.map((id) => release.ended(id)));
  const [fix, ...others] = runs.toSorted((a, b) => Number(Boolean(b.branch)) - Number(Boolean(a.branch)));
  expect(others).toMatchObject(Array(4).fill({ outcome: 'nothing_to_do', same_as: { run_id: fix?.run_id } }));
  expect(await release.pulls()).toEqual([fix?.branch]);
});
