import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Example } from '../dist/cli/demo/example.js';
import { atMost, cli, medians, run } from './measure.mjs';
import { dbt, grow, MODELS } from './projects.mjs';
import { serve } from './served.mjs';

/** Two copies of one project: a healthy one for the baseline, and one whose source has renamed a column. */
async function worksFor(name, prepare) {
  const [healthy, broken] = await Promise.all(
    ['healthy', 'broken'].map((state) => Example.create(join(process.cwd(), name, state), 'dbt')),
  );
  for (const example of [healthy, broken]) await prepare?.(example);
  assert.deepEqual(await broken.runInProduction(), []);
  await broken.changeUpstream('rename-fare');
  assert.notDeepEqual(await broken.runInProduction(), []);
  const forget = ({ dir }) => rmSync(join(dir, 'target'), { recursive: true, force: true });
  return {
    broken,
    fix: () =>
      assert.equal(JSON.parse(run(process.execPath, [cli, 'fix', broken.dir, '--json'])).verdict, 'pass'),
    coldBuild: () => {
      forget(healthy);
      run(dbt, ['build', '--profiles-dir', '.'], { cwd: healthy.dir });
    },
    forgetFailure: () => forget(broken),
  };
}

const small = await worksFor('small');
atMost(3, 'fix, to a cold dbt build', ...(await medians(5, small.fix, small.coldBuild)));
const large = await worksFor('large', grow);
const dispatcher = await serve(large.broken);
const [fix, dispatched, build] = await medians(3, large.fix, dispatcher.repair, large.coldBuild);
dispatcher.stop();
atMost(1, `the same with 10 of ${MODELS} models affected`, fix, build);
atMost(0.6, "the same, started by the dispatcher from dbt's result", dispatched, build);
large.forgetFailure();
// It must then build everything once, to find the failure.
atMost(1.5, 'the same with no run_results.json', ...(await medians(1, large.fix)), build);
