import { expect, test } from 'vitest';
import { writeBack, type WriteBackInput } from '../../../lib/clients/datahub/write-back.js';
import type { TableChange } from '../../../lib/contracts/proof.js';
import { type Faults, startDatahub } from '../../support/datahub-server.js';
import { dataset, type Thing } from '../../support/datahub-things.js';

const ORDERS = dataset('prod.main.orders');
const merge = {
  pull_request_url: 'https://github.example.com/acme/shop/pull/7',
  commit: 'c0ffee',
  approver: 'ada',
  proof_digest: 'sha256:abc',
};
const table = (name: string, changed = 1): TableChange => ({
  name,
  relation: { database: 'prod', schema: 'main', name },
  materialization: 'table',
  rows_before: 5,
  rows_after: 5,
  added_columns: [],
  removed_columns: [],
  retyped_columns: [],
  rows: { added: 0, removed: 0, changed },
});

async function datahubWith(model: Partial<Thing> = {}, faults: Faults = {}) {
  const orders: Thing = { urn: ORDERS };
  const sibling: Thing = { urn: dataset('prod.main.orders', 'dbt'), sibling: ORDERS, ...model };
  const { connection, operations } = await startDatahub([orders, sibling], faults);
  const tables = [table('orders'), table('untouched', 0), { ...table('new'), rows_before: null }];
  const settings = { ...connection.settings, write_back: true };
  const write = (input: Partial<WriteBackInput> = {}) =>
    writeBack({ ...connection, settings, proof: { verdict: 'needs_human', tables }, ...input });
  const statuses = async (input?: Partial<WriteBackInput>) =>
    (await write(input)).records.map(({ status }) => status);
  return { orders, sibling, operations, connection, write, statuses };
}

test('nothing is sent unless it is switched on, or for a blocked change', async () => {
  const { write, operations, connection } = await datahubWith();
  await write({ settings: connection.settings, merge });
  await write({ settings: undefined, merge });
  await write({ proof: { verdict: 'block', tables: [table('orders')] } });
  expect(operations).toEqual([]);
});

test('before a merge: only a pending contract, of the assertions that exist', async () => {
  const { statuses, orders } = await datahubWith(
    { assertions: { a: 'DATASET', b: 'FRESHNESS' } },
    { lag: 2 },
  );
  expect(await statuses()).toEqual(['confirmed']);
  expect(orders.contract).toMatchObject({
    state: 'PENDING',
    schema: [],
    dataQuality: [{ assertionUrn: 'a' }],
    freshness: [{ assertionUrn: 'b' }],
  });
  expect(orders.links).toBeUndefined();
});

test('a merge records the decision once', async () => {
  const { statuses, orders } = await datahubWith();
  expect(await statuses({ merge })).toEqual(['confirmed', 'confirmed']);
  expect(await statuses({ merge })).toEqual(['kept', 'kept']);
  const label = 'midwatch: merged c0ffee, verdict needs_human, approved by ada, proof sha256:abc';
  expect(orders.links).toEqual([{ url: merge.pull_request_url, label }]);
});

test('an active contract, even on a sibling, is left alone', async () => {
  const { statuses, operations } = await datahubWith({ contract: { state: 'ACTIVE' } });
  expect(await statuses()).toEqual(['kept']);
  expect(operations.join()).not.toContain('mutation');
});

test.each<[string, Partial<Thing>, Faults, string[]]>([
  ['does not show it', {}, { forgets: true }, ['unconfirmed', 'unconfirmed']],
  ['Unauthorized', {}, { failing: 'upsertDataContract' }, ['failed', 'confirmed']],
  ['Unauthorized', {}, { failing: 'dataset' }, ['failed', 'failed']],
  ['not siblings', { sibling: undefined }, {}, ['failed', 'failed']],
])('a failure is reported: %s', async (why, model, faults, expected) => {
  const { ok, records } = await (await datahubWith(model, faults)).write({ merge });
  expect(ok).toBe(false);
  expect(records.map(({ status }) => status)).toEqual(expected);
  expect(records[0]?.message).toContain(why);
});
