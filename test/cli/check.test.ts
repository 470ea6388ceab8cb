import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import type { Proof } from '../../lib/contracts/proof.js';
import { midwatch, startMidwatch } from '../support/cli.js';
import { hashOf, runSql, sqlPipeline } from '../support/pipelines.js';
import { type Files, tempDir } from '../support/repo.js';

const LOAD = 'create table raw.orders as select i as id, i * 10 as amount from range(1, 51) as t(i)';
const model = (columns: string) => `create or replace table orders as select ${columns} from raw.orders`;
const DOUBLED = { 'orders.sql': model('id, amount * 2 as amount') };
const policyThat = (verdict: string) => ({
  'policy.yml': `version: 1\nrules:\n  - { name: ours, when: changed_values, then: ${verdict} }\n`,
});

/** `main` is checked out, and the branch `change` is one commit ahead. */
async function proposed(change: Files, extra: Files = {}, files = { 'orders.sql': model('id, amount') }) {
  const project = await sqlPipeline(files, LOAD, '', extra);
  project.git('switch', '--create', 'change');
  project.commit(change);
  project.git('switch', 'main');
  const args = ['check', project.dir, '--warehouse', project.warehouse, '--base', 'main', '--head', 'change'];
  return { ...project, args };
}

test('it checks only the change, and leaves the checkout, the warehouse and no files behind', async () => {
  const { args, git, commit, write, dir, warehouse } = await proposed(DOUBLED);
  commit({ 'later.sql': 'create or replace table later as select 1 as id' });
  write({ 'orders.sql': 'uncommitted' });
  const state = () => [
    hashOf(warehouse),
    hashOf(join(dir, '.git/index')),
    git('for-each-ref'),
    readdirSync(dir),
  ];
  const before = state();
  const TMPDIR = tempDir();
  const { code, json, home } = await midwatch([...args, '--json'], { env: { TMPDIR } });

  expect(code).toBe(0);
  expect(json()).toMatchObject({
    verdict: 'needs_human',
    unchecked: [],
    base_commit: git('rev-parse', 'main~'),
  });
  expect(json<Proof>().findings.map(({ rule }) => rule)).toEqual(['changed-values']);
  expect(state()).toEqual(before);
  expect([...readdirSync(TMPDIR), ...readdirSync(home)]).toEqual([]);
});

test('--markdown and --fail-on', async () => {
  const { args } = await proposed(DOUBLED);
  const { code, stdout } = await midwatch([...args, '--markdown', '--fail-on', 'needs_human']);
  expect(code).toBe(1);
  expect(stdout).toMatch(/^## Needs a decision[^]*<summary>Rollback/);
});

test("the base's policy applies to a change that weakens it", async () => {
  const { args } = await proposed({ ...DOUBLED, ...policyThat('pass') }, policyThat('block'));
  const { code, stdout } = await midwatch([...args, '--full']);
  expect(code).toBe(1);
  expect(stdout).toMatch(/Verdict: block[^]*\(ours\)/);
});

test('the base need not build', async () => {
  const broken = await proposed({});
  broken.commit({ 'orders.sql': model('id, amont') });
  broken.git('switch', '--create', 'fix');
  broken.commit({ 'orders.sql': model('id, amount') });
  const { json } = await midwatch([...broken.args, '--head', 'HEAD', '--json']);
  expect(json<Proof>().verdict).toMatch(/pass|warn/);
});

test('the base need not have the project', async () => {
  const { dir, git, warehouse } = await proposed({ 'new/copy.sql': 'create table copy as from raw.orders' });
  git('switch', 'change');
  const { json } = await midwatch([
    'check',
    join(dir, 'new'),
    '--base=main',
    '--warehouse',
    warehouse,
    '--json',
  ]);
  expect(json<Proof>().tables.map(({ name }) => name)).toEqual(['copy']);
});

test.each([
  [['--base', 'nowhere'], '--base "nowhere" is not a commit'],
  [['--head', 'main:orders.sql'], '--head "main:orders.sql" is not a commit'],
  [['--markdown', '--json'], 'cannot be used with'],
])('%j is a usage error', async (more, message) => {
  const { code, stderr } = await midwatch([...(await proposed(DOUBLED)).args, ...more]);
  expect(code).toBe(2);
  expect(stderr).toContain(message);
});

test.each(['Ctrl-C', '--timeout-minutes'])('%s ends a query and leaves nothing', async (how) => {
  const { args } = await proposed({
    'orders.sql': model('id, (select sum(hash(i)) from range(1e12::bigint) t(i))'),
  });
  const TMPDIR = tempDir();
  const { child, done } = startMidwatch(how === 'Ctrl-C' ? args : [...args, how, '0.05'], {
    env: { TMPDIR },
  });
  if (how === 'Ctrl-C') {
    await vi.waitFor(() => expect(readdirSync(TMPDIR)).not.toEqual([]), 30_000);
    child.kill('SIGINT');
  }
  const { code, stderr } = await done;
  expect(code).toBe(1);
  expect(stderr).toContain(how);
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test('the rollback scripts bring back the rows, the columns and the key', async () => {
  const ledger = (amount: string) => `
    create table if not exists ledger (id bigint primary key, amount bigint);
    insert or replace into ledger select id, ${amount} from raw.orders`;
  const change = {
    'orders.sql': model('id, amount, 1 as extra'),
    'ledger.sql': ledger('amount + 1'),
    'fresh.sql': 'create or replace table fresh as select id from orders',
  };
  const files = { 'orders.sql': model('id, amount'), 'ledger.sql': ledger('amount') };
  const { args, warehouse } = await proposed(change, {}, files);
  const [snapshot, restore, warning, recompute] = (await midwatch([...args, '--json'])).json<Proof>()
    .rollback;
  expect(restore?.text).toContain('Rehearsed in the sandbox');
  expect(warning?.text).toContain('restore the snapshot first');
  expect(recompute?.command).toMatch(/< ledger.sql &&\n.*< orders.sql$/);

  const state = `
    select (select list(o order by id) from orders o), (select list(l order by id) from ledger l),
      (select list(sql order by sql) from duckdb_tables() where schema_name = 'main')`;
  const before = await runSql(warehouse, '', state);
  const deployed = await runSql(warehouse, [snapshot?.command, ...Object.values(change)].join(';\n'), state);
  expect(deployed).not.toEqual(before);
  await expect(runSql(warehouse, snapshot?.command ?? '')).rejects.toThrow('already exists');
  expect(await runSql(warehouse, restore?.command ?? '', state)).toEqual(before);
});
