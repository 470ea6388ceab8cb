import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import type { Proof } from '../../lib/contracts/proof.js';
import { midwatch } from '../support/cli.js';
import { driftingProject } from '../support/drifting.js';
import { runSql, sqlPipeline } from '../support/pipelines.js';
import { type Files, tempDir, tempRepo } from '../support/repo.js';

const DRIFT = [
  'customers.customer_id is renamed to client_id.',
  'The logic of orders.revenue changes, from `paid - refunded` to `paid`.',
  'The term Active Customer is redefined as "Has ordered in the last 30 days.". The base has "Has ordered in the last 90 days.".',
  'orders.revenue is computed in a new way, and the term Net Revenue still means "What a customer paid less refunds.".',
];
const driftMessages = ({ drift = [] }: Proof) => drift.map(({ message }) => message);
const check = async (dir: string, ...args: string[]) =>
  (await midwatch(['check', dir, '--base', 'main', '--json', ...args])).json<Proof>();

let project: Awaited<ReturnType<typeof driftingProject>>;
beforeAll(async () => {
  project = await driftingProject();
});

it('reports the same drift and consumers with no warehouse, and says that data went unchecked', async () => {
  renameSync(project.warehouse, `${project.warehouse}.away`);
  const proof = await check(project.dir, '--no-data').finally(() =>
    renameSync(`${project.warehouse}.away`, project.warehouse),
  );
  expect(driftMessages(proof)).toEqual(DRIFT);
  expect(proof).toMatchObject({ verdict: 'needs_human', without_data: true, replay: [] });
  expect(proof.unchecked[0]).toContain('Data went unchecked');
  expect(proof.consumers).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ name: 'crm_sync', impact: 'broken', owners: ['@grace'] }),
      expect.objectContaining({ name: 'finance_board', impact: 'distorted' }),
    ]),
  );
});

it('reports a rename, an undocumented redefinition and a glossary edit, and offers views that merge and restore each result', async () => {
  const patch = join(tempDir(), 'compat.patch');
  const proof = await check(project.dir, '--compat', patch);
  expect(driftMessages(proof)).toEqual(DRIFT);
  expect(proof.compat?.views.map(({ name }) => name).sort()).toEqual([
    'customers_compat',
    'daily_legacy',
    'orders_legacy',
  ]);
  expect(proof.compat?.unmapped).toEqual([]);
  expect(
    proof.compat?.replay
      .map(({ consumer, candidate, is_restored }) => [consumer, candidate.status, is_restored])
      .sort(),
  ).toEqual([
    ['crm_sync', 'failed', true],
    ['finance_board', 'ran', true],
  ]);

  const before = await runSql(project.warehouse, '', 'select sum(revenue) from daily');
  project.git('apply', patch);
  project.dbt('build');
  expect(await runSql(project.warehouse, '', 'select sum(revenue) from daily_legacy')).toEqual(before);
  expect(await runSql(project.warehouse, '', 'select sum(revenue) from daily')).not.toEqual(before);
  expect(await runSql(project.warehouse, '', 'select count(customer_id) from customers_compat')).toEqual([
    ['20'],
  ]);
});

function changed(before: Files, after: Files) {
  const repo = tempRepo(before);
  repo.git('switch', '--create', 'change');
  repo.commit(after);
  return repo.dir;
}
const table = (query: string) => ({ 't.sql': `create table t as ${query}` });

it.each([
  [
    'select a, count(b) as n from s group by a',
    '-- note\nSELECT s.a,\n  COUNT( s.b ) AS n /* x */ FROM s GROUP BY a',
    [],
  ],
  [
    'select a, count(b) as n from s group by a',
    'select a, count(distinct b) as n from s group by a',
    ['logic n'],
  ],
  ['select a, cast(b as int) as n from s', 'select a, cast(b as double) as n from s', ['logic n']],
  ['select a from s', 'select distinct a from s', ['logic ']],
  [
    'with c as (select a, b * 2 as n from s) select * from c',
    'with c as (select a, b * 3 as n from s) select * from c',
    ['logic n'],
  ],
  ['select a, b from s', 'select a, c from s', ['schema b', 'schema c']],
])('%s against %s drifts in %j', async (before, after, expected) => {
  const { drift = [], verdict } = await check(changed(table(before), table(after)), '--no-data');
  expect(drift.map(({ kind, column = '' }) => `${kind} ${column}`)).toEqual(expected);
  expect(verdict).toBe(expected.length > 0 ? 'needs_human' : 'warn');
});

it('sees without data that a model still reads a column which is gone', async () => {
  const reader = { 'u.sql': 'create table u as select b + 1 as more from t' };
  const proof = await check(
    changed({ ...table('select a, b from s'), ...reader }, table('select a, b as c from s')),
    '--no-data',
  );
  expect(proof.findings.map(({ message }) => message)).toContain('u still reads t.b, which is gone.');
});

it('does not mistake a file that creates no table for a substituted input', async () => {
  const script = 'create table mart.t as select a from s';
  const dir = changed({ '0.sql': 'create schema mart', 't.sql': script }, { 't.sql': `-- Why.\n${script}` });
  const stale = join(tempDir({ 'old.patch': 'An older patch' }), 'old.patch');
  expect(await check(dir, '--no-data', '--compat', stale)).toMatchObject({ verdict: 'warn', drift: [] });
  expect(readFileSync(stale, 'utf8')).toBe('');
});

it('says which glossary it could not read', async () => {
  const pipeline = await sqlPipeline(table('select 1 as a'), '', '', {
    'docs/Glossary.yaml':
      '\uFEFFterms:\r\n  - { name: A, definition: One. }\r  - { name: B, description: }\r\n',
  });
  pipeline.git('switch', '--create', 'change');
  pipeline.commit({ 'docs/Glossary.yaml': 'terms: [' });
  const proof = await check(pipeline.dir, '--no-data');
  expect(proof.unchecked).toContainEqual(
    expect.stringMatching(/docs\/Glossary.yaml, since it is not valid YAML at line 1/),
  );
  expect(proof.verdict).toBe('needs_human');
});
