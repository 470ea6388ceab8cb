// What synthetic rows add to `midwatch check`. The baseline has a policy that allows no query on them.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { spawnSync } from 'node:child_process';
import { Example } from '../dist/cli/demo/example.js';
import { atMost, cli, keyless, medians, root } from './measure.mjs';
import './projects.mjs';

const POLICY = readFileSync(join(root, 'workflows/policy.yml'), 'utf8');
const NO_QUERIES = POLICY.replace(/(max_synthetic_queries:) \d+/, '$1 0');
/** A refactor must be tried on every case, and a difference must be shrunk and described. */
const CHANGES = {
  'a refactor': ['count(*)', 'sum(1)::bigint', 'pass'],
  'a change that is wrong later': ['group by', "where ride_date < '2100-01-01' group by", 'needs_human'],
};
const FILES = { dbt: 'models/marts/daily_takings.sql', sql: 'marts/daily_takings.sql' };

async function prepare(kind, folder, policy, [old, replacement]) {
  const example = await Example.create(join(process.cwd(), folder), kind);
  const commit = async (file, text) => {
    writeFileSync(join(example.dir, file), text);
    await example.git('add', file);
    await example.git('commit', '--message', `Edit ${file}`);
  };
  await commit('policy.yml', policy);
  assert.deepEqual(await example.runInProduction(), []);
  await commit(FILES[kind], readFileSync(join(example.dir, FILES[kind]), 'utf8').replace(old, replacement));
  const args = [cli, 'check', example.dir, '--base', 'HEAD~', '--warehouse', example.warehouse, '--json'];
  return () =>
    JSON.parse(spawnSync(process.execPath, args, { encoding: 'utf8', env: keyless() }).stdout).verdict;
}

for (const [kind, rounds] of [
  ['dbt', 5],
  ['sql', 11],
]) {
  for (const [name, change] of Object.entries(CHANGES)) {
    const check = await prepare(kind, `${kind} ${name}`, POLICY, change);
    const without = await prepare(kind, `${kind} ${name} without`, NO_QUERIES, change);
    const times = await medians(
      rounds,
      () => assert.equal(check(), change[2]),
      () => assert.equal(without(), 'warn'),
    );
    atMost(1.1, `check of ${name} (${kind}), to one without synthetic rows`, ...times);
  }
}
