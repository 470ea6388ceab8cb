import { expect, test } from 'vitest';
import { combineCatalogs } from '../../../agent-image/catalogs/combined.js';
import { datahubCatalog } from '../../../agent-image/catalogs/datahub/datahub-catalog.js';
import type { Readers } from '../../../agent-image/catalogs/outside-catalog.js';
import type { Node } from '../../../agent-image/pipelines/graph.js';
import { duckdbDialect } from '../../../agent-image/warehouses/duckdb/dialect.js';
import type { Connection } from '../../../lib/clients/datahub/client.js';
import { resolveDatahubSettings } from '../../../lib/contracts/datahub-settings.js';
import { isReservedVariable } from '../../../lib/util/secrets.js';
import { type Faults, startDatahub, TOKEN } from '../../support/datahub-server.js';
import { dataset, type Thing } from '../../support/datahub-things.js';

const relation = (name: string) => ({ database: 'prod', schema: 'main', name });
const table = relation('orders');
const project = ['orders', 'daily'].map((name): Node => ({
  id: `model.${name}`,
  name,
  kind: 'model',
  relation: relation(name),
  parents: [],
  fingerprint: '',
  keys: [],
}));
const [ORDERS, MODEL] = [dataset('prod.main.orders'), dataset('prod.main.orders', 'dbt')];
const board = (name: string, upstream: string, rest: Partial<Thing> = {}): Thing => ({
  urn: `urn:li:dashboard:(looker,${name})`,
  name,
  upstream: [upstream],
  ...rest,
});
const summarizeReads = ({ readers }: Readers) =>
  Object.fromEntries(readers.map(({ name, reads }) => [name, reads[0]?.columns?.join() ?? 'any']));

async function openCatalog(things: Thing[], faults?: Faults, given: Partial<Connection> = {}) {
  const { connection } = await startDatahub(things, faults);
  const catalog = datahubCatalog({ ...connection, ...given }, duckdbDialect);
  return { catalog, connection, search: () => catalog.findReaders([table], project) };
}

test('it follows columns across systems, merges siblings and stops at the project', async () => {
  const [view, twin, daily] = [
    dataset('sales', 'looker'),
    dataset('x.sales', 'dbt'),
    dataset('prod.main.daily'),
  ];
  const { search } = await openCatalog([
    { urn: ORDERS, upstream: [MODEL] },
    { urn: MODEL, sibling: ORDERS, tags: ['dbt:certified'], owners: ['finance'] },
    { urn: daily, upstream: [ORDERS] },
    board('behind our own model', daily),
    { urn: twin, sibling: view, upstream: [MODEL], owners: ['ada@example.com'] },
    {
      urn: view,
      upstream: [ORDERS],
      tags: ['critical'],
      uses: [
        [ORDERS, '[version=2.0].[type=int].AMOUNT', 'revenue'],
        [ORDERS, 'id'],
      ],
    },
    board('revenue', view, { uses: [[view, 'revenue']] }),
    board('unmapped', twin),
    { urn: 'urn:li:mlModel:(x,churn,PROD)', name: 'churn', upstream: [MODEL] },
  ]);
  const answer = await search();
  expect(summarizeReads(answer)).toEqual({
    sales: 'amount,id',
    revenue: 'amount',
    unmapped: 'amount,id',
    churn: 'any',
  });
  expect(answer.readers[0]).toMatchObject({ owners: ['ada@example.com'], tags: ['critical'] });
  expect(answer.readers.at(-1)?.reads[0]?.isIndirect).toBe(true);
  expect(answer).toMatchObject({
    gaps: [],
    labels: [{ table, owners: ['group finance'], tags: ['certified'] }],
  });
});

test('a cycle ends, and assumes every column', async () => {
  const [a, b] = [dataset('a', 's3'), dataset('b', 's3')];
  const things: Thing[] = [
    { urn: ORDERS },
    { urn: a, upstream: [ORDERS, b], uses: [[ORDERS, 'id']] },
    { urn: b, upstream: [a] },
  ];
  expect(summarizeReads(await (await openCatalog(things)).search())).toEqual({ a: 'any', b: 'any' });
});

test('every page is read, bypassing the cache and retrying a transient error', async () => {
  const queries = Array.from({ length: 120 }, (_, at) => ({ sql: `select ${at} from orders` }));
  const things = [
    { urn: ORDERS, queries },
    ...Array.from({ length: 12 }, (_, at) => board(`b${at}`, ORDERS)),
  ];
  const { search } = await openCatalog(things, { maxCount: 5, statuses: [503, 429] });
  expect((await search()).readers).toHaveLength(13);
  things.push(board('made since', ORDERS));
  const { readers, gaps } = await search();
  expect([readers.length, readers.at(-1)?.queries.length, gaps]).toEqual([14, 120, []]);
});

test('only plain SELECTs from outside the project are offered for replay', async () => {
  const queries = [
    { sql: 'select amount from orders', user: 'ada', columns: ['amount'] },
    { sql: 'select 1 from orders /* {"node_id": "model.daily"} */', user: 'dbt' },
    { sql: 'insert into copy select * from orders', user: 'etl' },
    ...[
      'select * from orders where id = ?',
      'select 1; drop table orders',
      'select util.send(id) from orders',
    ].map((sql) => ({ sql, user: 'bob' })),
  ];
  const { readers, unknown } = await (await openCatalog([{ urn: ORDERS, queries }])).search();
  expect(readers).toMatchObject([
    {
      name: 'ada',
      isWhollyKnown: true,
      reads: [{ columns: ['amount'] }],
      queries: [{ id: 'urn:li:query:0' }],
    },
    { name: 'bob', isWhollyKnown: false, queries: [] },
  ]);
  expect(readers[0]?.queries[0]?.sql).toMatch(/"prod"."main"."orders"/i);
  expect(unknown.join()).toContain('A replay of 3 queries');
});

const USUAL = [
  { urn: ORDERS },
  board('a', ORDERS),
  board('b', ORDERS),
  board('c', 'urn:li:dashboard:(looker,a)'),
];
test.each<[string, Faults, Partial<Connection>?, Thing[]?]>([
  ['does not know', {}, {}, [{ urn: dataset('prod.main.orders', 'duckdb', 'DEV') }]],
  ['does not know', {}, {}, [{ urn: ORDERS, removed: true }]],
  ['2 datasets', {}, {}, [{ urn: ORDERS }, { urn: dataset('PROD.MAIN.ORDERS') }]],
  ['partial', { isPartial: true }],
  ['truncated', { truncatedChildren: true }],
  ['only 2 of 5', { hidden: 3 }],
  ['only 1 of 2', {}, { limits: { items: 1 } }],
  ['only 2 readers', {}, { limits: { readers: 2 } }],
  ['only 1 step', {}, { limits: { depth: 1 } }],
  ['lineage, DataHub reported an error', { failing: 'searchAcrossLineage' }],
  ['queries, DataHub reported an error', { failing: 'listQueries' }],
  ['could not be reached', { hangsUp: true }],
  ['HTTP 500', { statuses: [500] }],
  ['HTTP 302', { statuses: [302] }],
  ['could not be read', { statuses: [200] }],
  ['refused DATAHUB_GMS_TOKEN', {}, { env: {} }],
  ['in time', { hangs: true }, { limits: { requestSeconds: 0.05 } }],
  ['in time', {}, { limits: { totalSeconds: 0 } }],
])('a gap: %s', async (why, faults, given, things = USUAL) => {
  const { gaps = [] } = await (await openCatalog(things, faults, given)).search();
  expect(gaps[0]).toMatchObject({ table, why: expect.stringContaining(why) as string });
  expect(JSON.stringify(gaps)).not.toContain(TOKEN);
});

test('settings name the environment and the instance, and the token is no variable for dbt', async () => {
  const urn = dataset('EU.prod.main.orders', 'snowflake', 'QA');
  const { connection, env } = await startDatahub([{ urn }, board('a', urn)]);
  const settings = resolveDatahubSettings(
    { url: 'https://other.invalid', env: 'qa', platform_instance: 'EU' },
    env,
  );
  expect(settings?.url).toBe(env.DATAHUB_GMS_URL);
  const answer =
    settings &&
    (await datahubCatalog({ ...connection, settings }, duckdbDialect).findReaders([table], project));
  expect(answer).toMatchObject({ readers: [{ name: 'a' }], gaps: [] });
  expect(resolveDatahubSettings({}, { DATAHUB_GMS_URL: '' })).toBeUndefined();
  expect(() => resolveDatahubSettings({}, { DATAHUB_GMS_URL: 'https://me:secret@other.invalid' })).toThrow(
    'no credential',
  );
  expect(isReservedVariable('DATAHUB_GMS_TOKEN')).toBe(true);
});

test('terms come by name and by column, and conflicting definitions are unknown', async () => {
  const term = (id: string, name: string) => ({
    urn: `urn:li:glossaryTerm:${id}`,
    name,
    definition: `Means ${id}.`,
  });
  const [net, key, paid] = [term('net', 'Net Revenue'), term('key', 'Key'), term('paid', 'Paid')];
  const things: Thing[] = [
    { urn: ORDERS, editedTerms: { ID: key.urn } },
    { urn: MODEL, sibling: ORDERS, terms: { amount: paid.urn } },
    term('a', 'Churn'),
    term('b', 'churn'),
    term('c', 'Other'),
    key,
    paid,
    net,
  ];
  const { catalog } = await openCatalog(things, { maxCount: 2 });
  expect(await catalog.findTerms(['net_revenue', 'Churn'], [table])).toEqual({
    terms: [
      { name: 'Net Revenue', definition: 'Means net.', columns: [] },
      { name: 'Key', definition: 'Means key.', columns: [{ table, column: 'id' }] },
      { name: 'Paid', definition: 'Means paid.', columns: [{ table, column: 'amount' }] },
    ],
    unknown: [expect.stringContaining('several terms')],
  });
  const refused = await openCatalog(things, {}, { env: {} });
  expect((await refused.catalog.findTerms(['Key'], [table])).unknown).toHaveLength(2);
});

test('with another catalog, a reader in both is merged, and no gap is lost', async () => {
  const things = [
    { urn: ORDERS },
    { urn: dataset('prod.bi.v'), upstream: [ORDERS], tags: ['critical'] },
    board('a', ORDERS),
  ];
  const { catalog } = await openCatalog(things, { isPartial: true });
  const view = { name: 'PROD.BI.V', kind: 'view', owners: ['role BI'], reads: [{ table }], queries: [] };
  const history = { findReaders: async () => ({ readers: [view], unknown: ['Old queries.'] }) };
  expect(await combineCatalogs(history, undefined, catalog)?.findReaders([table], project)).toMatchObject({
    readers: [{ name: 'PROD.BI.V', owners: ['role BI'], tags: ['critical'] }, { name: 'a' }],
    unknown: ['Old queries.'],
    gaps: [{ table }],
  });
});
