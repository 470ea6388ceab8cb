import { expect, test } from 'vitest';
import { writeBack } from '../../lib/clients/datahub/write-back.js';
import type { Proof } from '../../lib/contracts/proof.js';
import { loadConfig } from '../../orchestrator/config/config.js';
import { checkDatahub } from '../../orchestrator/doctor/checks/datahub.js';
import { midwatch } from '../support/cli.js';
import { startDatahub, TOKEN } from '../support/datahub-server.js';
import { dataset, type Thing } from '../support/datahub-things.js';
import { sqlPipeline } from '../support/pipelines.js';
import type { Files } from '../support/repo.js';

const ORDERS = dataset('prod.main.orders');
const LOAD =
  'create table raw.orders as select i as id, i * 10 as amount, i as tax from range(1, 51) as t(i)';
const model = (columns: string) => ({
  'orders.sql': `create or replace table orders as select ${columns} from raw.orders`,
});
const board = (name: string, column: string, rest: Partial<Thing> = {}): Thing => ({
  urn: `urn:li:dashboard:(looker,${name})`,
  name,
  upstream: [ORDERS],
  uses: [[ORDERS, column]],
  ...rest,
});
const ruleNames = ({ findings }: Proof) => findings.map(({ rule }) => rule);

async function proposed(change: Files, env: NodeJS.ProcessEnv) {
  const { dir, warehouse, commit } = await sqlPipeline(model('id, amount, tax'), LOAD);
  commit(change);
  return async (...flags: string[]) => {
    const args = ['check', dir, '--warehouse', warehouse, '--base', 'main~', '--head', 'main', '--json'];
    const { json, stdout, stderr } = await midwatch([...args, ...flags], { env });
    expect(stdout + stderr).not.toMatch(new RegExp(`${TOKEN}|private-value`));
    return json<Proof>();
  };
}

test('a check names the readers and terms in DataHub, with data or without', async () => {
  const term = { urn: 'urn:li:glossaryTerm:tax', name: 'Sales Tax', definition: 'A tenth.' };
  const queries = [{ sql: "select sum(amount), 'private-value' as note from orders", user: 'bob' }];
  const { env, connection } = await startDatahub([
    { urn: ORDERS, queries, terms: { tax: term.urn } },
    term,
    board('Revenue', 'amount', { owners: ['ada@example.com'], tags: ['Certified'] }),
    board('Counts', 'id'),
  ]);
  const check = await proposed(model('id, amount as total, tax * 2 as tax'), env);
  const [full, codeOnly] = [await check(), await check('--no-data')];
  for (const proof of [full, codeOnly]) {
    expect(proof).toMatchObject({ verdict: 'needs_human', severity: 'CRITICAL' });
    expect(proof.consumers).toMatchObject([
      { name: 'Revenue', kind: 'dashboard', impact: 'broken', owners: ['ada@example.com'] },
      { name: 'bob', impact: 'broken' },
      { name: 'Counts', impact: 'advisory' },
    ]);
    expect(JSON.stringify(proof.drift)).toContain('the term Sales Tax still means');
    expect(ruleNames(proof)).not.toContain('catalog-gap');
    const settings = { ...connection.settings, write_back: true };
    expect(await writeBack({ ...connection, settings, proof })).toMatchObject({
      ok: true,
      records: [{ record: 'contract' }],
    });
  }
  expect(full.replay).toMatchObject([{ consumer: 'bob', outcome: 'broken' }]);
});

test('a gap is listed, and needs a person only where the change can hurt', async () => {
  const { env } = await startDatahub([{ urn: ORDERS, tags: ['critical'] }], { isPartial: true });
  const unchecked = ['Who else reads orders: in its lineage, DataHub returned partial lineage.'];
  const added = {
    ...model('id, amount, tax, 1 as one'),
    'new.sql': 'create or replace table fresh as select 1 as id',
  };
  expect(await (await proposed(added, env))()).toMatchObject({ verdict: 'warn', unchecked });
  const altered = await (await proposed(model('id, amount + 1 as amount, tax'), env))();
  expect(altered).toMatchObject({ unchecked, severity: 'HIGH' });
  expect(altered.findings.find(({ rule }) => rule === 'catalog-gap')?.verdict).toBe('needs_human');
});

test('the doctor tries the token and the settings', async () => {
  const { env } = await startDatahub([{ urn: ORDERS }]);
  const statusWith = async (given: NodeJS.ProcessEnv, name = 'PROD') => {
    const config = { ...(await loadConfig()), datahub: { env: name } };
    const findings = checkDatahub({ config, env: given, pipelines: [], modelId: String, sendTest: false });
    return (await findings.next()).value?.status;
  };
  expect(await statusWith(env)).toBe('ok');
  expect(await statusWith(env, 'DEV')).toBe('warn');
  expect(await statusWith({ ...env, DATAHUB_GMS_TOKEN: 'expired' })).toBe('fail');
  expect(await statusWith({})).toBe('skip');
});
