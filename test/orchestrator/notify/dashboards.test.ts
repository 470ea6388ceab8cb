import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Graph, type Node } from '../../../agent-image/pipelines/graph.js';
import { findExtent } from '../../../agent-image/repair/triage/extent.js';
import type { Workspace } from '../../../agent-image/workspace.js';
import { formatDetail, summariseNotice } from '../../../orchestrator/notify/wording.js';
import { noticeSchema } from '../../../orchestrator/store/notice.js';
import { buildDigest } from '../../../orchestrator/triggers/dbt-digest.js';
import { toTriggerPayloads } from '../../../orchestrator/triggers/dbt-run.js';
import { STORES } from '../../support/postgres.js';
import { tempDir } from '../../support/repo.js';
import { DIAGNOSIS } from '../../support/runs.js';
import { deployment } from '../../support/service.js';
import { incident, REPORT } from './harness.js';

const PARENTS: Record<string, string[]> = {
  'model.p.rides': [],
  'model.p.live': ['model.p.rides'],
  'model.p.daily': ['model.p.rides'],
  'model.p.bikes': [],
  'test.p.unique_rides': ['model.p.rides'],
  'unit_test.p.fares': ['model.p.rides'],
  'exposure.p.desk': ['model.p.rides'],
  'exposure.p.map': ['model.p.live'],
  'exposure.p.board': ['model.p.daily'],
  'exposure.p.workshop': ['model.p.bikes'],
};
const states = (exposures: { name: string; state: string }[] = []) =>
  Object.fromEntries(exposures.map(({ name, state }) => [name, state]));
const ALL_STALE = { desk: 'stale', map: 'stale', board: 'stale' };

test.each([
  ['model.p.rides', 'Binder Error', ALL_STALE],
  ['model.p.live', 'Binder Error', { map: 'may_be_down' }],
  ['unit_test.p.fares', 'actual differs', ALL_STALE],
  ['test.p.unique_rides', 'Got 3 results', { desk: 'wrong', map: 'wrong', board: 'probably_stale' }],
  [
    'test.p.unique_rides',
    'Binder Error',
    { desk: 'probably_stale', map: 'probably_stale', board: 'probably_stale' },
  ],
])('a run finds what %s leaves behind when it fails with "%s"', (failed, message, expected) => {
  const nodes = Object.entries(PARENTS).map(([id, parents]): Node => {
    const [kind = '', , name = ''] = id.replace('unit_', '').split('.');
    const materialization = name === 'live' ? 'view' : 'table';
    return { id, name, kind: kind as Node['kind'], parents, materialization, fingerprint: '', keys: [] };
  });
  const graph = new Graph(nodes);
  const build = { graph, results: new Map([[failed, { status: 'fail', message } as const]]) };
  const workspace = { base: 'a', warehouse: {} } as Workspace;
  expect(states(findExtent(workspace, build, { node: graph.get(failed), error: message }).exposures)).toEqual(
    expected,
  );
});

async function reported(which: string, unique_id: string, status: string) {
  const exposures = {
    'exposure.p.desk': { type: 'dashboard', owner: { name: null, email: 'desk@example.com' } },
  };
  const dir = tempDir({
    'run_results.json': JSON.stringify({ args: { which }, results: [{ unique_id, status }] }),
    'manifest.json': JSON.stringify({ parent_map: PARENTS, exposures }),
  });
  const [trigger] = toTriggerPayloads((await buildDigest(join(dir, 'run_results.json'), 1)).run);
  return trigger?.failures ?? [];
}

test.each([
  ['build', 'model.p.rides', 'error', ALL_STALE],
  ['build', 'test.p.unique_rides', 'fail', { desk: 'wrong', map: 'probably_stale', board: 'probably_stale' }],
  ['test', 'test.p.unique_rides', 'fail', { desk: 'wrong', map: 'wrong', board: 'wrong' }],
])('the manifest tells it when `dbt %s` reports %s', async (which, node, status, expected) => {
  expect(states((await reported(which, node, status))[0]?.exposures)).toEqual(expected);
});

test.each(STORES)('on %s, the first message names them as soon as they are known', async (store) => {
  const { send, report, tick, notices } = await deployment(store);
  const shown = async () => summariseNotice(noticeSchema.parse((await notices())[0])).parts[0]?.text;
  const id = await send({ failures: [{ node: 'rides' }] });
  expect(await shown()).toBe('Not known yet.');

  const exposures = [{ name: 'map', type: 'application', state: 'wrong' } as const];
  const extent = { commit: 'a', stale: [], covers: [], others: [], exposures };
  await report(id, { type: 'checkpoint', diagnosis: { ...DIAGNOSIS, extent } });
  await tick();
  expect(await shown()).toBe('Wrong (data fails a test): map (application, no owner).');

  await send({ failures: await reported('build', 'model.p.rides', 'error') });
  expect(await shown()).toContain('\nStale: desk (desk@example.com), board (no owner).');
});

test('it says when none is known, and the thread has those that do not fit', () => {
  const shown = (change: Parameters<typeof incident>[0]) =>
    summariseNotice(incident({ report: REPORT, ...change })).parts[0]?.text;
  expect(shown({})).toMatch(/^Not known: /);
  expect(shown({ exposures: [] })).toMatch(/^None known: /);
  const exposures = Array.from({ length: 9 }, (_, n) => ({ name: `d${n}`, state: 'stale' }) as const);
  expect(shown({ exposures })).toMatch(/d5 \(no owner\) and 3 more\.$/);
  expect(JSON.stringify(formatDetail(incident({ report: REPORT, exposures })))).toContain('Stale: d8');
});
