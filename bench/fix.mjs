import assert from 'node:assert/strict';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Example } from '../dist/cli/demo/example.js';
import { atMost, cli, medians, root, run } from './measure.mjs';

const dbt = run(process.execPath, [join(root, 'scripts/dbt-env.mjs')])
  .trim()
  .split('\n')
  .at(-1);
process.env.MIDWATCH_DBT = dbt;

/** The example has three models that the rename reaches. This adds seven more, and 490 that it does not reach. */
async function grow({ dir, git }) {
  mkdirSync(join(dir, 'models/more'));
  const write = (name, sql) =>
    writeFileSync(join(dir, `models/more/${name}.sql`), `{{ config(materialized='table') }}\n${sql}\n`);
  for (let at = 0; at < 7; at++)
    write(`takings_${at}`, `select ride_id, fare * ${at + 2} as charge from {{ ref('rides') }}`);
  for (let at = 0; at < 490; at++)
    write(
      `other_${at}`,
      at % 10
        ? `select id, amount + 1 as amount from {{ ref('other_${at - 1}') }}`
        : `select n as id, n * ${at} as amount from range(2000) as t (n)`,
    );
  await git('add', '--all');
  await git('commit', '--message', 'Add more models');
}

/** Two copies of one project: a healthy one for the baseline, and one whose source has renamed a column. */
async function timesFor(name, rounds, prepare) {
  const [healthy, broken] = await Promise.all(
    ['healthy', 'broken'].map((state) => Example.create(join(process.cwd(), name, state), 'dbt')),
  );
  for (const example of [healthy, broken]) await prepare?.(example);
  assert.deepEqual(await broken.runInProduction(), []);
  await broken.changeUpstream('rename-fare');
  assert.notDeepEqual(await broken.runInProduction(), []);
  return medians(
    rounds,
    () => assert.equal(JSON.parse(run(process.execPath, [cli, 'fix', broken.dir, '--json'])).verdict, 'pass'),
    () => {
      rmSync(join(healthy.dir, 'target'), { recursive: true, force: true });
      run(dbt, ['build', '--profiles-dir', '.'], { cwd: healthy.dir });
    },
  );
}

atMost(3, 'fix, to a cold dbt build', ...(await timesFor('small', 3)));
atMost(1, 'the same with 10 of 500 models affected', ...(await timesFor('large', 1, grow)));
