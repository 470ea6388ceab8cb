import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseIncident } from '../../../orchestrator/store/incident.js';
import { listKeys } from '../../../orchestrator/store/incident-keys.js';
import { DIAGNOSIS } from '../../support/runs.js';
import { deployment } from '../../support/service.js';

const node = fc.constantFrom('orders', 'users', 'load');
const pipeline_id = fc.constantFrom('etl-a', 'etl-a', 'etl-b');
const failure = fc.record({ node, error: fc.constantFrom('is locked', 'no column x', 'exited') });
const kind = <Name extends string>(name: Name) => fc.constant(name);
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ kind: kind('alert'), pipeline_id, failure }) },
  fc.record({ kind: kind('pass'), pipeline_id, passed: fc.option(fc.tuple(node), { nil: undefined }) }),
  fc.record({ kind: kind('wait'), minutes: fc.constantFrom(1, 40) }),
  {
    weight: 5,
    arbitrary: fc.record({
      kind: fc.constantFrom('reproduce', 'fix', 'escalate', 'outage'),
      job: fc.nat(),
      node,
      patch: fc.constantFrom('a', 'b'),
    }),
  },
);

it('counts every alert, proposes no open patch twice, and leaves no incident without an answer or a plan', async () => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 40 }), async (steps) => {
    const site = await deployment('SQLite', { limits: { runs_per_pipeline: 2, usd_per_day: 1000 } });
    const { db } = site.stores;
    let alerts = 0;
    for (const next of steps) {
      if (next.kind === 'alert') {
        await site.send({ pipeline_id: next.pipeline_id, failures: [next.failure] });
        alerts++;
      } else if (next.kind === 'pass') {
        await site.send({ pipeline_id: next.pipeline_id, status: 'succeeded', passed: next.passed });
      } else if (next.kind === 'wait') {
        site.clock.now += next.minutes * 60_000;
      } else {
        const id = [...site.jobs.keys()][next.job % site.jobs.size] ?? '';
        const extent = { commit: 'aaa', stale: [], covers: [next.node], others: [] };
        const diagnosis = { ...DIAGNOSIS, symptom: { node: next.node, error: 'no column x' }, extent };
        const patch_id = next.kind === 'fix' && site.jobs.get(id)?.spec.mode !== 'recheck' && next.patch;
        if (next.kind === 'outage')
          await site.report(id, { type: 'stopped', reason: 'outage', message: 'Down.' });
        else if (await site.report(id, { type: 'checkpoint', diagnosis, patch_id: patch_id || undefined })) {
          if (patch_id) await site.finish(id, { ...diagnosis, outcome: 'pull_request', patch_id });
          else if (next.kind !== 'reproduce') await site.finish(id, diagnosis);
        }
      }
      await site.tick();

      const incidents = (await db.selectFrom('incidents').selectAll().execute()).map(parseIncident);
      const counted = incidents.filter(({ closed }) => closed !== 'merged');
      // An incident that a run found by itself counts as one alert.
      expect(counted.reduce((sum, incident) => sum + incident.alerts, 0)).toBeGreaterThanOrEqual(alerts);
      const keys = await db.selectFrom('incident_keys').select('key').execute();
      expect(keys.map(({ key }) => key).sort()).toEqual(incidents.flatMap(listKeys).sort());
      const patches = [];
      for (const incident of incidents.filter(({ closed }) => !closed)) {
        const run = await site.store.get(incident.run_id);
        if (run.state !== 'ended') expect(incident.is_busy).toBe(true);
        else if (run.report.patch_id) patches.push(run.report.patch_id);
        else if (!['escalate', 'capped'].includes(run.report.outcome))
          expect(incident.alert_retries_at).toBeDefined();
      }
      expect(patches).toEqual([...new Set(patches)]);
    }
  });
  await fc.assert(property, { seed: 7, numRuns: 15 });
});
